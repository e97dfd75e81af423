// Decides who is in each communicator. It runs on the control thread, over streams of its own:
// pings, failures and votes never queue behind data.
//
// The control lock guards it and all that it reaches. A thread that has the data lock may take the
// control lock, but never the reverse, and nothing slow is done under it. So pings are answered
// whatever the calls are doing. What the data path must know, it fetches as news.
#pragma once

#include <atomic>
#include <mutex>

#include "collectives/control/directory.hpp"
#include "collectives/control/inquiries.hpp"
#include "collectives/control/recovery.hpp"

namespace ringlet {

struct News {
  struct Failed {
    std::uint64_t id;
    Error error;
    bool names_call;
  };
  std::vector<std::pair<ProcessId, PeerNews>> peers;
  std::vector<Failed> failures;
};

class Membership {
 public:
  Membership(ProcessId id, Links& links)
      : contacts_(id, links), inquiries_(contacts_, links), bell_(links.bell()) {}

  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }
  bool has_news() const { return has_news_.load(std::memory_order_relaxed); }

  // All that follows needs the lock.

  Contacts& contacts() { return contacts_; }
  Inquiries& inquiries() { return inquiries_; }
  News take_news();
  /// The recovery must stay alive until it is removed.
  void add(Recovery& recovery);
  /// Takes the communicator out of all further votes. Ranks that ask later are told how it ended.
  void remove(Recovery& recovery);
  /// Call it after changing a recovery.
  void advance(Recovery& recovery);
  /// Tells a process of a communicator's failure. False if there is none.
  bool repeat_failure(std::uint64_t id, ProcessId to);

  /// Any thread may poll, to have an answer sooner. True if anything moved.
  bool poll();
  /// For the control thread. `passed` is the real time since the last tick.
  void tick(Duration now, Duration passed);

 private:
  struct ClosedGroupRecord {
    std::optional<Failure> failure;
    VoteState vote_state;
  };

  void deliver(Contact& from, Letter letter);
  std::set<ProcessId> nearest_processes() const;
  void publish();

  std::mutex mutex_;
  Contacts contacts_;
  Inquiries inquiries_;
  Doorbell& bell_;
  Directory<Recovery*, std::pair<ProcessId, Letter>, ClosedGroupRecord> groups_;
  News news_;
  std::atomic<bool> has_news_ = false;  // Written under the lock. A hint.
};

}  // namespace ringlet
