// The layout of a job's store on one host: a StoreLayout, and then a row of writer slots. The store
// is a sparse file, /dev/shm/ringlet-metrics-*, with mode 0600. Truncating it while the job runs
// gives its writers SIGBUS.
//
// Each process writes in one writer slot, which it alone holds; HELP texts call that a "seat". The
// next process to take the slot goes on from the counts that it finds there. So counters never
// fall, nothing is merged or moved, a reader writes nothing, and the store's size follows the most
// writers that lived at once.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace ringlet::metrics {

inline constexpr std::size_t kLine = 64;

// Each series has one of these slots within a writer slot. The holder's threads write them, and
// they publish nothing but themselves.

/// The total is the sum of both. Small whole amounts are added in one instruction, with no retry.
struct alignas(kLine) CounterSlot {
  std::atomic<double> value;
  std::atomic<std::uint64_t> whole;
};

struct alignas(kLine) GaugeSlot {
  std::atomic<double> value;
  std::atomic<bool> shown;  ///< False for a gauge of an earlier holder's.
};

/// The count is the sum of the buckets, so a writer that dies cannot leave the two at odds.
struct alignas(kLine) HistogramSlot {
  static constexpr std::size_t kMostBounds = 62;
  std::atomic<double> sum;
  std::array<std::atomic<std::uint64_t>, kMostBounds + 1> buckets;
};

/// A record is this, a packed Description, padding to a whole line, and a slot of its kind.
struct RecordHead {
  std::uint64_t description_bytes;
  std::uint64_t digest;  ///< Of the description.
};

/// The start of a writer slot. Its holder writes all of it. Records follow.
struct alignas(kLine) WriterSlotLayout {
  struct alignas(8) Tenancy {
    std::uint32_t turn;  ///< Odd while the writer slot is held.
    std::uint32_t lost;  ///< Earlier holders that never left.
    bool taken() const { return turn % 2 == 1; }
    bool operator==(const Tenancy&) const = default;
  };
  static constexpr std::size_t kStatusWords = 240;

  std::atomic<std::uint64_t> used;  ///< Bytes, with this header. It publishes the records.
  std::atomic<Tenancy> tenancy;     ///< It publishes that the earlier holder's gauges are gone.
  CounterSlot dropped;
  /// A packed RankStatus. The version is odd while it changes.
  std::atomic<std::uint64_t> status_version;
  std::atomic<std::uint64_t> status_bytes;
  std::array<std::atomic<std::uint64_t>, kStatusWords> status;
};

/// The start of the file. Each of the first writers writes the same bytes, up to `dropped`.
struct alignas(kLine) StoreLayout {
  static constexpr std::uint64_t kMagic = 0x4d54454c474e4952;  // "RINGLETM"
  static constexpr std::uint32_t kVersion = 1;
  static constexpr std::size_t kWriterSlots = 1024;
  static constexpr std::size_t kWriterSlotBytes = std::size_t{256} << 10;
  static constexpr std::size_t kLongestJob = 255;

  /// The file is sparse, so that a writer slot takes only the pages that it uses.
  static constexpr std::size_t offset_of(std::size_t index) {
    return (index + 1) * kWriterSlotBytes;
  }

  // These three stay where they are in every version.
  std::atomic<std::uint64_t> magic;  ///< It publishes all up to `dropped`.
  std::uint32_t version;
  std::uint32_t named;  ///< Whether the user named the job, which then outlasts its writers.

  std::uint32_t writer_slots;
  std::uint32_t writer_slot_bytes;
  std::uint32_t job_bytes;
  std::array<char, kLongestJob> job;

  CounterSlot dropped;  ///< Written by the processes that found no writer slot.
  /// Each is set by a writer slot's first holder, and publishes the WriterSlotLayout.
  std::array<std::atomic<bool>, kWriterSlots> made;
};

static_assert(std::atomic<double>::is_always_lock_free &&
              std::atomic<WriterSlotLayout::Tenancy>::is_always_lock_free);
static_assert(sizeof(HistogramSlot) == 512 && sizeof(WriterSlotLayout) == 2112 &&
                  sizeof(StoreLayout) == 1408,
              "a new layout needs a new version");

}  // namespace ringlet::metrics
