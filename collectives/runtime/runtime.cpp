// The runtime's life: its start, its ticks and its exit. Its waiting is in progress.cpp.
#include "collectives/runtime/runtime.hpp"

#include "base/display.hpp"
#include "base/log.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTick = 20ms;
constexpr Duration kLongestTick = 250ms;

}  // namespace

constinit FairMutex data_mutex;
std::recursive_mutex handle_mutex;

Runtime::Runtime(ProcessId id, Scheduler& scheduler, Links& links)
    : scheduler_(scheduler),
      links_(links),
      bell_(links.bell()),
      membership_(id, links),
      transport_(
          links, [this](std::uint64_t group) { return registry_.has_ended(group); },
          [this](ProcessId peer) {
            const auto control = membership_.lock();
            Contact& contact = membership_.contacts()[peer];
            contact.watch(contact.silent_since() ? 1s : 0s);
            return contact.answers();
          }),
      observer_(id, scheduler),
      services_{data_mutex, transport_, membership_, observer_, workers_},
      registry_(transport_, membership_) {
  links.workers = &workers_;
}

void Runtime::start_threads() {
  if (!has_control_thread_) scheduler_.start_thread("ringlet-control", [this] { control_loop(); });
  has_control_thread_ = true;
  if (!has_ticker_) scheduler_.start_thread("ringlet-ticker", [this] { ticker_loop(); });
  has_ticker_ = true;
}

void Runtime::control_loop() {
  bool moved = false;
  keep_ticking(
      [&](Duration now, Duration passed) {
        const auto control = membership_.lock();
        membership_.tick(now, passed);
      },
      [&](Duration time) {
        // A neighbour's stream does not wake this thread, and a long letter takes several turns.
        links_.wait(moved ? 1ms : time);
        const auto control = membership_.lock();
        moved = !threads_end_ && membership_.poll();
      });
}

void Runtime::ticker_loop() {
  Doorbell never{};
  keep_ticking(
      [&](Duration now, Duration /*passed*/) {
        sample_links(now);
        tick(now);
      },
      [&](Duration time) { scheduler_.sleep(never, never.arm(), time); });
}

// The ticks' time stands still while the process is stopped, since silence proves nothing then.
template <class Tick, class Wait>
void Runtime::keep_ticking(Tick tick, Wait wait) {
  Time now{};
  for (Time last = scheduler_.now(); !threads_end_;) {
    try {
      const Time passed = scheduler_.now() - last;
      if (passed < kTick) {
        wait(std::chrono::ceil<Duration>(kTick - passed));
        continue;
      }
      last += passed;
      now += std::min<Time>(passed, kLongestTick);
      tick(std::chrono::floor<Duration>(now), std::chrono::floor<Duration>(passed));
    } catch (const std::exception& error) {
      log(LogLevel::warning, "a background thread skipped a tick: {}", error.what());
    }
  }
}

// The ticker must stay free to answer, so it moves calls only when no other thread will.
void Runtime::tick(Duration now) {
  const std::lock_guard lock(data_mutex);
  if (threads_end_) return;
  services_.now = now;
  const bool deserted = !std::exchange(was_driven_, false) && drivers_ == 0;
  poll(true, nullptr, deserted ? Role::stand_in : Role::server);
  for (const auto& group : registry_.living())
    group->tick(group->drivers > 0 || std::exchange(group->was_awaited, false));
  follow_waits();
  if (!services_.finished.empty()) publish();
  advance_all(nullptr, Role::server);
  registry_.sweep();
  for (const ProcessId id : transport_.tick(now)) {
    const auto control = membership_.lock();
    membership_.contacts().forget(id);
  }
  observer_.tick();
  answer_questions();
}

std::vector<ProcessId> Runtime::expelled() {
  const auto control = membership_.lock();
  return membership_.contacts().state().expelled;
}

void Runtime::introduce(ProcessId id, bool is_neighbour, Dial dial) {
  const auto control = membership_.lock();
  membership_.contacts()[id].set_route(is_neighbour, std::move(dial));
}

std::shared_ptr<Context> Runtime::add(GroupSpec spec) {
  if (stopped_) fail(ErrorCode::startup, "the process is exiting");
  auto context = std::make_shared<Context>(*this, services_, std::move(spec));
  registry_.add(context);
  take_news();
  return context;
}

// Waits for the streams to the nearest ranks, since only a stream that exists can prove a death. If
// a rank is slow to connect, init goes on without its stream.
std::shared_ptr<Context> Runtime::add_first(GroupSpec spec) {
  auto context = add(std::move(spec));
  const Members& members = context->members();
  std::vector<std::pair<Flow*, std::uint64_t>> greetings;
  for (const int rank : nearest_in_ring(members.rank, members.size)) {
    Flow& flow = members.flow(rank);
    if (!flow.is_neighbour) greetings.emplace_back(&flow, flow.send({.kind = Kind::credit}));
  }
  linger([&] {
    std::erase_if(greetings, [](const auto& sent) { return sent.first->settled(sent.second); });
    const auto control = membership_.lock();
    return greetings.empty() && context->recovery().has_met_the_nearest();
  });
  log(members.rank == 0 && members.size > 1 ? LogLevel::info : LogLevel::debug,
      "\"{}\" has {} on {}, with tiles of {} bytes", members.name, quantity(members.size, "rank"),
      quantity(members.topology.hosts().size(), "host"), members.tile);
  return context;
}

void Runtime::linger(const std::function<bool()>& done, Time time) {
  const Time deadline = scheduler_.now() + time;
  Doorbell never{};
  for (Time nap = 200us; serve(), !done() && scheduler_.now() < deadline; nap += nap / 8) {
    publish();
    const Unlocked others(data_mutex);
    scheduler_.sleep(never, never.arm(), nap);
  }
}

void Runtime::stop(bool finishes) {
  if (std::exchange(stopped_, true)) return;
  const auto groups = registry_.living();
  for (const auto& group : groups) {
    const Members& members = group->members();
    group->withdraw_all();
    // A signal handler may have called exit in the middle of this very thread's work on the group.
    const bool is_interrupted = group->is_driven() && group->driver == scheduler_.thread_id();
    const auto blocks = [](const Job* job) { return !job->completion->batch; };
    if (group->has_jobs() &&
        (!finishes || is_interrupted || std::ranges::any_of(group->jobs(), blocks))) {
      group->fail({ErrorCode::peer_lost,
                   fmt::format("\"{}\": {} left with calls under way", members.name,
                               members.describe(members.rank)),
                   {members.rank}});
    }
    group->abandon();
  }
  for (const auto& group : groups) close(*group, false);
  for (const auto& group : groups)
    wait_for(*group, [&] { return group->ended() || group->failed(); });

  transport_.say_goodbye();
  linger([&] { return transport_.settle() && std::ranges::all_of(groups, &Group::ended); });
  {
    const auto control = membership_.lock();
    membership_.contacts().say_goodbye();
  }
  linger([&] {
    const auto control = membership_.lock();
    membership_.poll();
    return membership_.contacts().is_flushed();
  });
  threads_end_ = true;
  work_.ring();
  workers_.stop();
  observer_.stop();
  transport_.close();
}

}  // namespace ringlet
