// Launchers nest, as torchrun does under srun, and a process inherits the variables of all of them.
// So the innermost one counts.
#include "transport/connect/bootstrap/launchers.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "transport/connect/bootstrap/pmi.hpp"
#include "transport/connect/bootstrap/pmix.hpp"
#include "transport/connect/bootstrap/rendezvous.hpp"

namespace ringlet {
namespace {

constexpr std::string_view kHowToStart =
    "start with mpirun, mpiexec, srun or torchrun, or give each rank "
    "RINGLET_RENDEZVOUS=host:port, RINGLET_RANK and RINGLET_SIZE";

std::optional<int> number_in(std::string_view name, int least = 0) try {
  const auto text = environment(name);
  return text ? std::optional(parse_int(*text, least, kMaxRanks)) : std::nullopt;
} catch (const Error& error) {
  fail(ErrorCode::startup, "{}: {}", name, error.what());
}

std::string text_in(std::string_view name) {
  return std::string(trim(environment(name).value_or("")));
}

/// The first host of a Slurm node list: "rack1n07" for "rack[1-2]n[07,09],spare".
std::string first_slurm_host(std::string list) {
  for (std::size_t open = 0; (open = list.find('[')) < list.find(',');) {
    const std::string first = list.substr(open + 1, list.find_first_of("-,]", open) - open - 1);
    list.replace(open, std::min(list.find(']', open), list.size()) - open + 1, first);
  }
  return list.substr(0, list.find(','));
}

/// A batch script has the job's variables too, but no step's.
std::optional<LaunchVariables> slurm_variables() {
  if (!environment("SLURM_STEP_NUM_TASKS") || !environment("SLURM_PROCID")) return std::nullopt;
  return {{number_in("SLURM_PROCID").value_or(0), number_in("SLURM_STEP_NUM_TASKS", 1),
           first_slurm_host(text_in("SLURM_STEP_NODELIST")),
           text_in("SLURM_JOB_ID") + "." + text_in("SLURM_STEP_ID")}};
}

/// Kubernetes gives the index alone. The rest comes from the job's manifest.
std::optional<LaunchVariables> kubernetes_variables() {
  const auto index = number_in("JOB_COMPLETION_INDEX");
  if (!index) return std::nullopt;
  return {{*index, number_in("WORLD_SIZE", 1), text_in("MASTER_ADDR"), text_in("MASTER_PORT")}};
}

std::optional<LaunchVariables> launch_variables() {
  if (auto found = torch_variables()) return found;
  if (auto found = slurm_variables()) return found;
  return kubernetes_variables();
}

bool has_list(const Settings& settings) {
  return settings.rendezvous.find(',') != std::string::npos;
}

Bootstrap alone() {
  return {0, 1, [](const std::string& mine) { return std::vector{mine}; }};
}

Bootstrap from_settings(const Settings& settings, Switchboard* switchboard) {
  if (settings.rendezvous.empty() || !settings.rank || !settings.size) {
    std::string missing;
    if (settings.rendezvous.empty()) missing += " RINGLET_RENDEZVOUS";
    if (!settings.rank) missing += " RINGLET_RANK";
    if (!settings.size) missing += " RINGLET_SIZE";
    fail(ErrorCode::startup,
         "set all of RINGLET_RENDEZVOUS, RINGLET_RANK and RINGLET_SIZE, or none; missing:{}",
         missing);
  }
  if (*settings.rank >= *settings.size) {
    fail(ErrorCode::startup, "RINGLET_RANK={} must be below RINGLET_SIZE={}; ranks count from 0",
         *settings.rank, *settings.size);
  }
  return bootstrap_from_rendezvous(settings, *settings.rank, *settings.size, switchboard);
}

/// Fails if the environment shows that the job has other ranks, since otherwise each would silently
/// train alone.
void refuse_if_there_are_other_ranks() {
  if (environment("JOB_COMPLETION_INDEX") && !has_launch_server() && number_in("WORLD_SIZE") != 1) {
    fail(ErrorCode::startup,
         "JOB_COMPLETION_INDEX makes this process a rank; also set RINGLET_SIZE to the job's "
         "completions, and RINGLET_RENDEZVOUS to pod 0's host:port. To run alone, set "
         "RINGLET_SIZE=1");
  }
  const bool is_batch_script = environment("SLURM_JOB_ID") && !environment("SLURM_STEP_ID") &&
                               number_in("SLURM_PROCID").value_or(0) == 0;
  bool known_alone = false;
  for (const std::string_view name :
       {"PMI_SIZE", "WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}) {
    const long size = std::strtol(text_in(name).c_str(), nullptr, 10);
    if (size > 1 && !(name == "SLURM_NTASKS" && (is_batch_script || slurm_variables()))) {
      fail(ErrorCode::startup, "{}={} says that there are other ranks, but not where they are; {}",
           name, size, kHowToStart);
    }
    known_alone |= size == 1;
  }
  if (has_launch_server() && !known_alone) {
    fail(ErrorCode::startup, "{} server answers; {}",
         environment("PMIX_NAMESPACE") ? "PMIX_NAMESPACE is set, but no PMIx"
                                       : "PMI_FD or PMI_PORT is set, but no PMI",
         kHowToStart);
  }
}

/// The user's own RINGLET_SIZE and RINGLET_RENDEZVOUS win.
std::optional<Bootstrap> from_variables(const LaunchVariables& found, Settings settings,
                                        Switchboard* switchboard) {
  settings.rank = found.rank;
  if (!settings.size && found.size == 1 && !environment("TORCHELASTIC_RUN_ID"))
    refuse_if_there_are_other_ranks();
  if (!settings.size) settings.size = found.size;
  if (settings.size == 1) return alone();
  if (settings.rendezvous.empty() || has_list(settings)) {
    if (found.host.empty()) return std::nullopt;
    const bool is_ipv6 = found.host.find(':') != std::string::npos && found.host[0] != '[';
    settings.rendezvous = fmt::format("{}:{}", is_ipv6 ? "[" + found.host + "]" : found.host,
                                      settings.port.value_or(found.port(0)));
    if (settings.job.empty()) settings.job = found.job;
  }
  if (!settings.size) return std::nullopt;
  if (found.rank >= *settings.size) {
    fail(ErrorCode::startup, "the launcher made this rank {} of {}; ranks count from 0", found.rank,
         *settings.size);
  }
  return from_settings(settings, switchboard);
}

}  // namespace

// The range 20000 to 27999 is below the kernel's ephemeral ports, and below those that Kubernetes
// and PyTorch use.
int LaunchVariables::port(int use) const {
  std::uint64_t digest = 0;
  for (const unsigned char letter : job) digest = mix(digest, letter);
  return static_cast<int>(20000 + digest % 2000 * 4 + use);
}

std::optional<LaunchVariables> torch_variables() {
  if (!environment("RANK") || !environment("WORLD_SIZE") || !environment("MASTER_ADDR"))
    return std::nullopt;
  return {{number_in("RANK").value_or(0), number_in("WORLD_SIZE", 1), text_in("MASTER_ADDR"),
           text_in("MASTER_PORT")}};
}

bool has_launch_server() {
  if (environment("TORCHELASTIC_RUN_ID") && torch_variables()) return false;
  // Slurm's own PMI server takes one greeting from each rank, which the program's MPI may need.
  const bool is_slurms = environment("PMI_JOBID") && slurm_variables() &&
                         environment("PMI_SIZE") == environment("SLURM_STEP_NUM_TASKS") &&
                         environment("PMI_RANK") == environment("SLURM_PROCID");
  return (environment("PMIX_NAMESPACE") && environment("PMIX_RANK")) ||
         (environment("PMI_FD") && !is_slurms) || environment("PMI_PORT");
}

std::optional<Bootstrap> bootstrap_from_launcher(const Settings& settings, std::string_view prefix,
                                                 Switchboard* switchboard) {
  if (!has_launch_server()) {
    const auto found = settings.rank ? std::nullopt : launch_variables();
    return found ? from_variables(*found, settings, switchboard) : std::nullopt;
  }
  // Hydra starts its daemons through srun, which may leave PMIx's variables behind.
  if (auto bootstrap = bootstrap_from_pmi(settings, prefix)) return bootstrap;
  return environment("PMIX_RANK") ? bootstrap_from_pmix(settings, prefix) : std::nullopt;
}

Bootstrap bootstrap_from_environment(const Settings& settings, Switchboard* switchboard) {
  // A list is for join. A slice that is to join finds its own processes by the launcher.
  if (has_list(settings) && (settings.rank || settings.size)) {
    fail(ErrorCode::startup,
         "RINGLET_RENDEZVOUS lists several addresses, which is for join; init takes one");
  }
  const bool is_by_hand = settings.size || (!settings.rendezvous.empty() && !has_list(settings));
  if (settings.rank || (is_by_hand && has_launch_server()))
    return from_settings(settings, switchboard);
  if (auto bootstrap = bootstrap_from_launcher(settings, "ringlet", switchboard))
    return std::move(*bootstrap);
  refuse_if_there_are_other_ranks();
  if (settings.size || (!settings.rendezvous.empty() && !has_launch_server()))
    return from_settings(settings, switchboard);
  return alone();
}

}  // namespace ringlet
