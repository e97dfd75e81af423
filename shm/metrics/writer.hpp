// The process's series, and the writer slot that they are written in. Any thread may call.
#pragma once

#include <mutex>

#include "shm/metrics/writer_slot.hpp"

namespace ringlet::metrics {

/// What a handle points to. It is never freed.
struct Series {
  /// Written under the writer's mutex. Null until the next update finds it a slot, or if refused.
  std::atomic<std::byte*> slot = nullptr;
  std::atomic<bool> refused = false;  ///< Written likewise: its writer slot is full.
  /// A histogram's bounds, with infinity up to a power of two, for a search without branches.
  std::vector<double> edges;
  Description description;
  std::vector<double> inherited;  ///< The slot's values when this process came.
};

class Writer {
 public:
  /// Never destroyed. It leaves its writer slot after the exit handlers have run.
  static Writer& instance();

  Series* add(Description description);
  /// For an update that found no slot. Null if there is none to be had, which is counted.
  std::byte* find_slot(Series& series) noexcept;
  void count_dropped() noexcept;

  std::string job();
  void name_job(std::string_view name);
  /// For the first communicator: its id is the job, unless that has a name.
  void join(std::uint64_t id, bool with_library_series);
  /// Keeps the library's own series out of the store.
  void mute();
  void publish(RankStatus status);
  void leave() noexcept;

 private:
  Writer();
  void move_to(const std::string& job, bool named);
  void bind(Series& series);
  void unbind_all();
  WriterSlot& writer_slot();

  std::mutex mutex_;
  std::string job_;
  bool named_ = false;
  bool muted_ = false;  // For the library's own series.
  bool left_ = false;
  bool warned_ = false;
  std::unique_ptr<WriterSlot> writer_slot_;  // Taken on first use.
  // Another thread may still be in mid-update there.
  std::vector<std::unique_ptr<WriterSlot>> former_;
  std::atomic<CounterSlot*> dropped_ = nullptr;  // Written under the mutex. It lies in the store.
  // By name and labels.
  std::map<std::pair<std::string, std::vector<std::string>>, Series> series_;
  HistogramSlot nowhere_{};
};

}  // namespace ringlet::metrics
