#include "collectives/runtime/scheduler.hpp"

#include <sys/resource.h>

#include <thread>
#include <utility>

#include "base/signals.hpp"

namespace ringlet {
namespace {

class SystemScheduler final : public Scheduler {
 public:
  Time now() override { return std::chrono::steady_clock::now().time_since_epoch(); }

  // Counts involuntary context switches to find out whether the CPU is shared. Containers and test
  // hosts hide who shares a CPU. A yield's duration does not tell either: on some CPUs an idle
  // yield takes as long as a switch on others.
  bool yield() override {
    thread_local int yields = 0;
    thread_local long switches = 0;
    thread_local bool is_shared = false;
    sched_yield();
    if (++yields < (is_shared ? 128 : 16)) return is_shared;
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    const long recent = usage.ru_nivcsw - std::exchange(switches, usage.ru_nivcsw);
    return is_shared = recent * 8 > std::exchange(yields, 0);
  }

  void sleep(Doorbell& bell, std::uint32_t ticket, Time time) override { bell.sleep(ticket, time); }

  void start_thread(const char* name, std::function<void()> body) override {
    const SignalsBlocked blocked;
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    thread.detach();
  }

  std::uintptr_t thread_id() override { return pthread_self(); }
};

}  // namespace

Scheduler& system_scheduler() {
  static auto* const scheduler = new SystemScheduler;
  return *scheduler;
}

}  // namespace ringlet
