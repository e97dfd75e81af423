// What the parts of the extension module share.
#pragma once

#include <cmath>

#include "bindings/python/calls.hpp"
#include "bindings/python/docstrings.hpp"
#include "bindings/python/interpreter.hpp"

namespace ringlet::python {

using WithoutGil = nb::call_guard<ReleasedGil>;

struct PythonCommunicator : Calls {
  explicit PythonCommunicator(Communicator from) : Calls{nullptr, from.rank(), from.size(), run} {
    communicator = std::make_shared<SharedCommunicator>(std::move(from));
  }
};

template <class Duration>
Duration from_seconds(double seconds) {
  constexpr double kForever = 200 * 365.0 * 24 * 3600;  // It fits 64 bits of nanoseconds.
  if (std::isnan(seconds) || seconds < 0) refuse("a time must be 0 or more seconds");
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(seconds, kForever)));
}

template <class T>
void read_option(const nb::dict& given, const char* name, T& value) {
  if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(nb::cast<int>(given[name]));
  } else if (!nb::try_cast(given[name], value)) {
    refuse(std::string(name) + " cannot be " + nb::repr(given[name]).c_str());
  }
}

// Each fills the submodule of its name.
void define_metrics(nb::module_& module);
void define_compression(nb::module_& module);
void define_aggregation(nb::module_& module);
void define_consensus(nb::module_& module);
void define_team(nb::module_& module);
void define_sharding(nb::module_& module);
void define_cluster(nb::module_& module);

}  // namespace ringlet::python
