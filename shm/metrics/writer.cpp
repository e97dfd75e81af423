#include "shm/metrics/writer.hpp"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace ringlet::metrics {
namespace {

// Written once, under the mutex. It publishes the writer.
std::atomic<Writer*> the_writer = nullptr;
std::mutex writer_creation;

[[gnu::destructor]] void leave_at_exit() {
  if (Writer* writer = the_writer) writer->leave();
}

std::string job_for(std::uint64_t id) { return fmt::format("{:016x}", id); }

}  // namespace

Writer& Writer::instance() {
  if (Writer* writer = the_writer) return *writer;
  const std::lock_guard lock(writer_creation);
  if (the_writer == nullptr) the_writer = new Writer;
  return *the_writer;
}

Writer::Writer() {
  const auto name = environment("RINGLET_METRICS_JOB");
  named_ = name && !is_off(*name);
  job_ = named_ ? name->substr(0, StoreLayout::kLongestJob) : job_for(random_id());
  // The child of a fork stays in the job, and takes its own writer slot at its first update.
  pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                 [] {
                   Writer& child = instance();
                   child.unbind_all();
                   child.writer_slot_.reset();
                   child.mutex_.unlock();
                 });
}

Series* Writer::add(Description description) {
  const std::lock_guard lock(mutex_);
  const std::string& name = description.name;
  if (const auto kin = series_.lower_bound({name, {}});
      kin != series_.end() && kin->first.first == name) {
    const Description& known = kin->second.description;
    if (known.kind != description.kind)
      fail(ErrorCode::invalid_argument, "the metric '{}' is already a {}", name,
           name_of(known.kind));
    if (known.bounds != description.bounds)
      fail(ErrorCode::invalid_argument, "the metric '{}' already has other bounds", name);
  }
  const auto [entry, is_new] = series_.try_emplace({name, description.labels});
  Series& series = entry->second;
  if (is_new) {
    series.edges = description.bounds;
    series.edges.resize(std::bit_ceil(series.edges.size() + 1), INFINITY);
    series.description = std::move(description);
  }
  bind(series);
  return &series;
}

std::byte* Writer::find_slot(Series& series) noexcept {
  if (!series.refused) {
    try {
      const std::lock_guard lock(mutex_);
      bind(series);
    } catch (const std::exception&) {  // Out of memory. The update is dropped.
    }
  }
  std::byte* slot = series.slot;
  if (slot == nullptr) count_dropped();
  return slot;
}

void Writer::count_dropped() noexcept {
  if (CounterSlot* dropped = dropped_) dropped->value += 1;
}

void Writer::bind(Series& series) {
  if (series.slot != nullptr || series.refused) return;
  const Description& description = series.description;
  const bool unseen = left_ || (muted_ && description.name.starts_with("ringlet_"));
  std::byte* slot =
      unseen ? reinterpret_cast<std::byte*>(&nowhere_) : writer_slot().slot_for(description);
  if (slot != nullptr) {
    series.inherited = SeriesRecord{description, slot}.values();
    series.slot = slot;
    return;
  }
  series.refused = true;
  // A program that keeps no metrics of its own has no use for a warning.
  const bool ours = description.name.starts_with("ringlet_");
  if (ours || !std::exchange(warned_, true)) {
    log(ours ? LogLevel::debug : LogLevel::warning,
        "no room for the metric '{}' in /dev/shm, where a process may use {} kB; updates are "
        "dropped",
        description.name, StoreLayout::kWriterSlotBytes >> 10);
  }
}

void Writer::unbind_all() {
  dropped_ = nullptr;
  for (auto& [key, series] : series_) {
    series.slot = nullptr;
    series.refused = false;
  }
}

WriterSlot& Writer::writer_slot() {
  if (!writer_slot_) {
    writer_slot_ = std::make_unique<WriterSlot>(job_, named_);
    dropped_ = writer_slot_->dropped();
  }
  return *writer_slot_;
}

std::string Writer::job() {
  const std::lock_guard lock(mutex_);
  return job_;
}

void Writer::name_job(std::string_view name) {
  if (name.empty() || name.size() > StoreLayout::kLongestJob) {
    fail(ErrorCode::invalid_argument, "a job's name has 1 to {} bytes, not {}",
         StoreLayout::kLongestJob, name.size());
  }
  const std::lock_guard lock(mutex_);
  move_to(std::string(name), true);
}

void Writer::join(std::uint64_t id, bool with_library_series) {
  const std::lock_guard lock(mutex_);
  muted_ = !with_library_series;
  if (!named_) move_to(job_for(id), false);
  if (with_library_series && !left_) writer_slot();
}

void Writer::mute() {
  const std::lock_guard lock(mutex_);
  muted_ = true;
}

// The process's gauges move to the new job. So do its counts, unless the old job has a name.
void Writer::move_to(const std::string& job, bool named) {
  const bool was_named = std::exchange(named_, named);
  if (std::exchange(job_, job) == job || !writer_slot_ || left_) return;
  std::vector<std::pair<Series*, std::byte*>> bound;
  for (auto& [key, series] : series_) {
    std::byte* slot = series.slot;
    if (slot != nullptr && slot != reinterpret_cast<std::byte*>(&nowhere_))
      bound.emplace_back(&series, slot);
  }
  unbind_all();
  former_.push_back(std::move(writer_slot_));
  writer_slot();
  for (const auto& [series, old_slot] : bound) {
    const std::vector<double> inherited = series->inherited;
    bind(*series);
    if (was_named && series->description.kind != Kind::gauge) continue;
    std::vector<double> own = SeriesRecord{series->description, old_slot}.values();
    std::ranges::transform(own, inherited, own.begin(), std::minus{});
    if (std::byte* slot = series->slot) SeriesRecord{series->description, slot}.add(own);
  }
  former_.back()->leave();
}

void Writer::publish(RankStatus status) {
  const std::lock_guard lock(mutex_);
  if (!left_) writer_slot().publish(std::move(status));
}

void Writer::leave() noexcept try {
  // A signal handler may have called exit on the very thread that holds the mutex.
  std::unique_lock lock(mutex_, std::defer_lock);
  for (int tries = 0; !lock.try_lock(); usleep(1000)) {
    if (++tries == 1000) return;
  }
  left_ = true;
  if (writer_slot_) writer_slot_->leave();
} catch (const std::exception&) {  // Out of memory. The next start removes the store.
}

}  // namespace ringlet::metrics
