// The counters, gauges and histograms of ringlet.metrics.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <ringlet/metrics.hpp>

#include "bindings/python/module.hpp"

namespace ringlet::python {
namespace {

/// Converts any object with str(). The result need not be valid Unicode, as with some file names.
std::string label_text(nb::handle value) {
  const nb::bytes bytes(nb::str(value).attr("encode")("utf-8", "backslashreplace"));
  return {bytes.c_str(), bytes.size()};
}

metrics::Labels labels_from(nb::handle mapping) {
  metrics::Labels labels;
  if (mapping.is_none()) return labels;
  if (!nb::hasattr(mapping, "items")) throw nb::type_error("labels must be a mapping");
  for (const nb::handle item : mapping.attr("items")())
    labels.push_back({label_text(item[0]), label_text(item[1])});
  return labels;
}

template <class Handle>
nb::class_<Handle> define_series(nb::module_& module, const char* type, const char* docstring) {
  return nb::class_<Handle>(module, type, docstring)
      .def(
          "__init__",
          [](Handle* self, std::string_view name, std::string_view help, nb::handle labels) {
            new (self) Handle(name, help, labels_from(labels));
          },
          nb::arg("name"), nb::arg("help"), nb::arg("labels") = nb::none());
}

}  // namespace

void define_metrics(nb::module_& module) {
  using metrics::Counter, metrics::Gauge, metrics::Histogram;
  define_series<Counter>(module, "Counter", doc::kCounter)
      .def("add", &Counter::add, nb::arg("amount") = 1);
  define_series<Gauge>(module, "Gauge", doc::kGauge)
      .def("set", &Gauge::set, nb::arg("value"))
      .def("add", &Gauge::add, nb::arg("amount"));
  nb::class_<Histogram>(module, "Histogram", doc::kHistogram)
      .def(
          "__init__",
          [](Histogram* self, std::string_view name, std::string_view help,
             const std::vector<double>& bounds,
             nb::handle labels) { new (self) Histogram(name, help, bounds, labels_from(labels)); },
          nb::arg("name"), nb::arg("help"), nb::arg("bounds"), nb::arg("labels") = nb::none())
      .def("observe", &Histogram::observe, nb::arg("value"));
  module.def("set_job", metrics::set_job, nb::arg("name"), doc::kSetJob);
  module.def("job", metrics::job, doc::kJob);
  module.def("text", metrics::text, WithoutGil(), doc::kText);
}

}  // namespace ringlet::python
