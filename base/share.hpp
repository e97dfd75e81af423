#pragma once

#include <utility>

#include "base/buffer_pool.hpp"

namespace ringlet {

/// A reference count, which may keep a buffer alive until the last copy is gone. One lock must
/// guard all copies. The count is not atomic like a shared_ptr's, because an atomic update would
/// wait for every store that a short call has just made.
class Share {
 public:
  Share() = default;
  static Share of(Buffer buffer = {}) { return Share(new Block{std::move(buffer)}); }
  Share(const Share& other) : block_(other.block_) {
    if (block_ != nullptr) ++block_->copies;
  }
  Share(Share&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Share& operator=(Share other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Share() {
    if (block_ != nullptr && --block_->copies == 0) destroy(block_);
  }

  explicit operator bool() const { return block_ != nullptr; }
  bool operator==(const Share&) const = default;
  /// How many copies there are besides this one.
  std::size_t others() const { return block_ == nullptr ? 0 : block_->copies - 1; }

 private:
  struct Block {
    Buffer buffer;
    std::size_t copies = 1;
  };
  explicit Share(Block* block) : block_(block) {}
  [[gnu::noinline]] static void destroy(Block* block) { delete block; }

  Block* block_ = nullptr;
};

}  // namespace ringlet
