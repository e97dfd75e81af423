// The ways to make a first communicator.
#include "collectives/api/init.hpp"

#include "base/inputs.hpp"
#include "collectives/api/process.hpp"
#include "transport/connect/bootstrap/rendezvous.hpp"

namespace ringlet {
namespace {

Process& start_process(const Bootstrap& bootstrap) try {
  return Process::instance();
} catch (const std::exception& error) {
  refuse_to_start(bootstrap, error.what());
}

}  // namespace

Communicator init_with(const Options& options,
                       const std::function<Bootstrap(Settings& settings)>& make_bootstrap) {
  std::string problem;
  auto configuration = std::make_shared<Configuration>();
  configuration->settings = Settings::read(options, &problem);
  configuration->while_waiting = options.while_waiting;
  try {
    configuration->overrides = parse_overrides(configuration->settings.algorithm);
  } catch (const Error& error) {
    problem = fmt::format("RINGLET_ALGORITHM: {}", error.what());
  }
  try {
    read_key(configuration->settings);
  } catch (const Error& error) {
    problem = error.what();
  }
  try {
    const Bootstrap bootstrap = make_bootstrap(configuration->settings);
    auto& [links, runtime] = start_process(bootstrap);
    const std::lock_guard lock(data_mutex);
    if (runtime.stopped()) fail(ErrorCode::startup, "the process is exiting");
    runtime.take_news();
    Roster roster = shake_hands(
        links, runtime.transport(), data_mutex, std::bind_front(&Runtime::introduce, &runtime),
        bootstrap, configuration->settings, std::bind_front(&Runtime::expelled, &runtime), problem);
    links.switchboard.listen_for_doctors(configuration->settings.key);
    return Communicator(
        runtime.add_first({std::move(roster), options.name, std::move(configuration)}));
  } catch (const Error& error) {
    if (problem.empty() || std::string_view(error.what()).ends_with(problem)) throw;
    throw Error(ErrorCode::startup, problem);  // The bad setting may be why the bootstrap failed.
  }
}

Communicator init_sized(SizedInput options) {
  return init_with(*Current<Options>(options), [](const Settings& settings) {
    return bootstrap_from_environment(settings, Process::switchboard());
  });
}

Communicator init_sized(int rank, int size, const AllGather& all_gather, SizedInput options) {
  return init_with(*Current<Options>(options),
                   [&](const Settings&) { return bootstrap_from(rank, size, all_gather); });
}

Communicator init_sized(int rank, int size, SizedInput store, SizedInput options) {
  const Current<Store> current(store);
  return init_with(*Current<Options>(options),
                   [&](const Settings&) { return bootstrap_from(rank, size, *current); });
}

Communicator init_sized(int rank, int size, std::string_view rendezvous, SizedInput options) {
  if (rank < 0 || rank >= size || size > kMaxRanks) {
    fail(ErrorCode::invalid_argument,
         "init: rank {} of {} is not one of 1 to {} ranks, counted from 0", rank, size, kMaxRanks);
  }
  return init_with(*Current<Options>(options), [&](Settings settings) {
    settings.rendezvous = rendezvous;
    return bootstrap_from_rendezvous(std::move(settings), rank, size, Process::switchboard());
  });
}

}  // namespace ringlet
