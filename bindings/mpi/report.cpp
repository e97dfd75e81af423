#include "bindings/mpi/report.hpp"

#include <atomic>

#include "bindings/mpi/invocation.hpp"

namespace ringlet::mpi {
namespace {

// In the order of Route.
constexpr std::array kRoutes = {"taken",
                                "passed on: an intercommunicator",
                                "passed on: one rank",
                                "passed on: a datatype or operator that Ringlet lacks",
                                "passed on: an argument for MPI to refuse",
                                "passed on: Ringlet could not start",
                                "passed on: the communicator was being freed",
                                "passed on: the communicator has had no blocking collective yet",
                                "passed on: a buffer is, or may be, on a device",
                                "passed on: MPI's fault tolerance is on",
                                "passed on: the communicator was revoked",
                                "passed on: a tool has its own Wait or Test"};
constexpr std::size_t kForms = 3;
constexpr std::size_t kCounters = kCollectiveRows * kForms * kRoutes.size();

bool is_counting = wants_report();
std::optional<int> reporter;
std::array<std::atomic<unsigned long>, kCounters> counters;  // Written by every calling thread.

std::string function_name(std::size_t row, Form form) {
  std::string name(form == Form::non_blocking ? "i" : "");
  name += collective_functions()[row].name;
  name[0] = static_cast<char>(std::toupper(name[0]));
  return form == Form::persistent ? name + "_init" : name;
}

}  // namespace

bool wants_report() { return log_level_is("info") || log_level_is("debug"); }

void report_at(int rank) {
  reporter = rank;
  is_counting = true;
}

void count_call(const Entry& entry, Route route) {
  if (!is_counting) return;
  const std::size_t function = entry.row * kForms + static_cast<std::size_t>(entry.form);
  counters[function * kRoutes.size() + static_cast<std::size_t>(route)].fetch_add(
      1, std::memory_order_relaxed);
}

void report_calls() {
  if (!std::exchange(is_counting, false)) return;
  std::array<unsigned long, kCounters> counts{};
  std::copy(counters.begin(), counters.end(), counts.begin());
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::string title = "on rank " + std::to_string(rank);
  if (reporter) {
    PMPI_Allreduce(MPI_IN_PLACE, counts.data(), kCounters, MPI_UNSIGNED_LONG, MPI_SUM,
                   MPI_COMM_WORLD);
    if (rank != reporter) return;
    title = "summed over the ranks";
  }
  std::fprintf(stderr, "ringlet: MPI collectives, %s\n", title.c_str());
  for (std::size_t i = 0; i < kCounters; ++i) {
    if (counts[i] == 0) continue;
    const std::size_t function = i / kRoutes.size();
    std::fprintf(stderr, "ringlet:   MPI_%-26s %10lu %s\n",
                 function_name(function / kForms, static_cast<Form>(function % kForms)).c_str(),
                 counts[i], kRoutes[i % kRoutes.size()]);
  }
}

}  // namespace ringlet::mpi
