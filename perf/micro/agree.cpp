// Times agree beside the smallest allreduce. Run it as every rank of a job.
#include <ringlet/ringlet.hpp>

#include <cstdio>

int main() try {
  using Clock = std::chrono::steady_clock;
  constexpr int kRounds = 30;
  constexpr int kCalls = 500;
  ringlet::Communicator world = ringlet::init();
  float x = 0;
  struct Contender {
    const char* name;
    std::function<void()> call;
    Clock::duration best = Clock::duration::max();
  } contenders[] = {
      {"allreduce of 4 bytes", [&] { world.run(allreduce(&x, &x, 1, ringlet::DataType::f32)); }},
      {"agree(true)", [&] { world.agree(true); }},
      {"agree(false)", [&] { world.agree(false); }},
  };
  for (int round = 0; round < kRounds; ++round) {
    for (Contender& contender : contenders) {
      const Clock::time_point start = Clock::now();
      for (int call = 0; call < kCalls; ++call) contender.call();
      contender.best = std::min(contender.best, Clock::now() - start);
    }
  }
  if (world.rank() != 0) return 0;
  for (const Contender& contender : contenders) {
    std::printf("%-22s %8.2f us\n", contender.name,
                std::chrono::duration<double, std::micro>(contender.best).count() / kCalls);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
