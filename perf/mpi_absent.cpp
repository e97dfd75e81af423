// Stands in for mpi.cpp in a build without MPI.
#include "perf/mpi.hpp"

namespace perf::mpi {

ringlet::Communicator init() {
  throw std::runtime_error(
      "--vs-mpi needs Ringlet to be built from source, with your MPI's headers installed");
}
void finalize() {}
std::string version() { return {}; }
std::optional<Contender> contender(const Case& /*what*/, const Workload& /*workload*/) {
  return {};
}

}  // namespace perf::mpi
