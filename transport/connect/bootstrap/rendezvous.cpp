// A star. Each rank says hello to rank 0, which answers once all have. An exchange is then one
// frame up and one down. Rank 0 alone sees the whole job, so it words each failure for all.
#include "transport/connect/bootstrap/rendezvous.hpp"

#include <algorithm>
#include <deque>
#include <thread>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/wire.hpp"
#include "transport/connect/bootstrap/gathered.hpp"
#include "transport/connect/bootstrap/socket.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kMagic = 0x3174656c676e6972;  // "ringlet1"
constexpr Duration kLastWords = 2s;  // For the reason of a failure to reach a rank.
constexpr Duration kLinger = 5s;     // For late ranks to come and hear of a failure.
constexpr std::size_t kMaxStrangers = 256;

struct Hello {
  std::uint64_t magic = kMagic;
  std::uint64_t job = 0;
  std::int32_t rank = 0;
  std::int32_t size = 0;
};

enum class FrameKind : std::uint64_t {
  data,
  failure,      // From rank 0, with the message.
  out_of_time,  // To rank 0, which knows who is missing.
  ended,        // Never sent: the connection closed, or carried something that is not a frame.
};

struct FrameHeader {
  std::uint64_t magic = kMagic;
  FrameKind kind = FrameKind::data;
  std::uint64_t length = 0;
};

struct Frame {
  FrameKind kind = FrameKind::ended;
  std::string body = {};
};

struct Connection {
  bool send(FrameKind kind, const std::string& body, const Deadline& deadline) const {
    return send_all(socket, pack(FrameHeader{kMagic, kind, body.size()}) + body, deadline);
  }

  /// Nothing until a whole frame has arrived.
  std::optional<Frame> receive(std::size_t most) {
    if (!receive_some(socket, inbox, sizeof(FrameHeader))) return Frame{};
    if (inbox.size() < sizeof(FrameHeader)) return std::nullopt;
    const auto header = unpack<FrameHeader>(inbox);
    if (header.magic != kMagic || header.length > most) return Frame{};
    if (!receive_some(socket, inbox, sizeof header + header.length)) return Frame{};
    if (inbox.size() < sizeof header + header.length) return std::nullopt;
    return Frame{header.kind, std::exchange(inbox, {}).substr(sizeof header)};
  }

  std::optional<Frame> await(std::size_t most, const Deadline& deadline) {
    while (deadline.wait(socket, POLLIN)) {
      if (auto frame = receive(most)) return frame;
    }
    return std::nullopt;
  }

  Descriptor socket;
  std::string inbox = {};
};

struct Meeting {
  std::string name;  // As the user wrote it.
  Address address;
  Duration timeout;
  Hello self;

  [[noreturn]] void stop(std::string_view reason) const {
    fail(ErrorCode::startup, "rendezvous at {}: {}", name, reason);
  }
};

/// Any rank but 0.
class Guest {
 public:
  explicit Guest(Meeting meeting) : meeting_(std::move(meeting)) {
    const Deadline deadline(meeting_.timeout);
    hub_.socket = call(deadline);
    send_all(hub_.socket, pack(meeting_.self), deadline);
    answer(deadline);
  }

  std::vector<std::string> exchange(const std::string& mine) {
    check_exchange_length(meeting_.self.rank, mine.size());
    const Deadline deadline(meeting_.timeout);
    hub_.send(FrameKind::data, mine, deadline);  // If this fails, the answer says why.
    return unpack_gathered(answer(deadline), meeting_.self.size);
  }

 private:
  Descriptor call(const Deadline& deadline) const {
    Deadline warning(30s);
    for (Duration pause = 1ms;; pause = std::min<Duration>(2 * pause, 250ms)) {
      Opened opened = connect_to(meeting_.address, deadline);
      if (opened.socket) return std::move(opened.socket);
      if (deadline.passed()) {
        meeting_.stop(fmt::format(
            "could not reach rank 0 in {}: {}; check that it runs there, or raise RINGLET_TIMEOUT",
            format_duration(meeting_.timeout), opened.problem));
      }
      if (warning.passed()) {
        log(LogLevel::warning, "still waiting for rank 0 at {}: {}", meeting_.name, opened.problem);
        warning = Deadline(Duration{});
      }
      std::this_thread::sleep_for(pause);
    }
  }

  std::string answer(const Deadline& deadline) {
    const std::size_t most =
        (meeting_.self.size + 1) * kMaxExchangeBytes;  // With room for lengths.
    auto frame = hub_.await(most, deadline);
    if (!frame) {
      const Deadline last(kLastWords);
      hub_.send(FrameKind::out_of_time, "", last);
      frame = hub_.await(most, last);
    }
    if (!frame) {
      meeting_.stop(fmt::format(
          "no answer from rank 0 in {}; check that the port is its own, or raise RINGLET_TIMEOUT",
          format_duration(meeting_.timeout)));
    }
    if (frame->kind == FrameKind::data) return std::move(frame->body);
    if (frame->kind == FrameKind::failure) meeting_.stop(frame->body);
    meeting_.stop("rank 0 left, or another program has the port; see rank 0's output");
  }

  Meeting meeting_;
  Connection hub_;
};

/// Rank 0.
class Hub {
 public:
  explicit Hub(Meeting meeting) : meeting_(std::move(meeting)), members_(meeting_.self.size) {
    if (size() == 1) return;
    listen();
    const Deadline deadline(meeting_.timeout);
    while (callers_ < size()) {
      const auto missing = [&](int rank) { return !members_[rank].socket; };
      for (const int rank : wait(deadline, missing)) take(rank, missing);
      greet();
      if (!failure_.empty()) give_up(failure_);
    }
    // Before any answer, or a rank's next init could call this listener.
    listener_ = {};
    strangers_.clear();
    answer("");
  }

  std::vector<std::string> exchange(const std::string& mine) {
    if (!failure_.empty()) meeting_.stop(failure_);
    check_exchange_length(0, mine.size());
    const Deadline deadline(meeting_.timeout);
    std::vector<std::string> all(size());
    all[0] = mine;
    std::vector<bool> heard(size());
    const auto missing = [&](int rank) { return !heard[rank]; };
    while (std::ranges::count(heard, true) < size() - 1) {
      for (const int rank : wait(deadline, missing)) {
        if (auto bytes = take(rank, missing)) {
          all[rank] = std::move(*bytes);
          heard[rank] = true;
        }
      }
    }
    answer(pack(all));
    return all;
  }

 private:
  using Missing = std::function<bool(int rank)>;

  int size() const { return meeting_.self.size; }

  void listen() {
    Opened opened = listen_on(meeting_.address);
    listener_ = std::move(opened.socket);
    if (listener_) return;
    // If another rank 0 has the port, a hello makes the whole job fail with the true cause.
    const Deadline deadline(kLastWords);
    Connection other{connect_to(meeting_.address, deadline).socket};
    if (other.socket && send_all(other.socket, pack(meeting_.self), deadline)) {
      const auto frame = other.await(kMaxExchangeBytes, deadline);
      if (frame && frame->kind == FrameKind::failure) meeting_.stop(frame->body);
    }
    meeting_.stop(fmt::format(
        "rank 0 cannot listen: {}; set RINGLET_RENDEZVOUS to a free port on rank 0's host",
        opened.problem));
  }

  /// Waits for anything to happen, and gives the ranks that have something to read.
  std::optional<std::vector<int>> poll(const Deadline& deadline) const {
    std::vector<pollfd> sockets;
    std::vector<int> ranks;
    for (int rank = 1; rank < size(); ++rank) {
      if (!members_[rank].socket) continue;
      sockets.push_back({members_[rank].socket.get(), POLLIN, 0});
      ranks.push_back(rank);
    }
    for (const Connection& other : strangers_) sockets.push_back({other.socket.get(), POLLIN, 0});
    if (listener_) sockets.push_back({listener_.get(), POLLIN, 0});
    if (deadline.passed() || !deadline.wait(sockets)) return std::nullopt;
    std::vector<int> ready;
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      if (sockets[i].revents != 0) ready.push_back(ranks[i]);
    }
    return ready;
  }

  std::vector<int> wait(const Deadline& deadline, const Missing& missing) {
    auto ready = poll(deadline);
    if (!ready) time_out(missing);
    return std::move(*ready);
  }

  /// A rank's data, once it has all arrived.
  std::optional<std::string> take(int rank, const Missing& missing) {
    auto frame = members_[rank].receive(kMaxExchangeBytes);
    if (!frame) return std::nullopt;
    if (frame->kind == FrameKind::out_of_time) time_out(missing);
    if (frame->kind != FrameKind::data || !missing(rank)) lose(rank);
    return std::move(frame->body);
  }

  /// Accepts a connection, and reads hellos. Whatever is not a hello is dropped.
  void greet() {
    if (Descriptor socket = accept_from(listener_)) {
      if (strangers_.size() == kMaxStrangers + size()) strangers_.pop_front();
      strangers_.push_back({std::move(socket)});
    } else if (errno == EMFILE || errno == ENFILE) {
      make_room();
    }
    for (Connection& stranger : strangers_) {
      const bool open = receive_some(stranger.socket, stranger.inbox, sizeof(Hello));
      if (stranger.inbox.size() == sizeof(Hello)) {
        admit(unpack<Hello>(stranger.inbox), {std::move(stranger.socket)});
      } else if (!open) {
        stranger.socket = {};
      }
    }
    std::erase_if(strangers_, [](const Connection& stranger) { return !stranger.socket; });
  }

  void make_room() {
    if (!strangers_.empty()) return strangers_.pop_front();
    listener_ = {};
    failure_ = fmt::format("rank 0 has too few descriptors for {} ranks; raise ulimit -n", size());
  }

  void admit(const Hello& hello, Connection connection) {
    if (hello.magic != kMagic || hello.rank < 0 || hello.rank >= hello.size) return;
    if (hello.job != meeting_.self.job) {
      connection.send(
          FrameKind::failure,
          "the job there has another RINGLET_JOB_TOKEN; give each job its own port, and all "
          "its ranks one token",
          Deadline(kLastWords));
      return;
    }
    ++callers_;
    most_callers_ = std::max(most_callers_, hello.size);
    if (failure_.empty()) failure_ = objection_to(hello);
    if (failure_.empty()) {
      members_[hello.rank] = std::move(connection);
    } else {
      connection.send(FrameKind::failure, failure_, Deadline(kLastWords));
    }
  }

  std::string objection_to(const Hello& hello) const {
    if (hello.size != size()) {
      return fmt::format("rank {} has RINGLET_SIZE={} and rank 0 has {}; give all ranks one size",
                         hello.rank, hello.size, size());
    }
    if (hello.rank != 0 && !members_[hello.rank].socket) return "";
    return fmt::format("two processes have RINGLET_RANK={} of {}; give each its own rank",
                       hello.rank, size());
  }

  void answer(const std::string& bytes) {
    const Deadline deadline(meeting_.timeout);
    for (int rank = 1; rank < size(); ++rank) {
      if (!members_[rank].send(FrameKind::data, bytes, deadline)) lose(rank);
    }
  }

  [[noreturn]] void lose(int rank) {
    members_[rank] = {};
    give_up(fmt::format("rank {} left during start-up; see its output", rank));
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
    listener_ = {};               // The missing have had their time.
    give_up(fmt::format(
        "timed out waiting for rank{} {}; check that all ranks run, or raise RINGLET_TIMEOUT",
        count > 1 ? "s" : "", list));
  }

  [[noreturn]] void give_up(std::string reason) {
    failure_ = std::move(reason);
    const Deadline deadline(kLastWords);
    for (Connection& member : members_) {
      if (member.socket) member.send(FrameKind::failure, failure_, deadline);
      member = {};
    }
    // Ranks that came after we had gone would call until their deadline, and never learn why.
    const Deadline linger = Deadline(meeting_.timeout).within(kLinger);
    while (listener_ && callers_ < most_callers_ && poll(linger)) greet();
    meeting_.stop(failure_);
  }

  Meeting meeting_;
  std::vector<Connection> members_;  // By rank.
  Descriptor listener_;
  std::deque<Connection> strangers_;  // Yet to say hello, oldest first.
  int callers_ = 1;                   // Processes of this job so far, ourselves included.
  int most_callers_ = size();         // The greatest size that any of them gave.
  std::string failure_;
};

template <class Role>
Bootstrap meet_as(const Meeting& meeting) {
  return {meeting.self.rank, meeting.self.size,
          [role = std::make_shared<Role>(meeting)](const std::string& mine) {
            return role->exchange(mine);
          }};
}

}  // namespace

Bootstrap bootstrap_from_rendezvous(const Settings& settings, int rank, int size) {
  std::uint64_t job = 0;
  for (const unsigned char letter : settings.job) job = mix(job, letter);
  const Meeting meeting = {settings.rendezvous, Address::parse(settings.rendezvous),
                           settings.timeout, Hello{kMagic, job, rank, size}};
  return rank == 0 ? meet_as<Hub>(meeting) : meet_as<Guest>(meeting);
}

}  // namespace ringlet
