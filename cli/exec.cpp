// Sets the variables that make an unmodified program use Ringlet, and execs that program.
#include "cli/exec.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "cli/commands.hpp"
#include "cli/libraries.hpp"
#include "cli/placement.hpp"
#include "transport/connect/bootstrap/pmi.hpp"
#include "transport/connect/bootstrap/rendezvous.hpp"

namespace ringlet {
namespace {

/// Sets a variable, unless the user has set it.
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

/// Open MPI 4's shared-memory store gives a rank its own data only once, and this process has
/// already asked. The program must therefore use the hash store.
void prepare_pmix() {
  if (environment("PMIX_DSTORE_ESH_BASE_PATH") || environment("PMIX_DSTORE_21_BASE_PATH")) {
    suggest("PMIX_MCA_gds", "hash");
  }
}

void prepare_torch(const Placement& placement) {
  suggest("RANK", placement.rank);
  suggest("WORLD_SIZE", placement.size);
  if (!placement.local_size) return;  // The launcher has set what PyTorch needs.
  suggest("LOCAL_RANK", placement.local_rank);
  suggest("LOCAL_WORLD_SIZE", *placement.local_size);
  suggest("MASTER_ADDR", placement.address);
  suggest("MASTER_PORT", placement.torch_port);
}

std::string address_at(const Placement& placement, const auto& port) {
  const bool ipv6 = placement.address.find(':') != std::string::npos;
  return fmt::format("{}:{}", ipv6 ? "[" + placement.address + "]" : placement.address, port);
}

void prepare_jax_cluster(const Placement& placement) {
  const std::string address = address_at(
      placement, environment("JAX_COORDINATOR_PORT").value_or(std::to_string(placement.jax_port)));
  suggest("JAX_COORDINATOR_ADDRESS", address);
  // JAX knows Slurm by itself. Any other launcher has to look like Open MPI 4.
  if (!environment("OMPI_COMM_WORLD_SIZE") && !environment("TORCHELASTIC_RUN_ID") &&
      environment("SLURM_STEP_NUM_TASKS") == std::to_string(placement.size)) {
    return;
  }
  suggest("OMPI_MCA_orte_hnp_uri", "0.0;tcp://" + address);
  suggest("OMPI_COMM_WORLD_SIZE", placement.size);
  suggest("OMPI_COMM_WORLD_RANK", placement.rank);
  suggest("OMPI_COMM_WORLD_LOCAL_RANK", placement.local_rank);
}

std::optional<Placement> prepare_frameworks() {
  suggest("JAX_CPU_COLLECTIVES_IMPLEMENTATION", "mpi");
  if (!environment("MPITRAMPOLINE_LIB")) {
    suggest("MPITRAMPOLINE_LIB", library_path("libringlet_jax.so"));
  }
  auto placement = agree_on_placement();
  if (placement) {
    prepare_pmix();
    prepare_torch(*placement);
    prepare_jax_cluster(*placement);
  }
  return placement;
}

int become(std::vector<std::string>& command) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  execvp(words[0], words.data());
  const int error = errno;
  fmt::print(stderr, "ringlet: cannot run '{}': {}\n", command[0], errno_text(error));
  return error == ENOENT ? 127 : 126;
}

/// The supervisors meet twice, and free the port afterwards. The first meeting has deadlines. The
/// second has none, because its connections must last as long as the job, even if ranks are
/// stopped.
Bootstrap meet_supervisors(const Placement& placement) {
  Settings settings = Settings::read();
  settings.rendezvous = address_at(placement, placement.supervisors_port);
  bootstrap_from_rendezvous(settings, placement.rank, placement.size);
  settings.timeout = settings.peer_timeout = {};
  return bootstrap_from_rendezvous(settings, placement.rank, placement.size);
}

/// Returns what waitpid gives.
int run_as_child(std::vector<std::string>& command) {
  // The launcher signals the whole process group, so these need not be forwarded to the child.
  sigset_t passed;
  sigemptyset(&passed);
  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&passed, number);
  sigset_t before;
  sigprocmask(SIG_BLOCK, &passed, &before);
  const pid_t child = fork();
  if (child < 0) fail(ErrorCode::system, "cannot start '{}': {}", command[0], errno_text());
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    _exit(become(command));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR)
      fail(ErrorCode::system, "cannot wait for '{}': {}", command[0], errno_text());
  }
  return status;
}

int status_of(int end) { return WIFSIGNALED(end) ? 128 + WTERMSIG(end) : WEXITSTATUS(end); }

}  // namespace

int execute(std::vector<std::string> command, bool preload_mpi) {
  if (preload_mpi) {
    preload(library_path("libringlet_mpi.so"));
  } else {
    prepare_frameworks();
  }
  return owes_pmi_goodbye() ? status_of(run_as_child(command)) : become(command);
}

int supervise(std::vector<std::string> command) {
  const auto placement = prepare_frameworks();
  if (!placement) return become(command);
  const Bootstrap supervisors = meet_supervisors(*placement);
  const int end = run_as_child(command);
  const int status = status_of(end);
  if (status != 0) {
    fmt::print(stderr, "ringlet: rank {} {}\n", placement->rank,
               WIFSIGNALED(end)
                   ? fmt::format("died of signal {} ({})", WTERMSIG(end), strsignal(WTERMSIG(end)))
                   : fmt::format("exited with status {}", status));
  }
  supervisors.exchange({});
  return status;
}

}  // namespace ringlet
