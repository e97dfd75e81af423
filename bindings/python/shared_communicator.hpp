// A communicator that a thread or a signal handler may close while another call waits in it.
#pragma once

#include <ringlet/ringlet.hpp>

#include <mutex>

namespace ringlet::python {

class SharedCommunicator {
 public:
  explicit SharedCommunicator(Communicator communicator)
      : open_(std::make_shared<Communicator>(std::move(communicator))) {}

  /// Hold the result for the length of a call.
  std::shared_ptr<Communicator> use() const {
    const std::lock_guard lock(mutex_);
    if (!open_) throw Error(ErrorCode::invalid_argument, "the communicator is closed");
    return open_;
  }

  /// If calls are still using the communicator, the last of them closes it, in the background.
  void close() {
    if (const auto taken = take(); taken.use_count() == 1) taken->close();
  }

  void abort(std::string_view reason) {
    std::unique_lock lock(mutex_);
    const auto held = open_;
    lock.unlock();
    if (held) held->abort(reason);
  }

 private:
  std::shared_ptr<Communicator> take() {
    const std::lock_guard lock(mutex_);
    return std::move(open_);
  }

  mutable std::mutex mutex_;
  std::shared_ptr<Communicator> open_;
};

}  // namespace ringlet::python
