// Threads that compute and encrypt on a host's spare cores. They never take the data lock.
#pragma once

#include <exception>
#include <mutex>
#include <vector>

#include "collectives/runtime/scheduler.hpp"
#include "transport/links.hpp"

namespace ringlet {

/// The pool must outlast its threads, which end soon after `stop`.
class Workers final : public WorkerPool {
 public:
  explicit Workers(Scheduler& scheduler) : scheduler_(scheduler) {}

  /// These two need the data lock. `hire` starts threads until there are `count`, if it can.
  void hire(std::size_t count);
  std::size_t size() const override { return size_; }

  /// The caller does whatever no worker has begun, so a busy or sleeping pool delays nothing.
  void run(std::size_t count, const Task& task) override;
  void stop();

 private:
  struct TaskSet;

  /// Runs one task of `tasks`, or of any set if that is null. False if none is waiting.
  bool run_one(TaskSet* tasks);
  void work();

  Scheduler& scheduler_;
  std::size_t size_ = 0;
  std::mutex mutex_;
  std::vector<TaskSet*> open_;          // Those with a task that nobody has begun.
  std::atomic<bool> has_work_ = false;  // Written under the mutex. A hint.
  std::atomic<bool> stopped_ = false;   // Written by stop. It publishes nothing.
  Doorbell bell_{};
};

}  // namespace ringlet
