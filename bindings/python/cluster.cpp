// The cost model: ringlet.Cluster and ringlet.Estimate.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <ringlet/cluster.hpp>

#include "bindings/python/module.hpp"

namespace ringlet::python {
namespace {

using OptionalPath = std::optional<std::filesystem::path>;

void imagine_cluster(Cluster* self, int hosts, int ranks_per_host, int slices,
                     const std::string& pod, const OptionalPath& topology,
                     const OptionalPath& profile, const std::string& machine) {
  new (self) Cluster(
      {hosts, ranks_per_host, slices, pod, topology.value_or(""), profile.value_or(""), machine});
}

template <auto method>
auto for_call(const Cluster& self, std::string_view collective, std::size_t count,
              std::string_view dtype, std::string_view op, std::optional<std::string_view> codec) {
  return (self.*method)({.collective = collective_named(collective),
                         .count = count,
                         .type = data_type_named(dtype),
                         .op = op_named(op),
                         .codec = codec.value_or("")});
}

double time_of_exchange(const Cluster& self,
                        const std::vector<std::tuple<int, int, std::size_t>>& listed) {
  std::vector<Transfer> transfers;
  transfers.reserve(listed.size());
  for (const auto& [from, to, bytes] : listed) transfers.push_back({from, to, bytes});
  return self.exchange_time(transfers);
}

}  // namespace

void define_cluster(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Estimate>(module, "Estimate", doc::kEstimate)
      .def_ro("algorithm", &Estimate::algorithm)
      .def_ro("seconds", &Estimate::seconds)
      .def_ro("path_seconds", &Estimate::path_seconds)
      .def_ro("cpu_seconds", &Estimate::cpu_seconds)
      .def_ro("wire_seconds", &Estimate::wire_seconds)
      .def("__repr__", [](const Estimate& self) {
        return nb::str("Estimate({!r}, predicted {:g} s)").format(self.algorithm, self.seconds);
      });

  nb::class_<Cluster> cluster(module, "Cluster", doc::kCluster);
  const auto define_for_call = [&](const char* name, auto function) {
    cluster.def(name, function, "collective"_a, "count"_a = 0, "dtype"_a = "f32", nb::kw_only(),
                "op"_a = "sum", "codec"_a = nb::none(), WithoutGil());
  };
  define_for_call("estimate", for_call<&Cluster::estimate>);
  define_for_call("lower_bound", for_call<&Cluster::lower_bound>);
  cluster
      .def(
          "__init__",
          [](Cluster* self, const PythonCommunicator& comm) {
            new (self) Cluster(*comm.communicator->use());
          },
          "comm"_a)
      .def("__init__", imagine_cluster, nb::kw_only(), "hosts"_a = 0, "ranks_per_host"_a = 1,
           "slices"_a = 1, "pod"_a = "", "topology"_a = nb::none(), "profile"_a = nb::none(),
           "machine"_a = "")
      .def_prop_ro("size", &Cluster::size)
      .def("host_of", &Cluster::host_of, "rank"_a)
      .def("slice_of", &Cluster::slice_of, "rank"_a)
      .def(
          "subset",
          [](const Cluster& self, const std::vector<int>& ranks, bool alongside) {
            return self.subset(ranks, alongside);
          },
          "ranks"_a, "alongside"_a = false)
      .def("exchange_time", time_of_exchange, "transfers"_a)
      .def("copy_time", &Cluster::copy_time, "bytes"_a, "run_bytes"_a);
}

}  // namespace ringlet::python
