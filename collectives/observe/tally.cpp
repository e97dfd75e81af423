#include "collectives/observe/tally.hpp"

namespace ringlet::observe {

void Tally::publish() {
  auto* next = counters_.data();
  const auto move = [&](auto& amount, const char* name, const char* help, std::string_view over) {
    std::optional<metrics::Counter>& counter = *next++;
    if (amount == 0) return;
    if (!counter) {
      counter.emplace(name, help,
                      metrics::Labels{{"collective", std::string(name_of(collective))},
                                      {"algorithm", std::string(algorithm)},
                                      {"transport", std::string(over)}});
    }
    counter->add(static_cast<double>(std::exchange(amount, 0)));
  };
  move(calls, "ringlet_calls_total", "Calls, counted by each rank that makes them.", transport);
  move(seconds, "ringlet_call_seconds_total", "Time in calls, waiting included.", transport);
  move(logical.sent, "ringlet_logical_sent_bytes_total", "The calls' inputs.", transport);
  move(logical.received, "ringlet_logical_received_bytes_total", "The calls' outputs.", transport);
  for (std::size_t link = 0; link < wire.size(); ++link) {
    move(wire[link].sent, "ringlet_wire_sent_bytes_total", "Payload sent to other ranks.",
         kLinkNames[link]);
    move(wire[link].received, "ringlet_wire_received_bytes_total", "Payload from other ranks.",
         kLinkNames[link]);
  }
}

}  // namespace ringlet::observe
