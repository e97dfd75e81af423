// What links and CPUs cost. Times are whole picoseconds, so that all ranks compute alike.
//
// A profile file (version 1) is JSON. Names that end in _ns are nanoseconds, and those that end in
// kib_ns are nanoseconds for each KiB. All fields are required, except a host's latency_ns.
//
//   version            1
//   links              for each of cache, numa, socket, host, slice and cluster:
//     latency_ns       the one-way latency
//     message_ns       CPU time for each message, at each end
//     kib_ns           CPU time for the bytes, at each end
//     wire_kib_ns      time on the link, which a host's ranks share
//   costs
//     call_ns          beginning a call
//     step_ns          beginning a step of a plan
//     switch_ns        handing a CPU to another rank
//     run_ns           beginning a contiguous run of a strided copy
//     copy_kib_ns      copying within the cache
//     sum_kib_ns       adding one more operand
//     memory_kib_ns    the extra cost of buffers that exceed cache_bytes
//     cache_bytes      the size up to which buffers stay in the cache
//     burst_bytes      the message size that a rate-limited link passes at once
//     credit_bytes     the allowance that such a link saves up between calls
//     cpu_spill, wire_spill, wire_load, path_share, one_way_share
//                      fitted factors; see the members of Profile, which hold them times 1000
//   hosts              a list, which may be empty:
//     name, gbit       the host's name, and the rate of its link in Gbit/s
//     latency_ns       a list of the latencies to each host
//
// `ringlet calibrate` measures the latency of each pair for up to 256 hosts. Within one slice, it
// takes the rate between slices to be half of the rate within. The rates of a profile made on
// several hosts replace those of a topology file, except for the rates of a torus.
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

/// Convert between Gbit/s and `wire`, the picoseconds that a KiB takes on a link.
std::uint64_t wire_of(double gbit);
double gbit_of(std::uint64_t wire);
/// Reads a rate in Gbit/s, and returns it as picoseconds for a KiB.
std::uint64_t read_wire(const Json& gbit);

/// The defaults describe a current server CPU in a cloud, with TCP limited to 10 Gbit/s in a slice
/// and 5 between slices. They favour algorithms that send fewer bytes, since a link may be slower.
struct Profile {
  static constexpr int kVersion = 1;
  static constexpr std::size_t kMostHosts = 65535;

  static Profile from(const Json& file);
  std::string json() const;
  /// For a job with no profile file: adjusts a level's cost to its longest measured round trip.
  /// Under 4 ms nothing changes. Up to 32 ms it is priced as 12 ms, and above that as 96 ms, both
  /// at 1 Gbit/s unless a topology file gives the rate.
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
  /// A rate-limited link passes a message of up to `burst_bytes` at once. Between calls that follow
  /// each other closely, it saves up an allowance of `credit_bytes`.
  std::uint64_t burst_bytes = 64 << 10;
  std::uint64_t credit_bytes = 0;
  /// When two times overlap, the total is the longer plus these thousandths of the shorter.
  /// `cpu_spill` combines the path with the CPU's time, and `wire_spill` combines the result with
  /// the wire's.
  std::uint64_t cpu_spill = 300;
  std::uint64_t wire_spill = 400;
  /// The network's time in a collective, in thousandths of its time in a stream between two hosts.
  std::uint64_t wire_load = 1000;
  /// Thousandths of a message's CPU time that delay its arrival.
  std::uint64_t path_share = 700;
  /// Thousandths of the waiting time that count in a call with a root, since successive calls of
  /// that kind overlap.
  std::uint64_t one_way_share = 400;
  std::vector<HostCost> hosts;
};

}  // namespace ringlet
