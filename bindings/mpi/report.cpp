#include "bindings/mpi/report.hpp"

#include <mpi.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "base/text.hpp"

namespace ringlet::mpi {
namespace {

// In the order of Collective and of Route.
constexpr std::array kCalls = {"Barrier",
                               "Allreduce",
                               "Reduce",
                               "Bcast",
                               "Allgather",
                               "Allgatherv",
                               "Reduce_scatter_block",
                               "Reduce_scatter",
                               "Alltoall",
                               "Alltoallv",
                               "Gather",
                               "Gatherv",
                               "Scatter",
                               "Scatterv"};
constexpr std::array kRoutes = {"taken",
                                "passed on: an intercommunicator",
                                "passed on: one rank",
                                "passed on: a datatype or operator that Ringlet lacks",
                                "passed on: an argument for MPI to refuse",
                                "passed on: Ringlet could not start",
                                "passed on: the communicator was being freed"};
constexpr std::size_t kCounters = kCalls.size() * kRoutes.size();

bool log_level_is(const char* name) {
  const char* level = std::getenv("RINGLET_LOG");
  return level != nullptr && as_word(level) == name;
}

const bool reporting = log_level_is("info") || log_level_is("debug");
std::array<std::atomic<unsigned long>, kCounters> counters;  // Written by every calling thread.

}  // namespace

void count_call(Collective collective, Route route) {
  if (!reporting) return;
  counters[static_cast<std::size_t>(collective) * kRoutes.size() + static_cast<std::size_t>(route)]
      .fetch_add(1, std::memory_order_relaxed);
}

// All ranks take part, since their log levels may differ.
void report_calls() {
  std::array<unsigned long, kCounters> mine{};
  std::array<unsigned long, kCounters> all{};
  std::copy(counters.begin(), counters.end(), mine.begin());
  PMPI_Reduce(mine.data(), all.data(), kCounters, MPI_UNSIGNED_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (!reporting || rank != 0) return;
  std::fputs("ringlet: MPI collectives, summed over the ranks\n", stderr);
  for (std::size_t i = 0; i < kCounters; ++i) {
    if (all[i] == 0) continue;
    std::fprintf(stderr, "ringlet:   MPI_%-21s %10lu %s\n", kCalls[i / kRoutes.size()], all[i],
                 kRoutes[i % kRoutes.size()]);
  }
}

void warn(std::string_view text) noexcept {
  if (log_level_is("off")) return;
  std::fprintf(stderr, "ringlet: warning: %.*s\n", static_cast<int>(text.size()), text.data());
}

}  // namespace ringlet::mpi
