// Pairs tagged sends with receives. The data lock guards it.
//
// A short message is sent eagerly, and waits at the receiver for its match. The bytes that may wait
// there are bounded. Any other message is first offered. Once a receive has accepted the offer, an
// Operation of one step carries the data.
#pragma once

#include <set>

#include "collectives/exec/operation.hpp"

namespace ringlet {

class Matcher {
 public:
  Matcher(Members& members, FairMutex& mutex, BufferPool& buffers, std::function<void(Job&)> finish)
      : members_(members), mutex_(mutex), buffers_(buffers), finish_(std::move(finish)) {}

  void submit(Job& job);
  void on_message(int source, std::int64_t tag, std::string_view bytes);
  void on_notice(int source, Notice notice, std::string_view body);
  /// True if anything moved. It may let go of the lock, as an Operation does.
  bool advance();

  bool busy() const { return !jobs_.empty(); }
  /// A job under way, to name in an error. Null if there is none.
  const Job* oldest() const { return jobs_.empty() ? nullptr : jobs_.begin()->second; }
  /// Lists the oldest job of each kind for each rank.
  void list_waits(std::vector<Wait>& waits);
  /// Removes a receive. False if it has matched, or the job is none of ours.
  bool withdraw(const Job& job);
  std::vector<Job*> jobs() const;
  void clear();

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
  /// The accepted messages to or from one rank, which go one after another.
  struct Pipe {
    Pipe(Matcher& matcher, int rank, bool sends);
    Plan plan;
    PreparedPlan prepared;
    Binding binding;
    Operation operation;
    std::deque<std::pair<Job*, Offer>> queue;
    bool running = false;
  };
  struct Partner {
    std::list<Job*> unsent;
    /// Sends that have not settled, with their marks for Flow::settled.
    std::list<std::pair<Job*, std::uint64_t>> settling;
    std::map<std::uint64_t, Job*> offered;
    std::array<std::unique_ptr<Pipe>, 2> pipes;  ///< In, and out.
    // The weight of short messages that wait for their match, each way.
    std::uint64_t sent = 0;
    std::uint64_t to_refund = 0;
  };
  /// A source, a tag, and a number that gives the order. The first two may be wildcards.
  using Key = std::tuple<int, std::int64_t, std::uint64_t>;

  static std::array<Key, 4> keys_matching(int source, std::int64_t tag, std::uint64_t number);
  static std::optional<std::uint64_t> first_under(const std::set<Key>& keys, Key key);
  void arrive(int source, const Offer& offer, std::string_view bytes);
  void deliver(Job& receive, int source, const Offer& offer, std::string_view bytes);
  bool announce(Job& job, int to, Partner& partner);
  Pipe& pipe(int rank, bool sends);
  bool advance(Pipe& pipe);
  void finish(Job& job);

  Members& members_;
  FairMutex& mutex_;
  BufferPool& buffers_;
  std::function<void(Job&)> finish_;
  std::uint64_t numbers_ = 0;
  std::map<std::uint64_t, Job*> jobs_;  // All that are under way, by number.
  std::set<Key> posted_;
  std::set<std::pair<int, std::uint64_t>> posted_by_source_;
  std::map<std::uint64_t, Unexpected> unexpected_;
  // Four keys for each unexpected message, with and without wildcards, so that any receive finds
  // its first match in one look-up.
  std::set<Key> unexpected_keys_;
  std::map<int, Partner> partners_;
};

}  // namespace ringlet
