// Races the drop-in against the MPI beneath it, by turns in one process: MPI_ against PMPI_.
//
//   mpirun ringlet exec --mpi -- drop_in_bench [iallreduce] [duplicate] [overlap] [mpi-overlap]
#include <mpi.h>

#include <cstdio>
#include <string_view>
#include <thread>

#include "base/timing.hpp"

namespace {

struct Functions {
  decltype(&MPI_Iallreduce) start;
  decltype(&MPI_Wait) wait;
  decltype(&MPI_Comm_dup) duplicate;
  decltype(&MPI_Allreduce) allreduce;
  decltype(&MPI_Comm_free) release;
};
const Functions kOurs{MPI_Iallreduce, MPI_Wait, MPI_Comm_dup, MPI_Allreduce, MPI_Comm_free};
const Functions kTheirs{PMPI_Iallreduce, PMPI_Wait, PMPI_Comm_dup, PMPI_Allreduce, PMPI_Comm_free};
int rank = 0;
int size = 0;

void keep_largest(std::span<double> values) {
  PMPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_MAX,
                 MPI_COMM_WORLD);
}

struct Sum {
  explicit Sum(std::size_t bytes) : in(bytes / sizeof(float)), out(in.size()) {}

  void run(const Functions& mpi, const std::function<void()>& meanwhile = {}) {
    MPI_Request request = MPI_REQUEST_NULL;
    mpi.start(in.data(), out.data(), static_cast<int>(in.size()), MPI_FLOAT, MPI_SUM,
              MPI_COMM_WORLD, &request);
    if (meanwhile) meanwhile();
    mpi.wait(&request, MPI_STATUS_IGNORE);
  }
  /// Returns each call's time in seconds, and checks the allreduce's result.
  template <class... Calls>
  std::vector<double> race(Calls... calls) {
    const std::array contenders = {perf::Contender{perf::repeating(calls), keep_largest}...};
    auto seconds = perf::Race({}, in.size() * sizeof(float), [&] {
                     std::ranges::fill(in, 1.0F);
                   }).run(contenders);
    if (out.front() != size || out.back() != size) MPI_Abort(MPI_COMM_WORLD, 1);
    return seconds;
  }

  std::vector<float> in;
  std::vector<float> out;
};

void race_iallreduce() {
  std::vector<double> ratios;
  for (const std::size_t bytes :
       {8, 40, 200, 800, 3'000, 12'000, 48'000, 200'000, 800'000, 3'000'000, 12'000'000}) {
    Sum sum(bytes);
    const auto seconds = sum.race([&] { sum.run(kTheirs); }, [&] { sum.run(kOurs); });
    ratios.push_back(seconds[0] / seconds[1]);
    if (rank == 0)
      std::printf("%9zu bytes: MPI %9.2f us, Ringlet %9.2f us\n", bytes, seconds[0] * 1e6,
                  seconds[1] * 1e6);
  }
  if (rank == 0)
    std::printf("Iallreduce and Wait: %.2f times as fast\n", perf::geometric_mean(ratios));
}

void race_duplicate() {
  Sum sum(8);
  const auto once = [&](const Functions& mpi) {
    MPI_Comm comm = MPI_COMM_NULL;
    mpi.duplicate(MPI_COMM_WORLD, &comm);
    mpi.allreduce(sum.in.data(), sum.out.data(), 2, MPI_FLOAT, MPI_SUM, comm);
    mpi.release(&comm);
  };
  const auto seconds = sum.race([&] { once(kTheirs); }, [&] { once(kOurs); });
  if (rank == 0)
    std::printf("Duplicate, allreduce and free: MPI %.1f us, Ringlet %.1f us\n", seconds[0] * 1e6,
                seconds[1] * 1e6);
}

/// A fixed amount of arithmetic, so that the time that the library takes from it counts.
void compute(std::size_t steps) {
  volatile double value = 1;
  for (std::size_t i = 0; i < steps; ++i) value = value * 0.999 + 1;
}

// As in IMB-NBC, the computing takes as long as the call does alone. It is done once on the rank's
// own core, and once elsewhere, as by an accelerator, while the rank sleeps.
void race_overlap(const Functions& mpi, const char* name) {
  constexpr std::size_t kTrial = 10'000'000;
  Sum sum(12'000'000);
  const auto trial = sum.race([&] { sum.run(mpi); }, [] { compute(kTrial); });
  const std::pair<const char*, std::function<void()>> ways[] = {
      {"on its core", [&] { compute(static_cast<std::size_t>(kTrial * trial[0] / trial[1])); }},
      {"elsewhere", [&] { std::this_thread::sleep_for(std::chrono::duration<double>(trial[0])); }}};
  for (const auto& way : ways) {
    const auto seconds =
        sum.race([&] { sum.run(mpi); }, way.second, [&] { sum.run(mpi, way.second); });
    if (rank != 0) continue;
    std::printf("%s: 12 MB alone %.1f ms, computing %s %.1f ms, both %.1f ms: %.0f%% hidden\n",
                name, seconds[0] * 1e3, way.first, seconds[1] * 1e3, seconds[2] * 1e3,
                100 * (seconds[0] + seconds[1] - seconds[2]) / seconds[0]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (const std::string_view name : std::span(argv + 1, argv + argc)) {
    if (name == "iallreduce") race_iallreduce();
    if (name == "duplicate") race_duplicate();
    if (name == "overlap") race_overlap(kOurs, "Ringlet");
    if (name == "mpi-overlap") race_overlap(kTheirs, "MPI");
  }
  return MPI_Finalize();
}
