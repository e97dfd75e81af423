// The process's communicators by id. It hands each post to its communicator, and answers for those
// that are closed or not yet made.
#pragma once

#include "collectives/group/group.hpp"

namespace ringlet {

/// What is still known of a communicator that is closed.
struct ClosedGroupRecord {
  Report report;
  std::optional<Failure> failure;
  VoteState vote_state;
};

class Registry {
 public:
  void add(const std::shared_ptr<Context>& context);
  void retire(std::uint64_t id, ClosedGroupRecord record);
  /// Whether it has failed or is closed.
  bool has_ended(std::uint64_t id) const;
  /// Lets go of retired communicators. None of their functions may be running.
  void sweep() { retired_.clear(); }
  std::vector<std::shared_ptr<Context>> living() const;

  void deliver(Post post);

 private:
  std::unordered_map<std::uint64_t, std::shared_ptr<Context>> living_;
  std::vector<std::shared_ptr<Context>> retired_;
  std::unordered_map<std::uint64_t, std::vector<Post>> early_;
  std::unordered_map<std::uint64_t, ClosedGroupRecord> closed_;
  std::deque<std::uint64_t> oldest_closed_;
};

}  // namespace ringlet
