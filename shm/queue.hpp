// A lock-free queue from one process to another. All zeros is an empty queue.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

namespace ringlet {

/// Lines with different writers lie this far apart, since CPUs fetch them in pairs.
inline constexpr std::size_t kLinePair = 128;

inline void prefetch_to_write(const void* address) {
#ifdef __x86_64__  // The builtin asks only to read, unless the whole build needs a newer CPU.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Carries control messages, so that they never wait behind data.
struct ByteRing {
  static constexpr std::uint32_t kBytes = 1024;

  std::size_t write(std::string_view text) {
    const std::uint32_t first = written;
    text = text.substr(0, kBytes - (first - taken));
    for (std::uint32_t i = first; const char byte : text) bytes[i++ % kBytes] = byte;
    written = first + static_cast<std::uint32_t>(text.size());
    return text.size();
  }
  void read(std::string& text) {
    const std::uint32_t first = taken;
    const std::uint32_t count = std::min(written - first, kBytes);
    for (std::uint32_t i = 0; i < count; ++i) text += bytes[(first + i) % kBytes];
    if (count > 0) taken = first + count;
  }

  std::atomic<std::uint32_t> written;  // By the writer. It publishes the bytes.
  std::atomic<std::uint32_t> taken;    // By the reader.
  std::atomic<bool> is_complete;  // By the writer: it has written all that the reader must know.
  std::array<char, kBytes> bytes;
};

struct Queue {
  static constexpr std::uint64_t kCells = 32;

  /// The stamp shares its cache line with the start of the body, so a small message is one
  /// transfer.
  struct alignas(kLinePair) Cell {
    // Written by the writer: the count of cells so far. It publishes the cell and its slot.
    // 32 bits do, as a cell only ever holds this lap's stamp or the last one's.
    std::atomic<std::uint32_t> stamp;
    std::int32_t slot;  ///< Of the writer's pool, or negative.
    std::array<std::byte, 248> body;
  };

  std::array<Cell, kCells> cells;
  // Written by the reader: the count of cells that it is done with.
  alignas(kLinePair) std::atomic<std::uint64_t> read;
  // Written by the reader, which flips bit s each time that it is done with slot s.
  std::atomic<std::uint64_t> returned;
  // Written once by the reader: it can read that memory of the writer's. They publish nothing.
  alignas(kLinePair) std::atomic<bool> reads_private_memory;
  std::atomic<bool> reads_heap;
  // Written once by the writer, before it uses the reader's slots again. It publishes nothing.
  std::atomic<bool> evicted;
  alignas(kLinePair) ByteRing control;
};

class QueueWriter {
 public:
  explicit QueueWriter(Queue& queue) : queue_(&queue) {}
  Queue& queue() const { return *queue_; }

  /// The cell to fill, or null if the queue is full.
  Queue::Cell* next() {
    if (written_ - read_ == Queue::kCells) read_ = queue_->read.load(std::memory_order_acquire);
    return written_ - read_ == Queue::kCells ? nullptr : &current();
  }
  Queue::Cell& current() { return queue_->cells[written_ % Queue::kCells]; }
  void publish(int slot) {
    Queue::Cell& cell = current();
    cell.slot = slot;
    if (slot >= 0) handed_ ^= std::uint64_t{1} << slot;
    cell.stamp.store(static_cast<std::uint32_t>(++written_), std::memory_order_release);
    // Owning the next cell's line ahead of time saves the next message one of its two transfers.
    prefetch_to_write(&current());
  }
  /// A bit for each slot that the reader may still read.
  std::uint64_t slots_held() const {
    return handed_ ^ queue_->returned.load(std::memory_order_acquire);
  }

 private:
  Queue* queue_;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;    // As last seen, so that the reader's line is seldom fetched.
  std::uint64_t handed_ = 0;  // Bit s flips each time that slot s is handed to the reader.
};

class QueueReader {
 public:
  explicit QueueReader(Queue& queue) : queue_(&queue) {}

  /// The oldest cell, or null.
  const Queue::Cell* front() const {
    const Queue::Cell& cell = queue_->cells[read_ % Queue::kCells];
    const auto stamp = static_cast<std::uint32_t>(read_ + 1);
    return cell.stamp.load(std::memory_order_acquire) == stamp ? &cell : nullptr;
  }
  void pop() { queue_->read.store(++read_, std::memory_order_release); }
  /// Slots may go back in any order, and later than their cells.
  void give_back(int slot) {
    returned_ ^= std::uint64_t{1} << slot;
    queue_->returned.store(returned_, std::memory_order_release);
  }

 private:
  Queue* queue_;
  std::uint64_t read_ = 0;
  std::uint64_t returned_ = 0;
};

}  // namespace ringlet
