// Makes one connection to another process. All its addresses are tried at once, and only an answer
// to our greeting shows that the right process is there. A process that cannot be called is greeted
// on one of its spare connections instead.
#pragma once

#include "base/settings.hpp"
#include "transport/links/stream/path.hpp"

namespace ringlet {

class Switchboard;

/// The switchboard's lock guards it. Its path must outlive it.
class Dialling {
 public:
  enum class State : std::uint8_t {
    connecting,
    reached,  ///< A host has taken the call, and the answer is to come.
    answered,
    refused,  ///< Nobody listens at the process's address any more.
    failed,
  };

  /// A call that a host has taken fails if no answer comes within `patience`. Zero is no limit.
  Dialling(Path& path, Greeting greeting, Duration patience);

  /// It throws if the process is short of descriptors.
  void advance(Switchboard& switchboard, Instant now);
  /// Takes the best answer so far, if there is any.
  void finish() {
    if (first_answer_ && !is_over()) choose(Instant::max());
  }
  State state() const { return state_; }
  bool is_over() const { return state_ >= State::answered; }
  Purpose purpose() const { return greeting_.purpose; }
  /// Each address, and what came of it.
  std::string problem() const;
  /// Whether a process answered that has another key.
  bool was_rejected() const { return was_rejected_; }

  std::unique_ptr<Connection> connection;  ///< Once it is answered.

 private:
  struct Attempt {
    bool has_reached() const {
      return connection && connection->state() != Connection::State::connecting;
    }

    Offer offer;
    Instant since;  ///< The attempt does not start before this time.
    std::unique_ptr<Connection> connection = {};
    std::optional<std::string> answer = {};  ///< None until we have greeted.
    std::optional<std::string> problem = {};
    bool is_answered = false;
    bool is_refused = false;
  };

  void take_spare(const Switchboard& switchboard, Instant now);
  void step(Attempt& attempt, Switchboard& switchboard, Instant now);
  void give_up(Attempt& attempt, std::string problem, Instant now);
  void choose(Instant now);
  void judge(Instant now);

  Path& path_;
  Greeting greeting_;
  Duration patience_;
  bool is_probe_ = greeting_.purpose == Purpose::probe;
  bool needs_spare_ = !is_probe_ && !path_.can_be_called;
  // attempts_[0] is the address that last worked.
  bool has_favourite_ = !is_probe_ && !needs_spare_ && path_.proven;
  std::vector<Attempt> attempts_;  // Best first.
  State state_ = State::connecting;
  Instant start_ = Instant::clock::now();
  std::optional<Instant> first_answer_;
  bool was_rejected_ = false;
};

}  // namespace ringlet
