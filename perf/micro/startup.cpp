// Times init, and counts a rank's connections after init and after some calls. Run it as every rank
// of a job on test hosts, which share one clock.
#include <netinet/in.h>
#include <ringlet/ringlet.hpp>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <thread>

namespace {

double milliseconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
}

bool leads_to_another_host(int descriptor) {
  sockaddr_in here{}, there{};
  socklen_t length = sizeof here;
  return getsockname(descriptor, reinterpret_cast<sockaddr*>(&here), &length) == 0 &&
         here.sin_family == AF_INET &&
         getpeername(descriptor, reinterpret_cast<sockaddr*>(&there), &length) == 0 &&
         here.sin_addr.s_addr != there.sin_addr.s_addr;
}

double count_connections() {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    count += leads_to_another_host(std::stoi(entry.path().filename())) ? 1 : 0;
  return count;
}

}  // namespace

int main() try {
  using namespace ringlet;
  const double began = milliseconds_on(CLOCK_MONOTONIC);
  const double cpu_before = milliseconds_on(CLOCK_PROCESS_CPUTIME_ID);
  Communicator world = init();
  double cpu = milliseconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
  std::vector<double> most = {began, milliseconds_on(CLOCK_MONOTONIC)};

  // A ring all-gather serves as the barrier, since it opens no new connection. The second one keeps
  // the next call from opening any before all ranks have counted.
  const auto take_stock = [&] {
    std::vector<char> tokens(world.size());
    Call round = all_gather(&tokens[world.rank()], tokens.data(), 1, DataType::byte);
    round.algorithm = "ring";
    world.run(round);
    most.push_back(count_connections());
    world.run(round);
  };
  take_stock();

  constexpr std::size_t kLarge = 1 << 20;
  std::vector<float> x(kLarge), y(kLarge);
  const std::size_t block = kLarge / world.size();
  const Call calls[] = {allreduce(x.data(), y.data(), 1, DataType::f32),
                        allreduce(x.data(), y.data(), kLarge, DataType::f32),
                        all_to_all(x.data(), y.data(), block, DataType::f32)};
  for (const Call& call : calls) {
    std::ranges::fill(x, 1);
    world.run(call);
    const auto wanted =
        static_cast<float>(call.collective == Collective::allreduce ? world.size() : 1);
    if (y[0] != wanted || y[call.count - 1] != wanted) throw std::runtime_error("a wrong result");
    take_stock();
  }

  world.run(allreduce(most.data(), most.data(), most.size(), DataType::f64, Op::max));
  world.run(allreduce(&cpu, &cpu, 1, DataType::f64, Op::average));
  if (world.rank() != 0) return 0;
  std::printf("init_ms %.0f\ncpu_ms %.1f\ninit %.0f\n", most[1] - most[0], cpu, most[2]);
  for (std::size_t i = 0; i < std::size(calls); ++i) {
    std::printf("%s %.0f %s\n", std::array{"small", "large", "all_to_all"}[i], most[3 + i],
                std::string(world.algorithm_for(calls[i])).c_str());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
