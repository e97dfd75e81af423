#include "shm/mailbox.hpp"

#include <algorithm>
#include <bit>

namespace ringlet {
namespace {

constexpr std::size_t kMinSlotBytes = 2048;
constexpr std::size_t kMinSlots = 16;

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
      return true;
    }
  }
  return false;
}

QueueWriter* Mailbox::writer_to(std::uint64_t reader) {
  if (const auto known = neighbours_.find(reader); known != neighbours_.end()) {
    return &known->second.writer;
  }
  const std::size_t index = neighbours_.size();
  if (index == MailboxLayout::kMaxNeighbours) return nullptr;
  Queue& queue = layout().queues[index];
  if (!segment().reserve(&queue, sizeof queue)) return nullptr;
  layout().readers[index].store(reader);
  return &neighbours_.emplace(reader, Neighbour{QueueWriter(queue)}).first->second.writer;
}

void Mailbox::forget(std::uint64_t reader) { neighbours_.at(reader).ended = true; }

void Mailbox::evict(std::uint64_t reader) {
  neighbours_.at(reader).writer.queue().evicted = true;
  full_fence();  // Before any of its slots is written.
  forget(reader);
}

int Mailbox::free_slot() {
  if (free_ == 0) {
    free_ = ~std::uint64_t{0} >> (MailboxLayout::kMaxSlots - layout().slot_count);
    for (const auto& [id, neighbour] : neighbours_) {
      if (!neighbour.ended) free_ &= ~neighbour.writer.slots_held();
    }
    // The rest are for bursts. If all took turns, every neighbour would map and cache them all.
    free_ = lowest_bits(free_, kMinSlots);
    if (const bool dry = free_ == 0; dry != layout().dry.load(std::memory_order_relaxed)) {
      layout().dry.store(dry, std::memory_order_relaxed);
    }
  }
  return free_ == 0 ? -1 : std::countr_zero(free_);
}

}  // namespace ringlet
