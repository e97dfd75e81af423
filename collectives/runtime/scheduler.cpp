#include "collectives/runtime/scheduler.hpp"

#include <sys/resource.h>

#include <csignal>
#include <thread>
#include <utility>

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

  // The new thread has all signals blocked, so that they reach the program's own threads.
  void start_thread(const char* name, std::function<void()> body) override {
    struct Mask {
      sigset_t before{};
      ~Mask() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    } mask;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask.before);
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
