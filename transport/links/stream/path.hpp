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
  /// Opened in advance by a process that cannot be called. The other end later sends its own
  /// greeting on it, so control and data need not know who can call whom.
  spare = 0x7374656c676e6972,
};

/// The first bytes on a connection, after TLS's handshake if there is a key. Process ids are
/// random, so they also keep out any other process that has the address. After the answer, only the
/// end that greeted writes.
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
  /// The address is not the process's own. A proxy may be there, whose refusal proves no death.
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
  /// When the other process last probed each of our addresses.
  std::map<SocketAddress, Instant> probed_at;

  bool can_be_called = true;
  std::deque<std::unique_ptr<Connection>> spares;  ///< Connections that it keeps ready for us.
  /// When one of its spares ended with FIN, as at its death. Cleared when it calls again.
  std::optional<Instant> spares_ended_at;
  bool is_behind_nat = false;  ///< Its spares come from an address that is not its own.

  bool can_call_us = true;
  std::array<OwnSpare, 2> own_spares;

  Carrier carrier = Carrier::undecided;  ///< Which link carries data. The data lock guards it.
};

}  // namespace ringlet
