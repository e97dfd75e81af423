// A series as it lies in a writer slot: its description, and then its slot.
#pragma once

#include <ringlet/metrics.hpp>

#include <map>

#include "shm/metrics/layout.hpp"

namespace ringlet::metrics {

enum class Kind : std::uint8_t { counter, gauge, histogram };
std::string_view name_of(Kind kind);

/// The label that the reader gives every series.
inline constexpr std::string_view kJobLabel = "ringlet_job";

struct Description {
  Kind kind = Kind::counter;
  std::string name;
  std::string help;
  std::vector<std::string> labels;  ///< Names and values by turns, in the order of the names.
  std::vector<double> bounds;

  static void fields(auto& self, auto& visit) {
    visit(self.kind, self.name, self.help, self.labels, self.bounds);
  }
  /// Throws an invalid_argument Error for a bad name, label or bound.
  static Description checked(Kind kind, std::string_view name, std::string_view help,
                             const Labels& labels, const std::vector<double>& bounds);
  /// Equal for two descriptions whose updates go to one slot.
  std::string identity() const;
  /// The bytes before the slot.
  std::string head() const;
  std::size_t slot_bytes() const;
};

struct SeriesRecord {
  Description description;
  std::byte* slot;

  /// A counter's or a gauge's one value, or a histogram's sum and then its buckets.
  std::vector<double> values() const;
  void add(const std::vector<double>& values) const;
};

/// Appends the records in a writer slot's first `used` bytes. False if it stopped at a damaged one.
bool read_records(std::byte* writer_slot, std::size_t used, std::vector<SeriesRecord>& records);

std::uint64_t digest_of(std::string_view bytes);

}  // namespace ringlet::metrics
