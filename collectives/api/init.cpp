// The ways to make a first communicator.
#include <ringlet/ringlet.hpp>

#include "base/inputs.hpp"
#include "collectives/runtime/runtime.hpp"
#include "transport/connect/bootstrap/rendezvous.hpp"

namespace ringlet {
namespace {

/// A bad setting is reported through the bootstrap, so that the other ranks do not wait in vain.
template <class MakeBootstrap>
Communicator join(const Options& options, MakeBootstrap make_bootstrap) {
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
    const Bootstrap bootstrap = make_bootstrap(configuration->settings);
    Runtime& runtime = Runtime::instance();
    const auto lock = runtime.lock();
    return Communicator(runtime.join(bootstrap, options.name, std::move(configuration), problem));
  } catch (const Error& error) {
    if (problem.empty() || std::string_view(error.what()).ends_with(problem)) throw;
    throw Error(ErrorCode::startup, problem);  // It may be why the bootstrap failed.
  }
}

}  // namespace

Communicator init_sized(SizedInput options) {
  return join(*Current<Options>(options), bootstrap_from_environment);
}

Communicator init_sized(int rank, int size, const AllGather& all_gather, SizedInput options) {
  return join(*Current<Options>(options),
              [&](const Settings&) { return bootstrap_from(rank, size, all_gather); });
}

Communicator init_sized(int rank, int size, SizedInput store, SizedInput options) {
  const Current<Store> current(store);
  return join(*Current<Options>(options),
              [&](const Settings&) { return bootstrap_from(rank, size, *current); });
}

Communicator init_sized(int rank, int size, std::string_view rendezvous, SizedInput options) {
  if (rank < 0 || rank >= size || size > kMaxRanks) {
    fail(ErrorCode::invalid_argument,
         "init: rank {} of {} is not one of 1 to {} ranks, counted from 0", rank, size, kMaxRanks);
  }
  return join(*Current<Options>(options), [&](Settings settings) {
    settings.rendezvous = rendezvous;
    return bootstrap_from_rendezvous(settings, rank, size);
  });
}

}  // namespace ringlet
