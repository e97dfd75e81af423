// A training loop that outlives a rank, for the launch recipe.
// usage: survivor [RANK SIGNAL]. That rank raises that signal at its second step.
#include <ringlet/ringlet.hpp>

#include <csignal>
#include <cstdio>
#include <thread>

int main(int argc, char** argv) try {
  ringlet::Communicator comm = ringlet::init();
  const int first_rank = comm.rank();
  int total = 0;
  for (int step = 0; step < 4;) {
    if (step == 1 && argc == 3 && first_rank == std::stoi(argv[1])) std::raise(std::stoi(argv[2]));
    // A launcher that is going to kill the survivors gets the time to do so.
    if (step == 3 && argc == 3) std::this_thread::sleep_for(std::chrono::milliseconds(1500));
    bool ok = true;
    try {
      const int one = 1;
      comm.run(ringlet::allreduce(&one, &total, 1, ringlet::DataType::i32));
    } catch (const ringlet::Error&) {
      ok = false;
    }
    if (comm.agree(ok)) {
      ++step;
    } else {
      comm = comm.shrink();
    }
  }
  std::printf("finished with %d ranks\n", total);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
