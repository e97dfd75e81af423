// The public handles. An update is a load of the slot's address, and atomics on the slot.
#include <ringlet/metrics.hpp>

#include <cmath>

#include "base/error.hpp"
#include "shm/metrics/reader.hpp"
#include "shm/metrics/writer.hpp"

namespace ringlet::metrics {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

Series* registered(Kind kind, std::string_view name, std::string_view help, const Labels& labels,
                   const std::vector<double>& bounds = {}) {
  return Writer::instance().add(Description::checked(kind, name, help, labels, bounds));
}

template <class Slot>
Slot* slot_of(Series* series) {
  std::byte* slot = series->slot.load(std::memory_order_acquire);
  if (slot == nullptr) [[unlikely]] {
    slot = Writer::instance().find_slot(*series);
  }
  return reinterpret_cast<Slot*>(slot);
}

}  // namespace

Counter::Counter(std::string_view name, std::string_view help, const Labels& labels)
    : series_(registered(Kind::counter, name, help, labels)) {}

void Counter::add(double amount) const {
  constexpr double kSmall = 1 << 16;  // No run of such amounts comes near 2^64.
  if (amount >= 0 && amount <= kSmall && amount == static_cast<int>(amount)) {
    if (auto* slot = slot_of<CounterSlot>(series_))
      slot->whole.fetch_add(static_cast<int>(amount), kRelaxed);
    return;
  }
  if (amount < 0 || !std::isfinite(amount)) {
    fail(ErrorCode::invalid_argument, "the counter '{}' cannot rise by {}; a gauge can",
         series_->description.name, amount);
  }
  if (auto* slot = slot_of<CounterSlot>(series_)) slot->value.fetch_add(amount, kRelaxed);
}

Gauge::Gauge(std::string_view name, std::string_view help, const Labels& labels)
    : series_(registered(Kind::gauge, name, help, labels)) {}

void Gauge::set(double value) const noexcept {
  if (auto* slot = slot_of<GaugeSlot>(series_)) slot->value.store(value, kRelaxed);
}

void Gauge::add(double amount) const noexcept {
  if (auto* slot = slot_of<GaugeSlot>(series_)) slot->value.fetch_add(amount, kRelaxed);
}

Histogram::Histogram(std::string_view name, std::string_view help,
                     const std::vector<double>& bounds, const Labels& labels)
    : series_(registered(Kind::histogram, name, help, labels, bounds)) {}

void Histogram::observe(double value) const noexcept {
  auto* slot = slot_of<HistogramSlot>(series_);
  if (slot == nullptr) return;
  if (std::isnan(value)) return Writer::instance().count_dropped();
  const std::vector<double>& edges = series_->edges;
  std::size_t bucket = 0;
  for (std::size_t step = edges.size() / 2; step > 0; step /= 2)
    bucket += step * static_cast<std::size_t>(edges[bucket + step - 1] < value);
  slot->buckets[bucket].fetch_add(1, kRelaxed);
  slot->sum.fetch_add(value, kRelaxed);
}

void set_job(std::string_view name) { Writer::instance().name_job(name); }
std::string job() { return Writer::instance().job(); }
std::string text() { return prometheus_text(read_host()); }

}  // namespace ringlet::metrics
