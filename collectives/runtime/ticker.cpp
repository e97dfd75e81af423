#include "collectives/runtime/ticker.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <csignal>

#include "base/error.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Duration kTick = 20ms;
constexpr Clock::duration kLongestTick = 250ms;

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
  struct Mask {
    sigset_t before{};
    ~Mask() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } mask;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &mask.before);
  std::thread thread(std::move(body));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

Ticker::Ticker(std::function<void(Duration)> on_tick, std::function<void()> on_event)
    : on_tick_(std::move(on_tick)),
      on_event_(std::move(on_event)),
      events_(epoll_create1(EPOLL_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  if (!events_ || !stop_)
    fail(ErrorCode::system, "no descriptor for the control thread: {}", errno_text());
  watch(stop_.get());
  thread_ = start_thread("ringlet-control", [this] { run(); });
}

Ticker::~Ticker() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Ticker::watch(int fd) {
  epoll_event event{EPOLLIN | EPOLLONESHOT, {.fd = fd}};
  if (epoll_ctl(events_.get(), EPOLL_CTL_MOD, fd, &event) != 0) {
    epoll_ctl(events_.get(), EPOLL_CTL_ADD, fd, &event);
  }
}

void Ticker::run() {
  Clock::duration now{};
  int spent = -1;  // A watch that has fired. Left in place, it would slow every packet's arrival.
  for (Clock::time_point last = Clock::now();;) {
    const auto left = std::chrono::ceil<Duration>(last + kTick - Clock::now());
    if (left <= 0ms) {
      const Clock::time_point before = std::exchange(last, Clock::now());
      now += std::min(last - before, kLongestTick);
      on_tick_(std::chrono::floor<Duration>(now));
      // A sleeper may have renewed it, so it is woken to do so again.
      if (spent >= 0) {
        epoll_ctl(events_.get(), EPOLL_CTL_DEL, std::exchange(spent, -1), nullptr);
        on_event_();
      }
    } else if (epoll_event event{};
               epoll_wait(events_.get(), &event, 1, static_cast<int>(left.count())) == 1) {
      if (event.data.fd == stop_.get()) return;
      spent = event.data.fd;
      on_event_();
    }
  }
}

}  // namespace ringlet
