// What a process knows of the way to one other process.
#pragma once

#include <deque>
#include <map>

#include "transport/link.hpp"
#include "transport/links/stream/listener.hpp"

namespace ringlet {

class Dialling;

/// What a connection is for. Its value is the first word on it.
enum class Purpose : std::uint64_t {
  rendezvous = 0x3174656c676e6972,  // "ringlet1"
  probe = 0x7074656c676e6972,       // "ringletp", and so on
  control = 0x6374656c676e6972,
  data = 0x6474656c676e6972,
  door = 0x7474656c676e6972,    ///< Between processes that are in a team, or look for one.
  doctor = 0x7174656c676e6972,  ///< From `ringlet doctor`, which knows no process's id.
  /// The caller cannot be called. The other end may later send a greeting of its own on this.
  spare = 0x7374656c676e6972,
};

/// Process ids are random, so they also keep out whoever else has an address. After the answer,
/// only the end that greeted writes.
struct Greeting {
  Greeting answer() const { return {purpose, to, from}; }

  Purpose purpose;
  ProcessId from;
  ProcessId to;
};
static_assert(sizeof(Greeting) == kGreetingBytes);

/// A doctor on the process's own host calls the local socket of this name, followed by its id.
inline constexpr std::string_view kDoctorSocket = "ringlet-doctor-";

/// An address at which a process may be reached.
struct Offer {
  bool operator==(const Offer&) const = default;
  static void fields(auto& self, auto& visit) { visit(self.address, self.is_forwarded); }

  SocketAddress address;
  /// It is not the process's own. A proxy may stand there, whose refusal proves no death.
  bool is_forwarded = false;
};

/// The switchboard's lock guards all but `carrier`.
struct Path {
  /// A connection that we keep ready for the other process.
  struct OwnSpare {
    std::shared_ptr<Dialling> dialling;
    Instant next_dial;
    Caller ready;
  };
  enum class Carrier : std::uint8_t { undecided, ucx, stream };

  ProcessId id = 0;
  std::vector<Offer> offers;    ///< Best first.
  std::optional<Offer> proven;  ///< Where it last answered.
  std::chrono::microseconds round_trip{};
  /// When it last probed each of our own addresses.
  std::map<SocketAddress, Instant> probed_at;

  bool can_be_called = true;
  std::deque<std::unique_ptr<Connection>> spares;  ///< What it keeps ready for us.
  /// When a spare was closed as by its death, if it has not called since.
  std::optional<Instant> spares_ended_at;
  bool is_behind_nat = false;  ///< Its spares come from an address that is not its own.

  bool can_call_us = true;
  std::array<OwnSpare, 2> own_spares;

  Carrier carrier = Carrier::undecided;  ///< Of data. The data lock guards it.
};

}  // namespace ringlet
