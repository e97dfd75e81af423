#include "shm/mailbox.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ringlet {
namespace {

constexpr std::size_t kMinSlotBytes = 2048;
constexpr std::size_t kMinSlots = 16;
constexpr std::size_t kBytesInTurn = std::size_t{256} << 10;

/// The lowest so many of the bits that are set.
std::uint64_t lowest_bits(std::uint64_t bits, std::size_t count) {
  std::uint64_t rest = bits;
  while (count-- > 0) rest &= rest - 1;
  return bits ^ rest;
}

}  // namespace

std::optional<MailboxView> MailboxView::open(std::uint64_t owner) {
  auto segment = Segment::open(owner, sizeof(MailboxLayout));
  if (!segment) return std::nullopt;
  return MailboxView(std::move(segment));
}

Queue* MailboxView::queue_to(std::uint64_t reader) const {
  const auto& readers = layout().readers;
  const auto* found = std::ranges::find(readers, reader, [](const auto& id) { return id.load(); });
  return found == readers.end() ? nullptr : &layout().queues[found - readers.begin()];
}

std::unique_ptr<Mailbox> Mailbox::create(std::uint64_t id) {
  Segment::reclaim();
  auto segment = Segment::create(id, sizeof(MailboxLayout));
  if (!segment || !segment->reserve(segment->data(), offsetof(MailboxLayout, queues)))
    return nullptr;
  return std::make_unique<Mailbox>(std::move(segment));
}

bool Mailbox::reserve_pool(std::size_t processes) {
  MailboxLayout& shared = layout();
  if (shared.slot_count > 0) return true;
  // A process may be sending a few tiles to each neighbour. Together the pools take at most half of
  // the file system, which leaves room for the queues and for the rest of the program.
  const std::size_t count =
      std::clamp<std::size_t>(std::bit_ceil(4 * processes), kMinSlots, MailboxLayout::kMaxSlots);
  const std::size_t share =
      std::min(Segment::capacity() / 2 / processes, MailboxLayout::kMaxPoolBytes);
  for (std::size_t bytes = std::bit_floor(share / count); bytes >= kMinSlotBytes; bytes /= 2) {
    if (segment().reserve(shared.pool.data(), count * bytes)) {
      shared.slot_bytes = bytes;
      shared.slot_count = static_cast<int>(count);
      while (holds_.size() < count) holds_.push_back(Share::of());
      return true;
    }
  }
  return false;
}

QueueWriter* Mailbox::writer_to(std::uint64_t reader) {
  if (const auto known = neighbours_.find(reader); known != neighbours_.end()) {
    return &known->second.writer;
  }
  Queue* queue = queue_to(0);  // No process has this id.
  if (queue == nullptr || !segment().reserve(queue, sizeof *queue)) return nullptr;
  std::memset(static_cast<void*>(queue), 0, sizeof *queue);
  layout().readers[queue - layout().queues.data()].store(reader);
  return &neighbours_.emplace(reader, Neighbour{QueueWriter(*queue)}).first->second.writer;
}

void Mailbox::evict(std::uint64_t reader) {
  Neighbour& neighbour = neighbours_.at(reader);
  neighbour.writer.queue().evicted = true;
  full_fence();  // Before any of its slots is written.
  neighbour.is_evicted = true;
}

void Mailbox::remove(std::uint64_t reader) {
  layout().readers[queue_to(reader) - layout().queues.data()].store(0);
  neighbours_.erase(reader);
}

int Mailbox::take_slot(std::size_t bytes) {
  if (free_ == 0) {
    for (std::size_t slot = 0; slot < holds_.size(); ++slot)
      free_ |= std::uint64_t{holds_[slot].others() == 0} << slot;
    for (const auto& [id, neighbour] : neighbours_) {
      if (!neighbour.is_evicted) free_ &= ~neighbour.writer.slots_held();
    }
    // Use only a few slots in turn, and keep the rest for bursts. If all took turns, every
    // neighbour would map and cache them all.
    free_ = lowest_bits(free_, std::clamp<std::size_t>(kBytesInTurn / (bytes + 1), 4, kMinSlots));
    if (const bool dry = free_ == 0; dry != layout().dry.load(std::memory_order_relaxed)) {
      layout().dry.store(dry, std::memory_order_relaxed);
    }
  }
  return free_ == 0 ? -1 : std::countr_zero(std::exchange(free_, free_ & (free_ - 1)));
}

}  // namespace ringlet
