#include "transport/connect/bootstrap/bootstrap.hpp"

#include "base/wire.hpp"
#include "transport/connect/bootstrap/pmix.hpp"
#include "transport/connect/bootstrap/rendezvous.hpp"
#include "transport/links/stream/shared_key.hpp"

namespace ringlet {
namespace {

constexpr std::string_view kHowToStart =
    "start with Open MPI's mpirun or with srun --mpi=pmix, or give each rank "
    "RINGLET_RENDEZVOUS=host:port, RINGLET_RANK and RINGLET_SIZE";

Bootstrap alone() {
  return {0, 1, [](const std::string& mine) { return std::vector{mine}; }};
}

Bootstrap from_variables(const Settings& settings, Switchboard* switchboard) {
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

}  // namespace

void read_key(Settings& settings) try {
  if (!settings.key_file.empty() && !settings.key)
    settings.key = std::make_shared<const SharedKey>(settings.key_file);
} catch (const Error& error) {
  fail(ErrorCode::startup, "RINGLET_KEY_FILE: {}", error.what());
}

Bootstrap bootstrap_from_environment(const Settings& settings, Switchboard* switchboard) {
  // A list is for join. A slice that is to join finds its own processes by the launcher.
  const bool is_list = settings.rendezvous.find(',') != std::string::npos;
  if (is_list && (settings.rank || settings.size)) {
    fail(ErrorCode::startup,
         "RINGLET_RENDEZVOUS lists several addresses, which is for join; init takes one");
  }
  if ((!settings.rendezvous.empty() && !(is_list && environment("PMIX_RANK"))) || settings.rank ||
      settings.size) {
    return from_variables(settings, switchboard);
  }
  const bool under_pmix = environment("PMIX_NAMESPACE") && environment("PMIX_RANK");
  if (under_pmix) {
    if (auto bootstrap = bootstrap_from_pmix(settings)) return std::move(*bootstrap);
  }
  bool known_alone = false;
  for (const char* name : {"PMI_SIZE", "WORLD_SIZE", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE"}) {
    const std::string text = environment(name).value_or("");
    const long size = std::strtol(text.c_str(), nullptr, 10);
    if (size > 1) {
      fail(ErrorCode::startup,
           "{}={} says that there are other ranks, but no PMIx server answers; {}", name, text,
           kHowToStart);
    }
    known_alone |= size == 1;
  }
  if (under_pmix && !known_alone) {
    fail(ErrorCode::startup, "PMIX_NAMESPACE is set, but no PMIx server answers; {}", kHowToStart);
  }
  return alone();
}

void check_exchange_length(int rank, std::size_t bytes) {
  if (bytes <= kMaxExchangeBytes) return;
  fail(ErrorCode::startup,
       "rank {} offers {} bytes at start-up, and the limit is {}; check that all ranks run one "
       "version of Ringlet and call init together",
       rank, bytes, kMaxExchangeBytes);
}

std::vector<std::string> unpack_gathered(std::string_view bytes, int size) {
  std::vector<std::string> all;
  try {
    // The count comes first, and a wrong one must not size an allocation.
    if (unpack<std::uint32_t>(bytes) == static_cast<std::uint32_t>(size)) {
      all = unpack<std::vector<std::string>>(bytes);
    }
  } catch (const Error&) {  // Cut short, which is reported below.
  }
  if (std::ssize(all) != size) {
    fail(ErrorCode::startup,
         "rank 0's start-up data is not a list of {} ranks; check that all ranks pass one size, "
         "and that a store keeps binary values whole and has no keys from an earlier init",
         size);
  }
  for (int rank = 0; rank < size; ++rank) check_exchange_length(rank, all[rank].size());
  return all;
}

}  // namespace ringlet
