// Counters, gauges and histograms in shared memory, which `ringlet metrics` adds up for the host.
//
//   const ringlet::metrics::Counter samples("samples_total", "Samples.", {{"split", "train"}});
//   samples.add(64);
//
// Register a series once, and keep its handle. An update takes no lock, from any thread or from the
// child of a fork. Names are Prometheus's; a bad one is an invalid_argument Error.
#pragma once

#include <ringlet/types.hpp>

namespace ringlet::metrics {

struct Series;

/// A value may be any text. An empty one is the same as no label.
struct Label {
  std::string name;
  std::string value;
};
using Labels = std::vector<Label>;

/// A total. What a process has added stays when the process ends.
class RINGLET_EXPORT Counter {
 public:
  Counter(std::string_view name, std::string_view help, const Labels& labels = {});
  /// Throws if the amount is negative or not finite.
  void add(double amount = 1) const;

 private:
  Series* series_;
};

/// A level. The host's is the sum over the processes that live.
class RINGLET_EXPORT Gauge {
 public:
  Gauge(std::string_view name, std::string_view help, const Labels& labels = {});
  void set(double value) const noexcept;
  void add(double amount) const noexcept;

 private:
  Series* series_;
};

/// Counts values by the first bound that they do not exceed.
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

/// Processes of one job are added up. Unless it is named here or by RINGLET_METRICS_JOB, the job is
/// that of the process's first communicator. Series that are already registered move along.
RINGLET_EXPORT void set_job(std::string_view name);
RINGLET_EXPORT std::string job();

/// All of this user's jobs on the host, in Prometheus's text format.
RINGLET_EXPORT std::string text();

}  // namespace ringlet::metrics
