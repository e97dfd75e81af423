// Reads the host's stores. A reader takes no lock and writes nothing, so its death harms nobody. A
// store or writer slot that is cut short, corrupt or of another version is counted as damaged, and
// the rest is still read.
#pragma once

#include "shm/metrics/record.hpp"
#include "shm/metrics/status.hpp"

namespace ringlet::metrics {

struct Sample {
  Description description;
  std::vector<double> values;  ///< As SeriesRecord::values.
};

struct RankReading {
  RankStatus status;
  enum State : std::uint8_t { lives, left, died } state;
};

struct JobReading {
  std::string name;
  std::vector<Sample> samples;     ///< Each writer slot's own, not yet added up.
  std::vector<RankReading> ranks;  ///< An ended one stays until its writer slot is reused.
  double writers = 0;
  double lost_writers = 0;
  double dropped_updates = 0;
};

struct HostReading {
  std::vector<JobReading> jobs;
  double damaged = 0;  ///< Stores and writer slots that could not be read in full.
};

HostReading read_host();

std::string prometheus_text(const HostReading& host);

/// With U+FFFD for each byte that is not part of well-formed UTF-8.
std::string valid_utf8(std::string_view text);

}  // namespace ringlet::metrics
