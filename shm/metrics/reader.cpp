#include "shm/metrics/reader.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "base/wire.hpp"
#include "shm/metrics/store_file.hpp"

namespace ringlet::metrics {
namespace {

/// Empty if there is none, or if its writer was stopped or killed while it changed.
std::string status_in(const WriterSlotLayout& layout) {
  for (int attempt = 0; attempt < 20; ++attempt, std::this_thread::yield()) {
    const std::uint64_t version = layout.status_version;
    const std::size_t bytes = std::min<std::size_t>(layout.status_bytes, sizeof layout.status);
    const std::vector<std::uint64_t> words(layout.status.begin(),
                                           layout.status.begin() + (bytes + 7) / 8);
    if (bytes == 0) break;
    if (version % 2 == 0 && layout.status_version == version)
      return {reinterpret_cast<const char*>(words.data()), bytes};
  }
  return {};
}

/// False if it is damaged. What comes before the damage is still read.
bool read_writer_slot(const StoreFile& file, std::size_t index, JobReading& job) {
  const std::size_t offset = StoreLayout::offset_of(index);
  if (file.word_at(offset) == 0 || file.size() < offset + sizeof(WriterSlotLayout)) return false;
  const Mapping memory = file.map(offset, StoreLayout::kWriterSlotBytes, PROT_READ);
  if (!memory) fail(ErrorCode::system, "cannot map the metrics of {}: {}", job.name, errno_text());
  const auto& layout = *reinterpret_cast<const WriterSlotLayout*>(memory.get());

  WriterSlotLayout::Tenancy tenancy{};
  bool locked = false;
  do {
    tenancy = layout.tenancy;
    locked = file.is_locked(StoreFile::life_of(index));
  } while (layout.tenancy.load() != tenancy);
  const auto state = !tenancy.taken() ? RankReading::left
                     : locked         ? RankReading::lives
                                      : RankReading::died;
  job.writers += state == RankReading::lives ? 1 : 0;
  job.lost_writers += tenancy.lost + (state == RankReading::died ? 1 : 0);
  job.dropped_updates += layout.dropped.value;

  const std::size_t used = layout.used;
  const std::size_t size = file.size();
  const std::size_t present =
      std::min({used, StoreLayout::kWriterSlotBytes, size - std::min(size, offset)});
  std::vector<SeriesRecord> records;
  const bool whole = read_records(memory.get(), present, records) && present == used;
  for (SeriesRecord& record : records) {
    if (record.description.kind == Kind::gauge &&
        (state != RankReading::lives || !reinterpret_cast<GaugeSlot*>(record.slot)->shown)) {
      continue;
    }
    std::vector<double> values = record.values();
    job.samples.push_back({std::move(record.description), std::move(values)});
  }
  if (const std::string status = status_in(layout); !status.empty()) {
    try {
      job.ranks.push_back({unpack<RankStatus>(status), state});
    } catch (const Error&) {
      return false;
    }
  }
  return whole;
}

void read_store(const StoreFile& file, HostReading& host) {
  const auto has_head = [&] {
    return file.size() >= sizeof(StoreLayout) && file.word_at(0) == StoreLayout::kMagic;
  };
  if (!has_head()) {
    usleep(10'000);  // Its first writer may be making it.
    if (!has_head()) return void(host.damaged += file.is_removed() ? 0 : 1);
  }
  const Mapping memory = file.map(0, sizeof(StoreLayout), PROT_READ);
  if (!memory) fail(ErrorCode::system, "cannot map a store of metrics: {}", errno_text());
  const auto& store = *reinterpret_cast<const StoreLayout*>(memory.get());
  if (store.version != StoreLayout::kVersion || store.writer_slots > store.made.size() ||
      store.writer_slot_bytes != StoreLayout::kWriterSlotBytes ||
      store.job_bytes > store.job.size()) {
    return void(++host.damaged);
  }
  JobReading& job = host.jobs.emplace_back();
  job.name.assign(store.job.data(), store.job_bytes);
  job.dropped_updates = store.dropped.value;
  for (std::size_t index = 0; index < store.writer_slots; ++index) {
    if (store.made[index] && !read_writer_slot(file, index, job)) ++host.damaged;
  }
}

}  // namespace

HostReading read_host() {
  HostReading host;
  for (const std::string& name : StoreFile::names()) {
    if (const StoreFile file(name, O_RDONLY); file) read_store(file, host);
  }
  return host;
}

}  // namespace ringlet::metrics
