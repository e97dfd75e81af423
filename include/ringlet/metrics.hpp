// Counters, gauges and histograms in shared memory, which `ringlet metrics` adds up for the host.
//
//   const ringlet::metrics::Counter samples("samples_total", "Samples.", {{"split", "train"}});
//   samples.add(64);
//
// Register a series once, and keep its handle; no communicator is needed. An update takes no lock,
// and works from any thread or from the child of a fork. Names follow Prometheus's rules, and a bad
// name is an invalid_argument Error. Series with the same job, name and labels are summed.
//
// On each host, a job may have 1024 writing processes at once. Each has 256 kB, enough for about
// 1300 counters or 370 histograms, and inherits the series of the ended process whose place it
// takes. The store grows only while a quarter of /dev/shm, or 16 MB, stays free. Updates beyond a
// limit are dropped and counted, and the first series that is refused gets a warning.
#pragma once

#include <ringlet/types.hpp>

namespace ringlet::metrics {

struct Series;

/// A label's value may be any text; bytes that are not UTF-8 are shown as U+FFFD. An empty value is
/// the same as no label.
struct Label {
  std::string name;
  std::string value;
};
using Labels = std::vector<Label>;

/// A total that only rises. What a process has added stays when the process ends.
class RINGLET_EXPORT Counter {
 public:
  Counter(std::string_view name, std::string_view help, const Labels& labels = {});
  /// Throws if the amount is negative or not finite.
  void add(double amount = 1) const;

 private:
  Series* series_;
};

/// A value that may rise and fall. The host reports the sum over its living processes.
class RINGLET_EXPORT Gauge {
 public:
  Gauge(std::string_view name, std::string_view help, const Labels& labels = {});
  void set(double value) const noexcept;
  void add(double amount) const noexcept;

 private:
  Series* series_;
};

/// Counts each value in the bucket of the first bound that the value does not exceed. If processes
/// give one histogram different bounds, only the bounds that they all have are shown.
class RINGLET_EXPORT Histogram {
 public:
  /// Up to 62 finite bounds, in rising order.
  Histogram(std::string_view name, std::string_view help, const std::vector<double>& bounds,
            const Labels& labels = {});
  /// A NaN counts as a dropped update.
  void observe(double value) const noexcept;

 private:
  Series* series_;
};

/// Names this process's job, in 1 to 255 bytes. The processes of one job are added up. Series that
/// are already registered move to the new job. Without this call or RINGLET_METRICS_JOB, the job is
/// the id of the process's first communicator, in 16 hex digits. A forked child stays in its
/// parent's job, and a spawned child joins it by passing the parent's job() here.
///
/// An unnamed job's metrics are removed when its last process exits or, if that process was killed,
/// when the next job starts. A named job's metrics stay for at least 10 minutes after its last
/// process has left, and go when another job starts or ends after that.
RINGLET_EXPORT void set_job(std::string_view name);
RINGLET_EXPORT std::string job();

/// All of this user's jobs on the host, in Prometheus's text format.
RINGLET_EXPORT std::string text();

}  // namespace ringlet::metrics
