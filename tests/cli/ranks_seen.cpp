// Prints how many ranks answer a collective, after each of two inits has given the same.
#include <ringlet/ringlet.hpp>

#include <cstdio>

int main() try {
  ringlet::Communicator first = ringlet::init();
  ringlet::Communicator second = ringlet::init();
  int ranks = 1;
  second.run(ringlet::allreduce(&ranks, &ranks, 1, ringlet::DataType::i32));
  if (second.rank() == 0) std::printf("%d ranks\n", ranks);
  return first.size() == ranks && first.rank() == second.rank() ? 0 : 2;
} catch (const ringlet::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
