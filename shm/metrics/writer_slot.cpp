#include "shm/metrics/writer_slot.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/wire.hpp"

namespace ringlet::metrics {

WriterSlot::WriterSlot(const std::string& job, bool named) {
  if (!join(job, named)) return;
  for (std::size_t index = 0; index < StoreLayout::kWriterSlots; ++index) {
    if (!locks_.lock(StoreFile::claim_of(index))) continue;
    if (try_take(index)) return;
    locks_.unlock(StoreFile::claim_of(index));
    if (!store().made[index]) return;  // There is no memory, for the later ones either.
  }
}

bool WriterSlot::join(const std::string& job, bool named) {
  const std::string name = StoreFile::name_for(job);
  StoreFile::reclaim(name);
  // Another process may remove the file between its opening and its lock.
  for (int attempt = 0;; ++attempt) {
    StoreFile locks(name, O_RDWR | O_CREAT);
    if (!locks || !locks.is_mine() || attempt == 1000) return false;
    if (locks.lock(StoreFile::kMembership, true) && !locks.is_removed()) {
      locks_ = std::move(locks);
      break;
    }
    usleep(1000);
  }
  file_ = StoreFile(name, O_RDWR);
  const bool ready = file_ && file_.size() >= sizeof(StoreLayout) && file_.word_at(0) != 0;
  if (ready || (file_ && file_.reserve(0, sizeof(StoreLayout))))
    store_ = file_.map(0, sizeof(StoreLayout), PROT_READ | PROT_WRITE);
  if (!store_) {
    leave();
    return false;
  }
  if (!ready) {
    store().version = StoreLayout::kVersion;
    store().named = named ? 1 : 0;
    store().writer_slots = StoreLayout::kWriterSlots;
    store().writer_slot_bytes = StoreLayout::kWriterSlotBytes;
    store().job_bytes = job.copy(store().job.data(), store().job.size());
    store().magic = StoreLayout::kMagic;
  }
  file_.touch();
  return true;
}

// A damaged writer slot is left alone, so that readers still get its intact records.
bool WriterSlot::try_take(std::size_t index) {
  const std::size_t offset = StoreLayout::offset_of(index);
  const bool made = store().made[index];
  const std::size_t used = made ? file_.word_at(offset) : sizeof(WriterSlotLayout);
  if (used < sizeof(WriterSlotLayout) || used > StoreLayout::kWriterSlotBytes) return false;
  if (made ? file_.size() < offset + used : !file_.reserve(offset, used)) return false;
  Mapping memory = file_.map(offset, StoreLayout::kWriterSlotBytes, PROT_READ | PROT_WRITE);
  std::vector<SeriesRecord> records;
  if (!memory || !read_records(memory.get(), used, records)) return false;

  memory_ = std::move(memory);
  index_ = index;
  for (const SeriesRecord& record : records) {
    slots_.emplace(record.description.identity(), record.slot);
    if (record.description.kind != Kind::gauge) continue;
    reinterpret_cast<GaugeSlot*>(record.slot)->shown = false;
    reinterpret_cast<GaugeSlot*>(record.slot)->value = 0;
  }
  layout().used = used;
  layout().status_bytes = 0;
  layout().status_version = (layout().status_version | 1) + 1;
  WriterSlotLayout::Tenancy tenancy = layout().tenancy;
  if (tenancy.taken()) layout().tenancy = tenancy = {tenancy.turn + 1, tenancy.lost + 1};
  locks_.lock(StoreFile::life_of(index));
  layout().tenancy = {tenancy.turn + 1, tenancy.lost};
  store().made[index] = true;
  return true;
}

std::byte* WriterSlot::slot_for(const Description& description) {
  if (!memory_) return nullptr;
  std::string identity = description.identity();
  auto found = slots_.find(identity);
  if (found == slots_.end()) {
    const std::string head = description.head();
    const std::size_t used = layout().used;
    const std::size_t bytes = head.size() + description.slot_bytes();
    if (used + bytes > StoreLayout::kWriterSlotBytes ||
        !file_.reserve(StoreLayout::offset_of(index_) + used, bytes)) {
      return nullptr;
    }
    std::byte* record = memory_.get() + used;
    std::memset(record, 0, bytes);  // An earlier holder may have died here.
    std::memcpy(record, head.data(), head.size());
    layout().used = used + bytes;
    found = slots_.emplace(std::move(identity), record + head.size()).first;
  }
  if (description.kind == Kind::gauge) reinterpret_cast<GaugeSlot*>(found->second)->shown = true;
  return found->second;
}

CounterSlot* WriterSlot::dropped() const {
  return memory_ ? &layout().dropped : store_ ? &store().dropped : nullptr;
}

void WriterSlot::publish(RankStatus status) {
  if (!memory_) return;
  std::string bytes = pack(status);
  for (; bytes.size() > sizeof layout().status; bytes = pack(status)) status.activities.pop_back();
  std::array<std::uint64_t, WriterSlotLayout::kStatusWords> words{};
  std::memcpy(words.data(), bytes.data(), bytes.size());
  ++layout().status_version;
  layout().status_bytes = bytes.size();
  for (std::size_t i = 0; i * 8 < bytes.size(); ++i)
    layout().status[i].store(words[i], std::memory_order_release);
  ++layout().status_version;
}

void WriterSlot::leave() {
  if (!locks_) return;
  if (memory_) {
    const WriterSlotLayout::Tenancy tenancy = layout().tenancy;
    layout().tenancy = {tenancy.turn + 1, tenancy.lost};
    // Closing would not do while a child that is about to exec shares the descriptor.
    locks_.unlock(StoreFile::life_of(index_));
    locks_.unlock(StoreFile::claim_of(index_));
  }
  locks_.touch();
  locks_.unlock(StoreFile::kMembership);
  locks_ = {};
  file_ = {};
  StoreFile::reclaim();
}

}  // namespace ringlet::metrics
