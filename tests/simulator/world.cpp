#include "tests/simulator/world.hpp"

#include <cxxabi.h>
#include <sanitizer/common_interface_defs.h>

#include <cstring>
#include <utility>

#include "base/hash.hpp"

namespace ringlet::sim {
namespace {

constexpr std::size_t kStackBytes = std::size_t{256} << 10;

struct Stack {
  const void* bottom = nullptr;
  std::size_t bytes = 0;
};

ucontext_t event_loop;
Stack loop_stack;
Threads* current_process = nullptr;

// AddressSanitizer has to be told of each change of stack.
void begin_switch([[maybe_unused]] void** saved, [[maybe_unused]] Stack to) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(saved, to.bottom, to.bytes);
#endif
}

Stack end_switch([[maybe_unused]] void* saved) {
  Stack from;
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(saved, &from.bottom, &from.bytes);
#endif
  return from;
}

/// What the C++ library keeps for each thread about exceptions that are thrown or caught.
struct Exceptions {
  void swap_with_thread() {
    Exceptions& thread = *reinterpret_cast<Exceptions*>(abi::__cxa_get_globals());
    std::swap(caught, thread.caught);
    std::swap(uncaught, thread.uncaught);
  }
  void* caught = nullptr;
  unsigned uncaught = 0;
};

}  // namespace

void World::after(Time delay, std::function<void()> action) {
  events_.push({now_ + delay, ++events_so_far_, std::move(action)});
}

bool World::run_until(const std::function<bool()>& done, Time limit) {
  for (const Time end = now_ + limit; !done();) {
    if (events_.empty() || events_.top().time > end) return false;
    now_ = events_.top().time;
    trace_ = mix(trace_, now_.count());
    const std::function<void()> action = std::move(events_.top().action);
    events_.pop();
    action();
  }
  return true;
}

struct Threads::Fiber {
  std::function<void()> body;
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  ucontext_t context{};
  Exceptions exceptions;
  Doorbell* bell = nullptr;
  std::uint32_t ticket = 0;
  std::uint64_t turn = 0;  // Numbers the wake-ups, so that a replaced one is ignored.
  bool is_due = false;     // It was woken while its process was paused.
  bool has_ended = false;
};

Threads::Threads(World& world)
    : world_(world), lateness_(world.one_in(8) ? 5ms : 100us), shares_cpu_(!world.one_in(16)) {}

Threads::~Threads() = default;

Threads& Threads::current() { return *current_process; }

std::uintptr_t Threads::thread_id() { return reinterpret_cast<std::uintptr_t>(running_.get()); }

void Threads::start_thread(const char* /*name*/, std::function<void()> body) {
  const auto& fiber = fibers_.emplace_back(std::make_shared<Fiber>());
  fiber->body = std::move(body);
  getcontext(&fiber->context);
  fiber->context.uc_stack = {.ss_sp = fiber->stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&fiber->context, enter, 0);
  wake(fiber, {});
}

void Threads::enter() {
  loop_stack = end_switch(nullptr);
  Fiber& fiber = *current().running_;
  std::exchange(fiber.body, nullptr)();
  fiber.has_ended = true;
  begin_switch(nullptr, loop_stack);
  setcontext(&event_loop);
}

bool Threads::yield() {
  sleep_for(500us);
  return shares_cpu_;
}

void Threads::sleep_for(Time time) {
  Fiber& fiber = *running_;
  wake(running_, time);
  void* saved = nullptr;
  begin_switch(&saved, loop_stack);
  swapcontext(&fiber.context, &event_loop);
  end_switch(saved);
}

void Threads::sleep(Doorbell& bell, std::uint32_t ticket, Time time) {
  running_->bell = &bell;
  running_->ticket = ticket;
  sleep_for(time);
}

void Threads::wake(const std::shared_ptr<Fiber>& fiber, Time delay) {
  world_.after(delay + world_.up_to(lateness_),
               [this, sleeper = std::weak_ptr(fiber), turn = ++fiber->turn] {
                 if (const auto due = sleeper.lock(); due && due->turn == turn) run(due);
               });
}

void Threads::run(const std::shared_ptr<Fiber>& fiber) {
  fiber->is_due = pauses_ > 0;
  if (fiber->is_due) return;
  fiber->bell = nullptr;
  running_ = fiber;
  current_process = this;
  void* saved = nullptr;
  fiber->exceptions.swap_with_thread();
  begin_switch(&saved, {fiber->stack.get(), kStackBytes});
  swapcontext(&event_loop, &fiber->context);
  end_switch(saved);
  fiber->exceptions.swap_with_thread();
  running_ = nullptr;
  if (fiber->has_ended) fibers_.remove(fiber);
  wake_the_rung();
}

void Threads::ring(Doorbell& bell) {
  bell.ring();
  wake_the_rung();
}

void Threads::wake_the_rung() {
  for (const auto& fiber : fibers_) {
    if (fiber->bell == nullptr || fiber->bell->arm() == fiber->ticket) continue;
    fiber->bell = nullptr;
    wake(fiber, {});
  }
}

void Threads::resume() {
  if (--pauses_ > 0) return;
  for (const auto& fiber : fibers_) {
    if (std::exchange(fiber->is_due, false)) wake(fiber, {});
  }
}

}  // namespace ringlet::sim
