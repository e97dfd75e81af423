// The control path to one other process: pings, expulsions, and the communicators' letters.
// The control lock guards it.
//
// A process announces each expulsion on all its control streams before it acts on it. It vouches
// for a stream only while every announcement has been written; any other stream ends with a reset.
// So a peer that sees a stream end in good order knows everyone whom the dead process had expelled,
// and may have gone on without.
#pragma once

#include <set>

#include "collectives/control/peer_status.hpp"
#include "transport/flow/flow.hpp"

namespace ringlet {

class Contact;

enum class Signal : std::uint8_t {
  hello,
  ping,
  pong,
  goodbye,
  failure,
  vote_state,
  question,
  answer
};

/// The first letter on a stream. After each expulsion it is sent again, with only the newly
/// expelled processes.
struct Hello {
  ProcessId from = 0;
  ProcessId to = 0;
  Duration redial_time{};
  std::vector<ProcessId> expelled;
  static void fields(auto& self, auto& visit) {
    visit(self.from, self.to, self.redial_time, self.expelled);
  }
};

struct Letter {
  /// Takes the first letter off the bytes, if it is whole. Throws if it is damaged.
  static std::optional<Letter> take(std::string_view& bytes);

  Signal signal{};
  /// A communicator's id. In a ping and its pong, the count of letter bytes that the pong confirms.
  std::uint64_t number = 0;
  std::string body;
  static void fields(auto& self, auto& visit) { visit(self.signal, self.number, self.body); }
};

/// What all contacts of a process share.
struct ControlState {
  ProcessId id;
  Duration now{};  ///< The control thread's clock. It stands still while the process is stopped.
  /// How often a stream is dialled during a cut. TCP's own retries back off, and would notice the
  /// end of the cut late. The time follows the shortest peer timeout in the job.
  Duration redial_time{500};
  std::vector<ProcessId> expelled = {};
  std::uint64_t expulsions = 0;  ///< Counts the expulsions by this process, and of this process.
  std::vector<Contact*> active = {};
  std::vector<std::pair<Contact*, Letter>> letters = {};
};

class Contact {
 public:
  Contact(ProcessId id, ControlState& state) : id(id), state_(state) {}

  void set_route(bool is_neighbour, Dial dial);
  /// Takes a stream that the other process has dialled, and the bytes read from it so far.
  void adopt(std::unique_ptr<Stream> stream, std::string bytes);
  /// Reads, connects and writes. True if any bytes moved.
  bool poll();

  /// The letter arrives at least once, and in order, unless the process is lost.
  void send(Signal signal, std::uint64_t number, std::string body = {});
  /// For the doctor's letters. Unlike `send`, it starts no ping, and drops what cannot go now.
  void tell(const Letter& letter);
  /// Tells the other process that we have expelled these processes.
  void announce(std::span<const ProcessId> expelled);
  /// Pings the other process, unless it has been heard or pinged within `heartbeat`.
  void watch(Duration heartbeat);
  /// Has the next poll find out whether a neighbour has ended.
  void check_soon() { is_check_due_ = true; }

  bool is_neighbour() const { return is_neighbour_; }
  bool is_in_touch() const { return is_active_; }
  /// Whether all that was sent is with the kernel or the neighbour, or need not be.
  bool is_flushed() const;
  std::uint64_t answers() const { return answers_; }
  Duration time_to_set_up() const { return time_to_set_up_; }
  /// When the first ping went out after which nothing has been heard.
  std::optional<Duration> silent_since() const { return silent_since_; }
  std::optional<Duration> expelled_us_at() const { return expelled_us_at_; }
  /// Whether the other process has ended or said goodbye, and expelled() is known to be complete.
  bool has_proof() const { return said_goodbye_ || (has_ended_ && was_vouched_for_); }
  const std::set<ProcessId>& expelled() const { return expelled_; }
  PeerNews news() const;

  const ProcessId id;
  PeerStatus expelled_as = PeerStatus::present;
  PeerNews told;  ///< The news last handed to the data path.

 private:
  struct Attempt {
    std::unique_ptr<Stream> stream;
    Duration since{};
  };

  ProcessId own_id() const { return id_towards(state_.id, id); }
  void want();
  void write(const Letter& letter);
  void ping();
  bool flush();
  bool read();
  void take_in(Letter letter);
  void connect();
  void greet();
  void note_failure();
  void end();

  ControlState& state_;
  bool is_neighbour_ = false;
  bool is_active_ = false;
  Dial dial_;

  // A neighbour's `out_` carries both directions. Between hosts, the other process dials `in_`.
  std::unique_ptr<Stream> out_;
  std::unique_ptr<Stream> in_;
  std::string unsent_;
  std::string unread_;
  bool vouches_ = false;
  std::string unconfirmed_;      // Letters, to be sent again on the next stream.
  std::uint64_t confirmed_ = 0;  // The bytes that came before them.
  std::optional<std::uint64_t> owed_pong_;

  // Connection attempts. The first is given time for a long round trip. The second is renewed at
  // every redial, to notice the end of a cut at once.
  std::array<Attempt, 2> attempts_;
  Duration next_dial_{};
  Duration pause_{};
  Duration wanted_until_{};

  std::optional<Duration> last_sign_;  // When it was last heard or pinged.
  std::optional<Duration> silent_since_;
  std::optional<Duration> expelled_us_at_;
  Microseconds round_trip_{};
  Duration time_to_set_up_{};
  std::uint64_t answers_ = 0;
  std::set<ProcessId> expelled_;
  bool is_check_due_ = false;
  bool was_heard_ = false;
  bool refuses_ = false;
  bool was_vouched_for_ = false;  // The latest incoming stream ended in good order.
  bool said_goodbye_ = false;
  bool has_ended_ = false;
};

}  // namespace ringlet
