#include "collectives/api/process.hpp"

#include <pthread.h>

namespace ringlet {
namespace {

std::mutex creation;
Process* current = nullptr;

void at_exit(int status, void* /*unused*/) {
  // A signal handler may have called exit on the very thread that holds the lock.
  const std::unique_lock lock(data_mutex, std::chrono::seconds(3));
  if (lock && current != nullptr) current->runtime.stop(status == 0);
}

void before_fork() {
  creation.lock();
  Socket::fork_lock().lock();
}

void after_fork() {
  Socket::fork_lock().unlock();
  creation.unlock();
}

void in_child() {
  after_fork();
  // Reset the locks, since the threads that held them do not exist in the child.
  std::construct_at(&data_mutex);
  std::construct_at(&handle_mutex);
  if (Process* parent = std::exchange(current, nullptr)) {
    parent->runtime.forked = true;
    parent->links.disown();
  }
}

}  // namespace

Switchboard* Process::switchboard() {
  const std::lock_guard lock(creation);
  return current != nullptr ? &current->links.switchboard : nullptr;
}

Process& Process::instance() {
  [[maybe_unused]] static const int once = pthread_atfork(before_fork, after_fork, in_child);
  const std::lock_guard lock(creation);
  if (current == nullptr) {
    current = new Process;
    // Each Process registers its own handler, which thus runs before the exit handlers of libraries
    // that were loaded earlier.
    on_exit(at_exit, nullptr);
  }
  current->runtime.start_threads();
  return *current;
}

}  // namespace ringlet
