// What links and CPUs cost. Times are whole picoseconds, so that all ranks compute alike.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "topology/level.hpp"

namespace ringlet {

class Json;

/// From this round trip on, a link needs more passes in flight, and perhaps more connections.
inline constexpr std::chrono::microseconds kLongLink{1000};

struct LinkCost {
  bool is_long() const { return 2 * latency >= std::uint64_t{1'000'000} * kLongLink.count(); }

  std::uint64_t latency = 0;
  std::uint64_t per_message = 0;  ///< CPU time at each end.
  std::uint64_t per_kib = 0;      ///< CPU time at each end.
  std::uint64_t wire = 0;         ///< For a KiB on the link, which a host's ranks share.
};

struct HostCost {
  std::string name;
  std::uint64_t wire = 0;
  std::vector<std::uint64_t> latencies;  ///< To each of the profile's hosts. It may be empty.
};

/// Between gigabits a second and picoseconds for a KiB.
std::uint64_t wire_of(double gbit);
double gbit_of(std::uint64_t wire);
/// Reads gigabits a second.
std::uint64_t read_wire(const Json& gbit);

/// The defaults are a current server CPU in a cloud, with TCP shaped to 10 Gbit/s in a slice and 5
/// between slices. They lean to fewer bytes, since a link may be slower than that.
struct Profile {
  static constexpr int kVersion = 1;
  static constexpr std::size_t kMostHosts = 65535;

  static Profile from(const Json& file);
  std::string json() const;
  /// For a job with no profile file: makes a level long if its round trip was measured so.
  void note_round_trip(Level level, std::chrono::microseconds round_trip);

  ByLevel<LinkCost> links = {{{{60'000, 25'000, 18'000, 0},
                               {120'000, 30'000, 24'000, 10'000},
                               {150'000, 30'000, 28'000, 15'000},
                               {250'000, 35'000, 36'000, 25'000},
                               {5'000'000, 4'500'000, 130'000, 819'200},
                               {100'000'000, 4'500'000, 130'000, 1'638'400}}}};
  std::uint64_t per_call = 30'000;
  std::uint64_t per_step = 15'000;
  std::uint64_t per_switch = 1'500'000;   ///< Handing a CPU to another rank.
  std::uint64_t copy_per_kib = 5'000;     ///< Reading or writing private memory in the cache.
  std::uint64_t sum_per_kib = 3'000;      ///< For each operand after the first.
  std::uint64_t memory_per_kib = 30'000;  ///< What buffers cost on top, beyond the cache.
  std::uint64_t per_run = 3'000;          ///< Beginning a contiguous run of a strided copy.
  std::uint64_t cache_bytes = 8 << 20;
  /// A shaped link passes a message of `burst_bytes` at once, and in calls that follow closely on
  /// one another it has saved up for `credit_bytes`.
  std::uint64_t burst_bytes = 64 << 10;
  std::uint64_t credit_bytes = 0;
  /// Of two things that overlap, so many thousandths of the shorter still add to the longer.
  std::uint64_t cpu_spill = 300;
  std::uint64_t wire_spill = 400;
  /// The network's time in a collective, in thousandths of its time in a stream between two hosts.
  std::uint64_t wire_load = 1000;
  /// Thousandths of a message's CPU time that lie on its way, and not before or after it.
  std::uint64_t path_share = 700;
  /// Thousandths of the waiting that are left in a call with a root, since those overlap each
  /// other.
  std::uint64_t one_way_share = 400;
  std::vector<HostCost> hosts;
};

}  // namespace ringlet
