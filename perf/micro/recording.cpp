// What the recording of calls costs. Run it as both ranks of a job.
//
// Recorded and unrecorded communicators take turns, and the cost is the median difference between
// consecutive turns. There are several of each kind, since a channel's speed depends on where its
// memory lies.
#include <ringlet/ringlet.hpp>

#include <algorithm>
#include <cstdio>

namespace {

using namespace ringlet;

struct Work {
  const char* name;
  std::size_t bytes;
  void (*call)(Communicator& ranks, float* data, std::size_t count);
};

void sum(Communicator& ranks, float* data, std::size_t count) {
  ranks.run(allreduce(data, data, count, DataType::f32));
}

void start_sum(Communicator& ranks, float* data, std::size_t count) {
  ranks.start(allreduce(data, data, count, DataType::f32)).wait();
}

void spread(Communicator& ranks, float* data, std::size_t count) {
  ranks.run(broadcast(data, data, count, DataType::f32, 0));
}

void there_and_back(Communicator& ranks, float* data, std::size_t count) {
  const int other = 1 - ranks.rank();
  for (const int sender : {0, 1}) {
    ranks.run(sender == other ? receive(data, count, DataType::f32, other)
                              : send(data, count, DataType::f32, other));
  }
}

std::vector<Communicator> communicators_with(const char* metrics) {
  setenv("RINGLET_METRICS", metrics, 1);
  std::vector<Communicator> all(8);
  all[0] = init();
  if (all[0].size() != 2) throw std::invalid_argument("this needs 2 ranks");
  std::generate(all.begin() + 1, all.end(), [&] { return all[0].duplicate(); });
  return all;
}

double nanoseconds_of(const Work& work, Communicator& ranks, std::vector<float>& data) {
  using Clock = std::chrono::steady_clock;
  const std::size_t calls = 1 + 2'000'000 / (work.bytes + 4000);
  work.call(ranks, data.data(), data.size());
  ranks.run(barrier());
  const Clock::time_point start = Clock::now();
  for (std::size_t i = 0; i < calls; ++i) work.call(ranks, data.data(), data.size());
  const std::chrono::duration<double, std::nano> time = Clock::now() - start;
  return time.count() / static_cast<double>(calls);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

int main() try {
  std::vector<Communicator> on = communicators_with("on"), off = communicators_with("off");
  if (on[0].rank() == 0) std::printf("%-24s %8s %10s %8s\n", "", "bytes", "off, ns", "cost, ns");
  for (const Work& work : {Work{"allreduce", 8, sum},
                           {"allreduce", 3000, sum},
                           {"allreduce", 48'000, sum},
                           {"allreduce", 800'000, sum},
                           {"broadcast", 8, spread},
                           {"non-blocking allreduce", 8, start_sum},
                           {"message there and back", 8, there_and_back}}) {
    std::vector<float> data(work.bytes / sizeof(float));
    std::vector<double> times, costs;
    for (std::size_t turn = 0; turn < 800; ++turn) {
      const std::size_t pair = turn / 2 % on.size();
      const bool on_first = turn % 2 == 0;
      const double first = nanoseconds_of(work, (on_first ? on : off)[pair], data);
      const double second = nanoseconds_of(work, (on_first ? off : on)[pair], data);
      times.push_back(on_first ? second : first);
      costs.push_back(on_first ? first - second : second - first);
    }
    if (on[0].rank() != 0) continue;
    std::printf("%-24s %8zu %10.1f %+8.1f %+6.1f%%\n", work.name, work.bytes, median(times),
                median(costs), 100 * median(costs) / median(times));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
