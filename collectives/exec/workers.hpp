// Threads that compute on a host's spare cores. They take no part in the data lock.
#pragma once

#include <exception>
#include <mutex>
#include <vector>

#include "collectives/runtime/scheduler.hpp"

namespace ringlet {

/// It must outlast its threads, which end soon after `stop`.
class Workers {
 public:
  using Task = std::function<void(std::size_t index)>;

  explicit Workers(Scheduler& scheduler) : scheduler_(scheduler) {}

  /// These need the data lock. `hire` starts threads until there are so many, if it can.
  void hire(std::size_t count);
  std::size_t size() const { return size_; }

  /// Runs the task for each index below `count`. The caller does whatever no worker has begun, so a
  /// busy or sleeping pool delays nothing. It returns, or throws, once no task is running.
  void run(std::size_t count, const Task& task);
  void stop();

 private:
  struct TaskSet;

  /// Runs one task of this set, or with null of any. False if none is waiting.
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
