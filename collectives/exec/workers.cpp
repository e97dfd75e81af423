#include "collectives/exec/workers.hpp"

#include <system_error>

namespace ringlet {

using namespace std::chrono_literals;

/// One caller's tasks. The workers' mutex guards all but `running`.
struct Workers::TaskSet {
  ~TaskSet() {
    {
      const std::lock_guard lock(workers.mutex_);
      std::erase(workers.open_, this);
    }
    wait();
  }
  void wait() const {
    constexpr int kYields = 1000;
    Doorbell never{};
    for (int tries = 0; running > 0; ++tries) {
      tries < kYields ? void(workers.scheduler_.yield())
                      : workers.scheduler_.sleep(never, never.arm(), 200us);
    }
  }

  Workers& workers;
  const Task& task;
  std::size_t count;
  std::size_t begun = 0;
  std::exception_ptr error = {};
  std::atomic<int> running = 0;  // Tasks running on workers. A decrement publishes a task's result.
};

void Workers::hire(std::size_t count) try {
  for (; size_ < count; ++size_) scheduler_.start_thread("ringlet-worker", [this] { work(); });
} catch (const std::system_error&) {  // The caller then does more itself.
}

void Workers::run(std::size_t count, const Task& task) {
  TaskSet tasks{*this, task, count};
  {
    const std::lock_guard lock(mutex_);
    open_.push_back(&tasks);
    has_work_ = true;
  }
  bell_.ring();
  while (run_one(&tasks)) continue;
  tasks.wait();
  if (tasks.error) std::rethrow_exception(tasks.error);
}

bool Workers::run_one(TaskSet* tasks) {
  const bool is_worker = tasks == nullptr;
  std::unique_lock lock(mutex_);
  has_work_ = !open_.empty();
  if (is_worker && has_work_) tasks = open_.front();
  if (tasks == nullptr || tasks->begun == tasks->count) return false;
  const std::size_t index = tasks->begun++;
  if (tasks->begun == tasks->count) std::erase(open_, tasks);
  tasks->running += is_worker ? 1 : 0;
  lock.unlock();
  try {
    tasks->task(index);
  } catch (...) {
    if (!is_worker) throw;
    lock.lock();
    tasks->error = std::current_exception();
  }
  if (is_worker) --tasks->running;
  return true;
}

// A worker stays awake briefly after a task, since a call's next step comes sooner than a sleeping
// thread wakes.
void Workers::work() {
  constexpr auto kStayAwake = 200us;
  for (auto last_task = scheduler_.now(); !stopped_;) {
    if (has_work_) {
      run_one(nullptr);
      last_task = scheduler_.now();
    } else if (scheduler_.now() - last_task < kStayAwake) {
      scheduler_.yield();
    } else if (const std::uint32_t ticket = bell_.arm(); !has_work_ && !stopped_) {
      scheduler_.sleep(bell_, ticket, 1h);
    }
  }
}

void Workers::stop() {
  stopped_ = true;
  bell_.ring();
}

}  // namespace ringlet
