// What a process tells `ringlet doctor` of itself, live or in a dump. It travels as JSON, so that
// the command and the job may be of different versions. Times are in seconds.
#pragma once

#include <string>
#include <vector>

#include "transport/process_id.hpp"

namespace ringlet::observe {

/// Another process, as this one knows it.
struct PeerReport {
  int rank = -1;      ///< In the communicator at hand.
  int job_rank = -1;  ///< In this process's largest communicator, if it is in that.
  ProcessId process = 0;
  std::string host = {};
  bool has_left = false;
  bool has_died = false;
};

struct CallReport {
  std::string call;
  std::uint64_t number = 0;  ///< Zero for a send or a receive.
  double seconds = 0;
  double stalled = 0;      ///< How long the call has made no progress.
  bool is_awaited = true;  ///< False while the program does other things.
  bool takes_any_source = false;
  std::vector<PeerReport> waits_for = {};
};

struct GroupReport {
  std::uint64_t id = 0;
  std::string name;
  int rank = 0;
  int size = 0;
  std::uint64_t begun = 0;  ///< The number of its latest collective.
  double usual_wait = 0;    ///< The shorter of its last two long waits, if those were recent.
  std::vector<CallReport> calls = {};
  /// The ranks that the doctor expects to answer: all of them, or in a large communicator the two
  /// nearest. Filled in only if Observer::needs_roll_call.
  std::vector<PeerReport> peers = {};
  int error_code = 0;  ///< Zero unless it has failed, and the process has made no call since.
  std::string error = {};
  std::vector<PeerReport> culprits = {};
};

/// What this process's TCP connections to one host have lately sent. Older events count for less.
struct LinkReport {
  std::string host;
  std::string level;  ///< As in kLevelNames.
  double seconds = 0;
  double backlog = 0;  ///< The part of that time in which data was waiting to be acknowledged.
  double bytes = 0;
  double packets = 0;
  double resent = 0;
  double round_trip = 0;  ///< The least round trip seen.
};

/// A stretch of the recent past.
struct WindowReport {
  double seconds = 0;
  double waited = 0;  ///< In collectives, or for messages.
  double calls = 0;
};

/// The number of windows of each length. They lie back to back, and the first ends now.
inline constexpr std::size_t kWindowsOfALength = 3;

struct ProcessReport {
  int version = 1;
  double time = 0;  ///< Since 1970.
  ProcessId process = 0;
  int pid = 0;
  std::string host = {};
  std::string address = {};  ///< Where it listens, if it has peers on other hosts.
  std::string job = {};      ///< As in the metrics.

  // Its largest communicator so far, by which its rank is named.
  std::uint64_t communicator_id = 0;
  std::string communicator = {};
  int rank = 0;
  int size = 0;

  std::string member = {};  ///< Its name in a team.
  std::vector<std::string> members = {};
  double team_wait = 0;  ///< How long it has been waiting for the team's round, beyond the usual.

  double away = 0;  ///< The time since its last call. Zero while it waits.
  std::string last_call = {};
  std::string stack = {};
  PeerReport root = {};  ///< Where its waits lead, as far as it has heard.

  // Totals, which are zero with RINGLET_METRICS=off.
  std::uint64_t calls = 0;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  double seconds_in_calls = 0;

  std::vector<WindowReport> windows = {};
  std::vector<GroupReport> groups = {};
  std::vector<LinkReport> links = {};
};

std::string json_of(const ProcessReport& report);
/// Reads a report, or a dump with or without one. It throws if the text is damaged.
ProcessReport report_from(std::string_view text);

/// `allreduce #412 on "world"`.
std::string describe(std::string_view call, std::uint64_t number, std::string_view communicator);

}  // namespace ringlet::observe
