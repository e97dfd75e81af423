// The process's groups by id. It hands each post to its group, and answers for those that have
// ended or are not yet made. The data lock guards it.
#pragma once

#include "collectives/group/group.hpp"

namespace ringlet {

class Runtime;

/// What the public handles hold: a group, and what its runtime keeps about it.
class Context : public Group {
 public:
  Context(Runtime& runtime, Services& services, GroupSpec spec)
      : Group(services, std::move(spec)), runtime(runtime) {}

  Runtime& runtime;
  int drivers = 0;            ///< Threads that wait for it, and will move it on.
  std::uintptr_t driver = 0;  ///< The thread that last moved it.
  bool was_awaited = false;   ///< Since the last tick.
  bool is_listed = false;
  bool holds_vote = false;
  std::uint64_t agreements = 0;
  Outcome outcome;           ///< Of the last agreement.
  bool owes_shrink = false;  ///< Others called shrink where this rank called agree.
};

class Registry {
 public:
  Registry(Transport& transport, Membership& membership)
      : transport_(transport), membership_(membership) {}

  void add(const std::shared_ptr<Context>& group);
  /// Null if it is closed or not yet made.
  Group* find(std::uint64_t id) const;
  /// Whether it has failed or is closed.
  bool has_ended(std::uint64_t id) const;
  std::vector<std::shared_ptr<Context>> living() const;
  /// Lets go of the groups that are retired.
  void sweep();

  void deliver(Post post);

 private:
  void answer(const Post& post, Report report);

  Transport& transport_;
  Membership& membership_;
  Directory<std::shared_ptr<Context>, Post, Report> groups_;
};

}  // namespace ringlet
