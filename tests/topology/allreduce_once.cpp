// allreduce_once MEGABYTES ALGORITHM: one checked call, for a script to count its bytes.
#include <ringlet/ringlet.hpp>

#include <algorithm>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  ringlet::Communicator world = ringlet::init();
  std::vector<int> x(std::stoul(argv[1]) * 1'000'000 / sizeof(int), world.rank());
  ringlet::Call call = ringlet::allreduce(x.data(), x.data(), x.size(), ringlet::DataType::i32);
  call.algorithm = argv[2];
  world.run(call);
  return std::ranges::count(x, world.size() * (world.size() - 1) / 2) == std::ssize(x) ? 0 : 1;
}
