// Averages an array over all ranks: mpirun -n 4 ./allreduce
#include <ringlet/ringlet.hpp>

#include <cstdio>
#include <vector>

int main() {
  ringlet::Communicator world = ringlet::init();
  std::vector<float> x(1000, static_cast<float>(world.rank()));
  world.run(ringlet::allreduce(x.data(), x.data(), x.size(), ringlet::DataType::f32,
                               ringlet::Op::average));
  std::printf("rank %d of %d: the average is %g\n", world.rank(), world.size(), x[0]);
}
