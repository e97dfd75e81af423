// The process's groups by id. It hands each post to its group, and answers for those that have
// ended or are not yet made. The data lock guards it.
#pragma once

#include "collectives/group/group.hpp"

namespace ringlet {

class Registry {
 public:
  explicit Registry(Membership& membership) : membership_(membership) {}

  void add(const std::shared_ptr<Group>& group);
  /// Null if it is closed or not yet made.
  Group* find(std::uint64_t id) const;
  /// Whether it has failed or is closed.
  bool has_ended(std::uint64_t id) const;
  std::vector<std::shared_ptr<Group>> living() const;
  /// Lets go of the groups that are retired.
  void sweep();

  void deliver(Post post);

 private:
  void answer(const Post& question, Report report);

  Membership& membership_;
  Directory<std::shared_ptr<Group>, Post, Report> groups_;
};

}  // namespace ringlet
