// The *lines* (connections) to other processes' doors, and what is known through them. The door
// thread tends them, so they stay alive whatever the team is doing.
//
// Every process keeps a line to each listed address. So a process that starts there hears of a
// running team within moments, even if none of its members is listed. Each end sends its status
// whenever that changes.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "team/membership/card.hpp"
#include "team/membership/condition.hpp"
#include "team/membership/platform.hpp"
#include "transport/connect/rounds.hpp"

namespace ringlet::team {

struct Status {
  enum class State : std::uint8_t { seeking, meeting, in_team };
  /// If two teams meet, the less senior one gives way.
  auto seniority() const { return std::pair(turns, card.charter.job); }

  /// Among processes that could host a meeting, one that can go on with a job has precedence.
  enum class Plan : std::uint8_t { none, found, go_on };

  State state = State::seeking;
  Card card;                       ///< Without its `past` while the process is in a team.
  std::vector<std::string> mates;  ///< The doors of its slice.
  Plan plan = Plan::none;
  std::uint64_t turns = 0;
  static void fields(auto& self, auto& visit) {
    visit(self.state, self.card, self.mates, self.plan, self.turns);
  }
};

/// An invitation to a meeting.
struct Invitation {
  std::uint64_t meeting = 0;
  Charter charter;
  bool founds = false;
  int rank = 0;
  int size = 0;
  static void fields(auto& self, auto& visit) {
    visit(self.meeting, self.charter, self.founds, self.rank, self.size);
  }
};

using LineId = std::uint64_t;

struct Visitor {
  LineId line;
  Status status;
};

struct Pace {
  explicit Pace(const Settings& settings);
  Time redial;
  Time heartbeat;
  /// After this much silence a line is dropped, and a listed address counts as vacant.
  Time silence;
};

/// The condition's lock guards it, unless a function says otherwise.
class Lobby {
 public:
  /// The first byte of a message's body. The value of `terms` and that message's layout must never
  /// change, so that different versions can tell each other apart.
  enum class Kind : std::uint8_t { terms, status, heartbeat, invitation, data, cancel };

  Lobby(Platform& platform, Condition& condition, const Settings& settings);
  /// The door thread. It returns after `close`. It takes the lock itself.
  void run();
  void close();

  /// Replaces this process's status, and the addresses that it calls.
  void publish(Status status, std::set<std::string> addresses);
  const Status& status() const { return status_; }
  void set_state(Status::State state);
  void note_turns(std::uint64_t turns) { status_.turns = turns; }

  /// A counter that grows whenever a result of the functions below changes.
  std::uint64_t news() const { return news_; }
  /// One for each process that is in no team, and whose settings fit ours.
  std::vector<Visitor> visitors() const;
  /// The most senior team that can be heard, or null.
  const Status* senior_team() const;
  /// Why a team that can be heard cannot be joined, if any cannot.
  std::string mismatch() const;
  /// What came of the last call to an address. Open means that the process there has answered.
  Line::State outcome(const std::string& address) const;

  /// An invitation that has been accepted. The state is then `meeting`.
  std::optional<std::pair<LineId, Invitation>> invitation;
  void send(LineId line, Kind kind, std::string_view body);
  /// The next data of a meeting. Throws once no more will come.
  std::optional<std::string> receive(LineId line, std::uint64_t meeting);

 private:
  struct Entry {
    std::unique_ptr<Line> line;
    std::string address;  ///< Empty if the other end called.
    Time heard_at;
    Time written_at{};
    std::uint64_t status_sent = 0;
    bool is_open = false;
    std::string outbox = {};
    std::string inbox = {};
    std::optional<std::string> mismatch = {};  ///< Known once its terms have come.
    std::optional<Status> status = {};
    std::deque<std::string> mail = {};
  };
  struct Calls {
    LineId line = 0;
    Time next{};
    Line::State outcome = Line::State::connecting;
  };

  void tend(Time now);
  void dial(Time now);
  void add(std::unique_ptr<Line> line, std::string address, Time now);
  Line::State serve(LineId id, Entry& entry, Time now);
  void take_in(LineId id, Entry& entry, Kind kind, std::string_view body);
  void answer(LineId id, Invitation offered);

  Platform& platform_;
  Condition& condition_;
  const Pace pace_;
  const std::vector<Term> terms_;
  Status status_;
  std::uint64_t status_number_ = 0;
  std::set<std::string> addresses_;
  std::map<LineId, Entry> lines_;
  std::map<std::string, Calls> calls_;
  LineId last_line_ = 0;
  std::uint64_t news_ = 0;
  bool is_closed_ = false;
};

}  // namespace ringlet::team
