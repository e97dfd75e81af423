#include <ringlet/metrics.h>
#include <ringlet/metrics.hpp>

#include "bindings/c/arguments.hpp"
#include "bindings/c/errors.hpp"

struct ringlet_counter {
  ringlet::metrics::Counter value;
};
struct ringlet_gauge {
  ringlet::metrics::Gauge value;
};
struct ringlet_histogram {
  ringlet::metrics::Histogram value;
};

namespace ringlet::c {
namespace {

/// `extra` goes between the help and the labels.
template <class Handle, class... Extra>
void register_series(Handle** place, const char* name, const char* help,
                     const ringlet_label* labels, std::size_t count, const Extra&... extra) {
  hand_out(place, [&] {
    metrics::Labels list(count);
    for (std::size_t i = 0; i < count; ++i) {
      const ringlet_label& label = required(labels, "list of labels")[i];
      list[i] = {required(label.name, "label's name"), required(label.value, "label's value")};
    }
    return decltype(Handle::value)(required(name, "name"), required(help, "help"), extra..., list);
  });
}

}  // namespace
}  // namespace ringlet::c

using ringlet::c::guarded;
using ringlet::c::register_series;
using ringlet::c::required;

ringlet_code ringlet_counter_register(const char* name, const char* help,
                                      const ringlet_label* labels, size_t label_count,
                                      ringlet_counter** counter) {
  return guarded([&] { register_series(counter, name, help, labels, label_count); });
}

ringlet_code ringlet_gauge_register(const char* name, const char* help, const ringlet_label* labels,
                                    size_t label_count, ringlet_gauge** gauge) {
  return guarded([&] { register_series(gauge, name, help, labels, label_count); });
}

ringlet_code ringlet_histogram_register(const char* name, const char* help, const double* bounds,
                                        size_t bound_count, const ringlet_label* labels,
                                        size_t label_count, ringlet_histogram** histogram) {
  return guarded([&] {
    if (histogram != nullptr) *histogram = nullptr;
    if (bound_count > 0) required(bounds, "list of bounds");
    register_series(histogram, name, help, labels, label_count,
                    std::vector<double>(bounds, bounds + bound_count));
  });
}

ringlet_code ringlet_counter_add(const ringlet_counter* counter, double amount) {
  return guarded([&] { required(counter, "counter")->value.add(amount); });
}

ringlet_code ringlet_gauge_set(const ringlet_gauge* gauge, double value) {
  return guarded([&] { required(gauge, "gauge")->value.set(value); });
}

ringlet_code ringlet_gauge_add(const ringlet_gauge* gauge, double amount) {
  return guarded([&] { required(gauge, "gauge")->value.add(amount); });
}

ringlet_code ringlet_histogram_observe(const ringlet_histogram* histogram, double value) {
  return guarded([&] { required(histogram, "histogram")->value.observe(value); });
}

void ringlet_counter_free(ringlet_counter* counter) { delete counter; }
void ringlet_gauge_free(ringlet_gauge* gauge) { delete gauge; }
void ringlet_histogram_free(ringlet_histogram* histogram) { delete histogram; }

ringlet_code ringlet_metrics_set_job(const char* name) {
  return guarded([&] { ringlet::metrics::set_job(required(name, "name")); });
}

ringlet_code ringlet_metrics_job(const char** name) {
  return guarded([&] {
    thread_local std::string job;
    job = ringlet::metrics::job();
    *required(name, "place for the name") = job.c_str();
  });
}
