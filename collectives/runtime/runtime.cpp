// The runtime's life: start, fork, ticks and exit. Its waiting is in progress.cpp.
#include "collectives/runtime/runtime.hpp"

#include "base/log.hpp"

namespace ringlet {
namespace {

std::mutex creation;
Runtime* current = nullptr;  // Never deleted: handles may be destroyed after the exit handlers.

}  // namespace

Runtime& Runtime::instance() {
  const std::lock_guard lock(creation);
  if (current == nullptr) {
    // Each runtime adds its own handler, which then runs before those of libraries loaded earlier.
    current = new Runtime;
    std::atexit([] {
      if (current != nullptr) current->stop();
    });
  }
  [[maybe_unused]] static const int once =
      pthread_atfork([] { creation.lock(); }, [] { creation.unlock(); },
                     [] {
                       if (Runtime* parent = std::exchange(current, nullptr)) {
                         parent->forked_ = true;
                         if (Mailbox* mailbox = parent->transport_.mailbox())
                           mailbox->segment().disown();
                       }
                       creation.unlock();
                     });
  return *current;
}

Runtime::Runtime() : transport_([this](std::uint64_t id) { return registry_.has_ended(id); }) {
  ticker_.emplace([this](Duration now) { tick(now); }, [this] { transport_.bell().ring(); });
}

std::shared_ptr<Context> Runtime::join(const Bootstrap& bootstrap, std::string name,
                                       std::shared_ptr<const Configuration> configuration,
                                       const std::string& problem) {
  if (stopped_) fail(ErrorCode::startup, "the process is exiting");
  Roster roster = shake_hands(transport_, mutex_, bootstrap, configuration->settings, problem);

  auto context = add(std::move(roster), std::move(name), std::move(configuration));
  if (context->members().uses_network) meet(*context);
  const Members& members = context->members();
  log(members.rank == 0 && members.size > 1 ? LogLevel::info : LogLevel::debug,
      "\"{}\" has {} ranks on {} hosts, with tiles of {} bytes", members.name, members.size,
      members.topology.hosts().size(), members.tile);
  return context;
}

// From then on a death is proven, and not just suspected. A slow rank is no reason to fail.
void Runtime::meet(Context& context) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  for (poll(true); !context.recovery().has_met_the_nearest() && Clock::now() < deadline;
       poll(true)) {
    const Unlocked others(mutex_);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

std::shared_ptr<Context> Runtime::add(Roster roster, std::string name,
                                      std::shared_ptr<const Configuration> configuration) {
  auto context = std::make_shared<Context>(*this, std::move(roster), std::move(name),
                                           std::move(configuration));
  registry_.add(context);
  return context;
}

// Links are checked first. So when a peer is found gone, all that it sent has been taken in.
void Runtime::tick(Duration now) {
  const std::lock_guard lock(mutex_);
  try {
    transport_.check_links();
    transport_.buffers().tick(now);
    poll(true);
    transport_.note_time(now);
    bool over = false;
    for (const auto& context : registry_.living()) {
      const bool was_busy = context->busy();
      context->tick(now);
      over |= was_busy && !context->busy();
    }
    std::erase_if(active_, [](const Context* context) { return !context->busy(); });
    registry_.sweep();
    if (over) publish();
    observer_.tick();
  } catch (const std::exception& error) {
    log(LogLevel::warning, "the control thread skipped a tick: {}", error.what());
  }
}

void Runtime::stop() {
  // A signal handler may have called exit on the very thread that holds the mutex.
  std::unique_lock lock(mutex_, std::chrono::seconds(3));
  if (!lock || std::exchange(stopped_, true)) return;
  const auto contexts = registry_.living();
  for (const auto& context : contexts) {
    const Members& members = context->members();
    context->withdraw(nullptr);
    // The buffers of calls under way may be gone by now.
    if (context->has_jobs()) {
      context->give_up({ErrorCode::peer_lost,
                        fmt::format("\"{}\": {} left with calls under way", members.name,
                                    members.describe(members.rank)),
                        {members.rank}});
    }
    context->abandon();
  }
  for (const auto& context : contexts) close(*context, false);
  say_goodbye(contexts);
  work_.notify_all();
  lock.unlock();
  ticker_.reset();
  // A callback may be what called exit, or may wait for a lock that the exiting thread holds.
  if (progress_thread_.joinable()) progress_thread_.detach();
  lock.lock();
  observer_.stop();
  transport_.close();
}

}  // namespace ringlet
