// Tagged sends and receives.
//
// A short message travels at once, and waits at the receiver for its match. The bytes that may wait
// there are bounded. Any other message is offered, and is streamed once its receive has accepted
// it.
#pragma once

#include "collectives/call/job.hpp"
#include "collectives/group/members.hpp"

namespace ringlet {

class Matcher {
 public:
  Matcher(Members& members, std::function<void(Job&)> finish)
      : members_(members), finish_(std::move(finish)) {}

  void submit(Job& job);
  void on_message(int source, std::int64_t tag, std::string_view bytes);
  void on_notice(int source, Notice notice, std::string_view body);
  /// True if anything moved.
  bool advance();

  bool busy() const { return !posted_.empty() || !transfers_.empty(); }
  /// A job under way, to name in an error. Null if there is none.
  const Job* oldest() const {
    return !transfers_.empty() ? transfers_.front().job
           : posted_.empty()   ? nullptr
                               : posted_.front();
  }
  void list_waits(std::vector<Wait>& waits) const;
  /// Removes and returns the receives that have not matched: one completion's, or all if it is
  /// null.
  std::vector<Job*> withdraw(const Completion* completion);
  /// Removes and returns all jobs.
  std::vector<Job*> clear();

 private:
  struct Offer {
    std::int64_t tag;
    std::uint64_t bytes;
    std::uint64_t number;  ///< Zero for a message that came whole.
  };
  struct Unexpected {
    int source;
    Offer offer;
    std::string bytes;
  };
  struct Transfer {
    enum State : std::uint8_t { unsent, offered, sending, settling, receiving, done };
    Job* job;
    int peer;
    State state;
    Offer offer;
    std::size_t moved = 0;
    std::uint64_t mark = 0;  ///< The link's, once all is sent.
  };
  /// The weight of short messages that wait for their match, each way.
  struct Account {
    std::uint64_t sent = 0;
    std::uint64_t to_refund = 0;
  };

  void arrive(int source, const Offer& offer, std::string_view bytes);
  void deliver(Job& receive, int source, const Offer& offer, std::string_view bytes);
  bool step(Transfer& transfer);
  bool announce(Transfer& transfer);
  bool send_tile(Transfer& transfer);
  bool receive_tile(Transfer& transfer);

  Members& members_;
  std::function<void(Job&)> finish_;
  std::list<Job*> posted_;
  std::list<Unexpected> unexpected_;
  std::list<Transfer> transfers_;  // Those with one peer and state go in this order.
  std::map<int, Account> accounts_;
  std::uint64_t offers_ = 0;
};

}  // namespace ringlet
