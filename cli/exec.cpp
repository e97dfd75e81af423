// Sets the variables that put an unmodified program on Ringlet, and becomes that program.
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "cli/commands.hpp"
#include "cli/libraries.hpp"
#include "cli/placement.hpp"

namespace ringlet {
namespace {

/// The user's own value wins.
void suggest(const char* name, const auto& value) {
  if (!environment(name)) setenv(name, fmt::to_string(value).c_str(), 1);
}

void preload(const std::string& library) {
  if (library.find_first_of(" :") != library.npos) {
    fail(ErrorCode::startup,
         "LD_PRELOAD cannot name '{}'; install Ringlet in a path with no space or colon", library);
  }
  const auto others = environment("LD_PRELOAD");
  setenv("LD_PRELOAD", (others ? library + ":" + *others : library).c_str(), 1);
}

/// Open MPI 4's shared-memory store tells a rank about itself once, and we have asked already.
void prepare_pmix() {
  if (environment("PMIX_DSTORE_ESH_BASE_PATH") || environment("PMIX_DSTORE_21_BASE_PATH")) {
    suggest("PMIX_MCA_gds", "hash");
  }
}

void prepare_torch(const Placement& placement) {
  suggest("RANK", placement.rank);
  suggest("WORLD_SIZE", placement.size);
  suggest("LOCAL_RANK", placement.local_rank);
  suggest("LOCAL_WORLD_SIZE", placement.local_size);
  suggest("MASTER_ADDR", placement.address);
  suggest("MASTER_PORT", placement.torch_port);
}

void prepare_jax_cluster(const Placement& placement) {
  const bool ipv6 = placement.address.find(':') != std::string::npos;
  const std::string address =
      fmt::format("{}:{}", ipv6 ? "[" + placement.address + "]" : placement.address,
                  environment("JAX_COORDINATOR_PORT").value_or(std::to_string(placement.jax_port)));
  suggest("JAX_COORDINATOR_ADDRESS", address);
  // JAX knows Open MPI by this variable, which version 5 no longer sets.
  if (environment("OMPI_COMM_WORLD_SIZE")) suggest("OMPI_MCA_orte_hnp_uri", "0.0;tcp://" + address);
}

void prepare_frameworks() {
  suggest("JAX_CPU_COLLECTIVES_IMPLEMENTATION", "mpi");
  if (!environment("MPITRAMPOLINE_LIB")) {
    suggest("MPITRAMPOLINE_LIB", library_path("libringlet_jax.so"));
  }
  if (const auto placement = agree_on_placement()) {
    prepare_pmix();
    prepare_torch(*placement);
    prepare_jax_cluster(*placement);
  }
}

}  // namespace

int execute(std::vector<std::string> command, bool preload_mpi) {
  if (preload_mpi) {
    preload(library_path("libringlet_mpi.so"));
  } else {
    prepare_frameworks();
  }

  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  execvp(words[0], words.data());
  const int error = errno;
  fmt::print(stderr, "ringlet: cannot run '{}': {}\n", command[0], errno_text(error));
  return error == ENOENT ? 127 : 126;
}

}  // namespace ringlet
