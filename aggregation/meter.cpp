#include "aggregation/meter.hpp"

namespace ringlet {
namespace {

constexpr std::array<std::string_view, 5> kStateNames = {"idle", "collecting", "aggregating",
                                                         "broadcasting", "failed"};

}  // namespace

std::string_view name_of(Synchroniser::State state) {
  return kStateNames.at(static_cast<std::size_t>(state));
}

namespace aggregation {

Meter::Meter(const std::string& name)
    : rounds_("ringlet_sync_rounds_total", "Rounds that succeeded.", {{"name", name}}),
      gradients_("ringlet_sync_gradients_total", "Tensors submitted, or local steps taken.",
                 {{"name", name}}),
      waited_("ringlet_sync_waited_seconds_total", "How long rounds have held training up.",
              {{"name", name}}),
      sent_("ringlet_sync_sent_bytes_total", "Bytes sent for rounds.", {{"name", name}}),
      received_("ringlet_sync_received_bytes_total", "Bytes received for rounds.",
                {{"name", name}}),
      seconds_("ringlet_sync_round_seconds", "From a round's first call until its result is used.",
               {1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100}, {{"name", name}}) {
  states_.reserve(kStateNames.size());
  for (const std::string_view state : kStateNames) {
    states_.emplace_back("ringlet_sync_state", "How many ranks are in this state.",
                         metrics::Labels{{"name", name}, {"state", std::string(state)}});
  }
  ranks_in(state_).add(1);
}

Meter::~Meter() { ranks_in(state_).add(-1); }

const metrics::Gauge& Meter::ranks_in(State state) const {
  return states_[static_cast<std::size_t>(state)];
}

Statistics Meter::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

void Meter::enter(State state) {
  ranks_in(state_.exchange(state)).add(-1);
  ranks_in(state).add(1);
}

void Meter::count_gradient() {
  gradients_.add();
  const std::lock_guard lock(mutex_);
  ++statistics_.gradients;
}

void Meter::count_round(Clock::time_point began) {
  const double seconds = seconds_since(began);
  rounds_.add();
  seconds_.observe(seconds);
  const std::lock_guard lock(mutex_);
  const auto rounds = static_cast<double>(++statistics_.rounds);
  statistics_.mean_seconds += (seconds - statistics_.mean_seconds) / rounds;
}

void Meter::count_wait(double seconds) {
  waited_.add(seconds);
  const std::lock_guard lock(mutex_);
  statistics_.waited_seconds += seconds;
}

void Meter::count_bytes(std::uint64_t sent, std::uint64_t received) {
  sent_.add(static_cast<double>(sent));
  received_.add(static_cast<double>(received));
  const std::lock_guard lock(mutex_);
  statistics_.bytes_sent += sent;
  statistics_.bytes_received += received;
}

}  // namespace aggregation
}  // namespace ringlet
