// All that a team needs of the machine. A simulator can stand in for it.
#pragma once

#include "collectives/runtime/scheduler.hpp"
#include "transport/connect/bootstrap/bootstrap.hpp"
#include "transport/process_id.hpp"

namespace ringlet::team {

/// A connection between two doors. It never blocks.
class Line {
 public:
  enum class State : std::uint8_t {
    connecting,
    open,
    closed,    ///< Or refused: nobody is there.
    rejected,  ///< The two ends do not have the same key.
    lost,      ///< No host answers, or the name is not known.
  };

  virtual ~Line() = default;
  /// Takes what it can from `outbox`, and appends what has arrived to `inbox`.
  virtual State move(std::string& outbox, std::string& inbox) = 0;
};

/// Where a process can be called by those that look for its team.
struct Door {
  std::string address = {};  ///< Empty if it cannot be called.
  bool is_listed = false;
  std::string name = {};  ///< The member's, unless the program gives one.
};

class Platform {
 public:
  virtual ~Platform() = default;

  virtual Scheduler& scheduler() = 0;
  virtual ProcessId process() const = 0;
  virtual std::uint64_t random() = 0;
  /// As init. Its calls have no deadline.
  virtual Communicator connect(const Bootstrap& bootstrap) = 0;

  /// Listens at the first listed address that is this host's and free, or else elsewhere. It may
  /// wait for a name server, and may be called again.
  virtual Door open_door(bool may_be_listed) = 0;
  // For the door thread.
  virtual std::unique_ptr<Line> dial(const std::string& address) = 0;
  virtual std::vector<std::unique_ptr<Line>> accept() = 0;
  virtual void close_door() = 0;

  Doorbell bell{};  ///< It rings when a line may have news.
};

/// The real one. `settings` have the key and the listed addresses.
std::unique_ptr<Platform> system_platform(Settings settings, std::vector<std::string> addresses);

}  // namespace ringlet::team
