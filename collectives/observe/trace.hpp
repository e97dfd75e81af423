// A rank's calls in the JSON trace format that Perfetto opens. It is written as the calls end, and
// Perfetto also takes one that a kill has left without its closing bracket.
#pragma once

#include "base/descriptor.hpp"
#include "collectives/observe/recorder.hpp"

namespace ringlet::observe {

/// Times are host_seconds. What goes wrong is a warning, and ends the trace.
class Trace {
 public:
  Trace(std::string path, int rank);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// A communicator's collectives have a track, whose number is 0 until its first.
  void add_collective(int& track, const Members& members, const Entry& entry, const Record& record,
                      double begin, double end) noexcept;
  void add_tagged(const std::string& communicator, const Tally& tally, int peer, std::int64_t tag,
                  std::size_t bytes, double begin, double end);
  void flush();

 private:
  void stop(std::string_view why);
  double microseconds(double time) const { return (time + clock_offset_) * 1e6; }

  std::string path_;
  int pid_;  // Viewers take 0 for the idle process.
  double clock_offset_;
  Descriptor file_;
  std::string buffer_;
  std::size_t written_ = 0;
  int tracks_ = 0;
  std::uint64_t tagged_ = 0;
};

}  // namespace ringlet::observe
