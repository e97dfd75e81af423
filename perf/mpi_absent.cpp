// Stands in for mpi.cpp where the build finds no MPI.
#include "perf/mpi.hpp"

namespace perf::mpi {

ringlet::Communicator init() {
  throw std::runtime_error("--vs-mpi needs a build with MPI; install libopenmpi-dev and rebuild");
}
void finalize() {}
std::string version() { return {}; }
std::optional<Contender> contender(const Case& /*what*/, const Workload& /*workload*/) {
  return {};
}

}  // namespace perf::mpi
