// The rendezvous is a star. Each rank says hello to rank 0, which answers once all have. An
// exchange is then one packet to rank 0 and one back. Only rank 0 sees the whole job, so it writes
// the error message for all ranks.
//
// A rank has RINGLET_TIMEOUT to arrive. From its hello on, it and rank 0 must hear each other
// within the peer timeout. A rank that is cut off blames rank 0.
#include "transport/connect/bootstrap/rendezvous.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "base/wire.hpp"
#include "transport/connect/bootstrap/connections.hpp"
#include "transport/connect/bootstrap/venue.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLastWords = 2s;  // For the reason of a failure to reach a rank.
constexpr Duration kLinger = 5s;     // For late ranks to come and hear of a failure.

struct Hello {
  std::uint64_t magic = kRendezvousMagic;
  std::uint64_t job = 0;
  std::int32_t rank = 0;
  std::int32_t size = 0;
};
static_assert(sizeof(Hello) == kGreetingBytes);

struct Meeting {
  Settings settings;
  Switchboard* switchboard;
  Hello self;

  Deadline deadline() const { return Deadline(settings.timeout); }
  [[noreturn]] void stop(std::string_view reason) const {
    fail(ErrorCode::startup, "rendezvous at {}: {}", settings.rendezvous, reason);
  }
  std::string silence_of(int rank) const {
    return fmt::format(
        "rank {} has been silent for {} during start-up; check that it runs and can be reached, or "
        "raise RINGLET_PEER_TIMEOUT",
        rank, format_duration(settings.peer_timeout));
  }
};

std::optional<Packet> await_rank_0(Connections& hub, const Deadline& deadline) {
  for (;; hub.advance(deadline)) {
    if (auto packet = hub.take(0); packet || deadline.passed()) return packet;
  }
}

/// Any rank but 0.
class Guest {
 public:
  explicit Guest(Meeting meeting)
      : meeting_(std::move(meeting)),
        // The answer has every rank's bytes, and their lengths.
        hub_(1, (meeting_.self.size + 1) * kMaxExchangeBytes, meeting_.settings) {
    const Settings& settings = meeting_.settings;
    for (Patience patience(settings.timeout);;) {
      Reached reached = reach(settings, patience.deadline);
      if (reached.connection) {
        address_of_rank_0 =
            reached.connection->socket().peer_address().value_or(SocketAddress()).at(0);
        hub_.add(0, std::move(reached.connection), pack(meeting_.self));
        std::optional<Packet> first = await_rank_0(hub_, patience.deadline);
        // A call may be closed unanswered by a proxy while rank 0 is not there yet, or by rank 0's
        // listener from an earlier init. We then try again.
        if (!first || first->kind != Packet::unanswered) {
          answer(std::move(first));
          return;
        }
        reached.problem = "the connection was closed unanswered";
      }
      if (patience.wait_for("rank 0 at " + settings.rendezvous, reached.problem)) continue;
      meeting_.stop(
          fmt::format("could not reach rank 0 in {}: {}; check that it runs there and that no "
                      "firewall blocks the port, or raise RINGLET_TIMEOUT",
                      format_duration(settings.timeout), reached.problem));
    }
  }

  std::vector<std::string> exchange(const std::string& mine) {
    check_exchange_length(meeting_.self.rank, mine.size());
    hub_.take_back();
    hub_.send({Packet::data, mine});  // If this fails, the answer says why.
    return unpack_gathered(answer(await_rank_0(hub_, meeting_.deadline())), meeting_.self.size);
  }

  SocketAddress address_of_rank_0;

 private:
  std::string answer(std::optional<Packet> packet) {
    if (!packet) {
      hub_.send({Packet::out_of_time});
      packet = await_rank_0(hub_, Deadline(kLastWords));
    }
    if (!packet) {
      meeting_.stop(fmt::format(
          "no answer from rank 0 in {}; check that the port is its own, or raise RINGLET_TIMEOUT",
          format_duration(meeting_.settings.timeout)));
    }
    if (packet->kind == Packet::failure) meeting_.stop(packet->body);
    if (packet->kind == Packet::silent) meeting_.stop(meeting_.silence_of(0));
    if (packet->kind == Packet::rejected) {
      meeting_.stop(
          meeting_.settings.key
              ? "rank 0 has another key or none; give all ranks the same key in RINGLET_KEY_FILE"
              : "rank 0 asks for a key; give this rank the job's key in RINGLET_KEY_FILE");
    }
    if (packet->kind != Packet::data)
      meeting_.stop("rank 0 left, or another program has the port; see rank 0's output");
    hub_.hand_over();
    return std::move(packet->body);
  }

  Meeting meeting_;
  Connections hub_;
};

/// Rank 0.
class Hub {
 public:
  explicit Hub(Meeting meeting)
      : meeting_(std::move(meeting)), members_(size(), kMaxExchangeBytes, meeting_.settings) {
    if (size() == 1) return;
    Patience patience(meeting_.settings.timeout);
    listen(patience);
    const Deadline& deadline = patience.deadline;
    const auto missing = [&](int rank) { return !members_.has(rank); };
    while (callers_ < size()) {
      if (deadline.passed()) time_out(missing);
      wait_for_callers(deadline);
      for (int rank = 1; rank < size(); ++rank) take(rank, missing);
      greet();
      if (!failure_.empty()) give_up(failure_);
    }
    // Close before answering, or a rank's next init could reach this listener.
    venue_.close();
    answer("");
  }
  ~Hub() { members_.close(meeting_.deadline()); }

  std::vector<std::string> exchange(const std::string& mine) {
    if (!failure_.empty()) meeting_.stop(failure_);
    check_exchange_length(0, mine.size());
    members_.take_back();
    const Deadline deadline = meeting_.deadline();
    std::vector<std::string> all(size());
    all[0] = mine;
    std::vector<bool> heard(size());
    const auto missing = [&](int rank) { return !heard[rank]; };
    for (;; members_.advance(deadline)) {
      for (int rank = 1; rank < size(); ++rank) {
        if (auto bytes = take(rank, missing)) {
          all[rank] = std::move(*bytes);
          heard[rank] = true;
        }
      }
      if (std::ranges::count(heard, true) == size() - 1) break;
      if (deadline.passed()) time_out(missing);
    }
    members_.hand_over();  // Packing a large job's data takes a while.
    answer(pack(all));
    return all;
  }

 private:
  using Missing = std::function<bool(int rank)>;

  int size() const { return meeting_.self.size; }

  void listen(Patience& patience) {
    const Settings& settings = meeting_.settings;
    std::optional<Venue::Failure> failure = venue_.open(settings);
    while (failure && failure->may_pass &&
           patience.wait_for("the name in " + settings.rendezvous, failure->problem))
      failure = venue_.open(settings);
    if (!failure) return;
    // If another rank 0 has the port, our hello makes its job fail too, with the true cause.
    const Deadline deadline(kLastWords);
    if (auto other = reach(settings, deadline).connection) {
      members_.add(0, std::move(other), pack(meeting_.self));
      const auto packet = await_rank_0(members_, deadline);
      if (packet && packet->kind == Packet::failure) meeting_.stop(packet->body);
    }
    meeting_.stop(fmt::format(
        "rank 0 cannot listen: {}; set RINGLET_RENDEZVOUS to a free port on rank 0's host",
        failure->problem));
  }

  void wait_for_callers(const Deadline& deadline) {
    members_.advance(deadline.within(venue_.longest_wait()), venue_.events());
  }

  /// A rank's data, once it has all arrived.
  std::optional<std::string> take(int rank, const Missing& missing) {
    auto packet = members_.take(rank);
    if (!packet) return std::nullopt;
    if (packet->kind == Packet::out_of_time) time_out(missing);
    if (packet->kind == Packet::silent) give_up(meeting_.silence_of(rank));
    if (packet->kind != Packet::data || !missing(rank))
      give_up(fmt::format("rank {} left during start-up; see its output", rank));
    return std::move(packet->body);
  }

  void greet() {
    for (Caller& caller : venue_.take(size()))
      admit(unpack<Hello>(caller.greeting), std::move(caller.connection));
    if (!venue_.is_short()) return;
    venue_.close();
    failure_ = fmt::format("rank 0 has too few descriptors for {} ranks; raise ulimit -n", size());
  }

  /// Whatever is not a hello is dropped.
  void admit(const Hello& hello, std::unique_ptr<Connection> connection) {
    const auto refuse = [&](const std::string& reason) {
      connection->write(Packet{Packet::failure, reason}.bytes());
    };
    if (hello.magic != kRendezvousMagic || hello.rank < 0 || hello.rank >= hello.size) return;
    if (hello.job != meeting_.self.job) {
      return refuse(
          "the job there has another RINGLET_JOB_TOKEN; give each job its own port, and all its "
          "ranks one token");
    }
    ++callers_;
    most_callers_ = std::max(most_callers_, hello.size);
    if (failure_.empty()) failure_ = objection_to(hello);
    if (!failure_.empty()) return refuse(failure_);
    members_.add(hello.rank, std::move(connection));
  }

  std::string objection_to(const Hello& hello) const {
    if (hello.size != size()) {
      return fmt::format("rank {} has RINGLET_SIZE={} and rank 0 has {}; give all ranks one size",
                         hello.rank, hello.size, size());
    }
    if (hello.rank != 0 && !members_.has(hello.rank)) return "";
    return fmt::format("two processes have RINGLET_RANK={} of {}; give each its own rank",
                       hello.rank, size());
  }

  void answer(std::string bytes) {
    members_.take_back();
    members_.send({Packet::data, std::move(bytes)});
    members_.hand_over();
  }

  [[noreturn]] void time_out(const Missing& missing) {
    constexpr int kListed = 32;
    std::string list;
    int count = 0;
    for (int rank = 1; rank < size(); ++rank) {
      if (missing(rank) && ++count <= kListed)
        list += fmt::format("{}{}", count > 1 ? ", " : "", rank);
    }
    if (count > kListed) list += fmt::format(" and {} more", count - kListed);
    if (count == 0) list += '0';  // We were the late one.
    venue_.close();               // The missing have had their time.
    give_up(fmt::format(
        "timed out waiting for rank{} {}; check that all ranks run, or raise RINGLET_TIMEOUT",
        count > 1 ? "s" : "", list));
  }

  [[noreturn]] void give_up(std::string reason) {
    failure_ = std::move(reason);
    members_.send({Packet::failure, failure_});
    members_.close(Deadline(kLastWords));
    // Stay a little for late ranks. Otherwise they would retry until their deadline, and never
    // learn the cause.
    const Deadline linger = meeting_.deadline().within(kLinger);
    while (venue_.is_open() && callers_ < most_callers_ && !linger.passed()) {
      wait_for_callers(linger);
      greet();
    }
    meeting_.stop(failure_);
  }

  Meeting meeting_;
  Connections members_;
  Venue venue_{meeting_.switchboard};
  int callers_ = 1;            // Processes of this job so far, ourselves included.
  int most_callers_ = size();  // The greatest size that any of them gave.
  std::string failure_;
};

}  // namespace

Bootstrap bootstrap_from_rendezvous(Settings settings, int rank, int size,
                                    Switchboard* switchboard) {
  read_key(settings);
  venue_of(settings);
  std::uint64_t job = 0;
  for (const unsigned char letter : settings.job) job = mix(job, letter);
  const Meeting meeting = {settings, switchboard, Hello{kRendezvousMagic, job, rank, size}};
  if (rank == 0)
    return {rank, size, std::bind_front(&Hub::exchange, std::make_shared<Hub>(meeting))};
  const auto guest = std::make_shared<Guest>(meeting);
  return {rank, size, std::bind_front(&Guest::exchange, guest), guest->address_of_rank_0};
}

}  // namespace ringlet
