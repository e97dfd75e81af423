#include "base/buffer_pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ringlet {
namespace {

constexpr int kSmallestClass = 6;
constexpr int kSmallestChunk = 20;

constexpr std::size_t bytes_in(int size_class) { return std::size_t{1} << size_class; }

}  // namespace

MemoryPolicy MemoryPolicy::parse(std::string_view text) {
  enum Preset { fixed, dynamic, pooled };
  constexpr std::string_view kPresets[] = {"static", "dynamic", "pooled"};
  constexpr std::string_view kKeys[] = {"reserve", "cap", "trim"};
  const std::size_t colon = std::min(text.find(':'), text.size());
  const std::size_t preset = parse_choice(text.substr(0, colon), kPresets, "preset");
  MemoryPolicy policy;
  if (preset != dynamic) policy.trim = {};
  if (preset == fixed) policy.reserve = std::size_t{64} << 20;
  for (const std::string_view entry : split(text.substr(std::min(colon + 1, text.size())), ',')) {
    const auto words = split(entry, '=');
    if (words.size() != 2) fail(ErrorCode::invalid_argument, "'{}' is not like cap=256M", entry);
    const std::size_t key =
        parse_choice(words[0], std::span(kKeys).first(preset == fixed ? 1 : 3), "key");
    if (key == 2) {
      policy.trim = parse_duration(words[1]);
    } else {
      const std::size_t chunks =
          (parse_bytes(words[1]) + bytes_in(kSmallestChunk) - 1) >> kSmallestChunk;
      (key == 0 ? policy.reserve : policy.cap) = chunks << kSmallestChunk;
    }
  }
  if (preset == fixed) policy.cap = policy.reserve;
  if (policy.cap < policy.reserve || policy.cap == 0) {
    fail(ErrorCode::invalid_argument, "'{}' has a cap of nothing, or below its reserve", text);
  }
  return policy;
}

BufferPool::~BufferPool() {
  for (const auto& [base, size_class] : chunks_) munmap(base, bytes_in(size_class));
}

void BufferPool::follow(const MemoryPolicy& policy) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(policy_, policy) == policy) return;
  reserved_.clear();
  rejoin(0);
  while (held_ < policy.reserve) grow(std::bit_width(policy.reserve - held_) - 1, true);
}

Buffer BufferPool::take(std::size_t bytes) {
  const int size_class = std::max<int>(std::bit_width(bytes - (bytes > 0)), kSmallestClass);
  const std::lock_guard lock(mutex_);
  std::byte* memory = cut(size_class);
  if (memory == nullptr) {
    const int chunk = std::max(size_class, kSmallestChunk);
    const bool fits = held_ + bytes_in(chunk) <= policy_.cap;
    rejoin(fits ? SIZE_MAX : policy_.reserve);
    if ((memory = cut(size_class)) == nullptr) {
      grow(chunk, false);
      memory = cut(size_class);
    }
  }
  in_use_ += bytes_in(size_class);
  recent_peak_ = std::max(recent_peak_, in_use_);
  return {memory, {this, size_class}};
}

Buffer BufferPool::copy_of(const std::byte* data, std::size_t bytes) {
  Buffer buffer = take(bytes);
  std::copy_n(data, bytes, buffer.get());
  return buffer;
}

void BufferPool::trim(std::size_t keep) {
  const std::lock_guard lock(mutex_);
  rejoin(std::max(keep, policy_.reserve));
}

void BufferPool::tick(std::chrono::milliseconds now) {
  const std::lock_guard lock(mutex_);
  if (policy_.trim.count() == 0 || now - last_trim_ < policy_.trim) return;
  last_trim_ = now;
  rejoin(std::max(std::exchange(recent_peak_, in_use_), policy_.reserve));
}

std::byte* BufferPool::pop(int size_class) {
  std::byte* memory = idle_[size_class];
  if (memory != nullptr) idle_[size_class] = *reinterpret_cast<std::byte**>(memory);
  return memory;
}

/// From the smallest idle buffer that is large enough. Null if there is none.
std::byte* BufferPool::cut(int size_class) {
  for (int larger = size_class; larger < std::ssize(idle_); ++larger) {
    std::byte* memory = pop(larger);
    if (memory == nullptr) continue;
    while (larger-- > size_class) push(memory + bytes_in(larger), larger);
    return memory;
  }
  return nullptr;
}

void BufferPool::grow(int size_class, bool for_reserve) {
  const std::size_t bytes = bytes_in(size_class);
  if (held_ + bytes > policy_.cap) {
    throw OutOfMemory(fmt::format("{} MiB more would pass the cap of {} MiB (RINGLET_MEMORY)",
                                  bytes >> 20, policy_.cap >> 20));
  }
  void* base = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | (for_reserve ? MAP_POPULATE : 0), -1, 0);
  if (base == MAP_FAILED)
    throw OutOfMemory(fmt::format("the system refused {} MiB of memory", bytes >> 20));
  chunks_.emplace(static_cast<std::byte*>(base), size_class);
  if (for_reserve) reserved_.push_back(static_cast<std::byte*>(base));
  push(static_cast<std::byte*>(base), size_class);
  held_ += bytes;
}

/// Joins idle halves again, and gives back whole chunks, the largest first, while `keep` bytes and
/// the reserve's chunks are left.
void BufferPool::rejoin(std::size_t keep) {
  std::vector<std::byte*> idle;
  std::vector<std::pair<std::byte*, int>> unused;
  for (int size_class = kSmallestClass; size_class < std::ssize(idle_); ++size_class) {
    const std::size_t bytes = bytes_in(size_class);
    idle.clear();
    while (std::byte* memory = pop(size_class)) idle.push_back(memory);
    std::ranges::sort(idle);
    for (std::size_t i = 0; i < idle.size(); ++i) {
      const auto chunk = std::prev(chunks_.upper_bound(idle[i]));
      const bool whole = chunk->second == size_class;
      const bool first_half = !whole && ((idle[i] - chunk->first) & bytes) == 0;
      if (whole) {
        unused.emplace_back(*chunk);
      } else if (first_half && i + 1 < idle.size() && idle[i + 1] == idle[i] + bytes) {
        push(idle[i++], size_class + 1);
      } else {
        push(idle[i], size_class);
      }
    }
  }
  for (; !unused.empty(); unused.pop_back()) {
    const auto [base, size_class] = unused.back();
    if (held_ - bytes_in(size_class) < keep || std::ranges::count(reserved_, base) != 0) {
      push(base, size_class);
      continue;
    }
    munmap(base, bytes_in(size_class));
    chunks_.erase(base);
    held_ -= bytes_in(size_class);
  }
}

}  // namespace ringlet
