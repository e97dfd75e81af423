// Meshes, shardings and resharding.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <ringlet/sharding.hpp>

#include "bindings/python/module.hpp"

namespace ringlet::python {
namespace {

using namespace nb::literals;
using MeshSizes = std::vector<int>;
using AxisNames = std::optional<std::vector<std::string>>;

bool is_axis_list(nb::handle object) {
  return nb::isinstance<nb::tuple>(object) || nb::isinstance<nb::list>(object);
}

/// None, an axis, or a flat list of axes.
MeshAxes mesh_axes_from(nb::handle entry, const std::string& place) {
  MeshAxes axes;
  const auto add = [&](nb::handle axis) {
    if (nb::isinstance<nb::str>(axis)) {
      axes.emplace_back(nb::cast<std::string>(axis));
    } else if (int index = 0; !nb::isinstance<nb::bool_>(axis) && nb::try_cast(axis, index)) {
      axes.emplace_back(index);
    } else {
      refuse(place + ": expected an axis's name or index, not " + nb::repr(axis).c_str());
    }
  };
  if (is_axis_list(entry)) {
    for (const nb::handle axis : entry) add(axis);
  } else if (!entry.is_none()) {
    add(entry);
  }
  return axes;
}

PartitionSpec partition_spec_from(nb::handle entries) {
  if (nb::isinstance<nb::str>(entries) || PySequence_Check(entries.ptr()) == 0) {
    refuse(std::string("a spec has an entry for each dimension, such as (\"x\", None), not ") +
           nb::repr(entries).c_str());
  }
  PartitionSpec spec;
  for (const nb::handle entry : entries) {
    spec.push_back(mesh_axes_from(entry, "entry " + std::to_string(spec.size()) + " of the spec"));
  }
  return spec;
}

/// Gives the axes' names, or their indices if the mesh has no names.
nb::tuple axes_as_tuple(const Mesh& mesh, const std::vector<int>& axes) {
  nb::list list;
  for (const int axis : axes) {
    list.append(mesh.axis_names().empty() ? nb::cast(axis) : nb::cast(mesh.axis_names()[axis]));
  }
  return nb::tuple(list);
}

nb::tuple spec_as_tuple(const Sharding& layout) {
  nb::list entries;
  for (const std::vector<int>& axes : layout.spec()) {
    const nb::tuple entry = axes_as_tuple(layout.mesh(), axes);
    if (axes.size() > 1) {
      entries.append(entry);
    } else {
      entries.append(axes.empty() ? nb::none() : nb::object(entry[0]));
    }
  }
  return nb::tuple(entries);
}

nb::list box_as_list(const Box& box) {
  nb::list list;
  for (const Interval& interval : box) list.append(nb::make_tuple(interval.start, interval.stop));
  return list;
}

/// Outside the mesh, a shard is empty.
nb::tuple local_shape_on(const Sharding& layout, const TensorShape& shape, int device) {
  if (!layout.mesh().contains(device)) return nb::make_tuple(0);
  nb::list lengths;
  for (const Interval& interval : layout.slice(shape, device)) lengths.append(interval.size());
  return nb::tuple(lengths);
}

std::optional<PythonCommunicator> unless_empty(Communicator group) {
  return group ? std::optional(PythonCommunicator(std::move(group))) : std::nullopt;
}

Numbering numbering_for(bool ids) { return ids ? Numbering::ids : Numbering::positions; }

Cluster cluster_from(nb::handle ranks) {
  if (nb::isinstance<Cluster>(ranks)) return nb::cast<Cluster>(ranks);
  if (!nb::isinstance<PythonCommunicator>(ranks)) {
    throw nb::type_error("expected a Communicator or a Cluster");
  }
  return Cluster(*nb::cast<const PythonCommunicator&>(ranks).communicator->use());
}

Mesh hybrid_mesh_from(nb::handle devices, const MeshSizes& ici, const std::optional<MeshSizes>& dcn,
                      const AxisNames& axis_names) {
  const auto names = axis_names.value_or(AxisNames::value_type());
  if (!nb::isinstance<nb::iterable>(devices)) {
    return hybrid_mesh(cluster_from(devices), ici, dcn.value_or(MeshSizes()), names);
  }
  std::vector<Chip> chips;
  for (const nb::handle device : devices) {
    Chip& chip = chips.emplace_back();
    if (!is_axis_list(device) || nb::len(device) != 3 || !nb::try_cast(device[0], chip.id) ||
        !nb::try_cast(device[1], chip.slice) || !nb::try_cast(device[2], chip.coordinates)) {
      refuse(std::string("a device is (id, slice, (x, y, z)), not ") + nb::repr(device).c_str());
    }
  }
  return hybrid_mesh(chips, ici, dcn.value_or(MeshSizes()), names);
}

void define_mesh(nb::module_& module) {
  const auto make = [](Mesh* self, const MeshSizes& shape, const AxisNames& names,
                       const std::optional<MeshSizes>& ids) {
    new (self) Mesh(shape, names.value_or(AxisNames::value_type()), ids.value_or(MeshSizes()));
  };
  const auto communicator = [](const Mesh& self, const PythonCommunicator& world, nb::handle axes) {
    const MeshAxes along = mesh_axes_from(axes, "axes");
    const ReleasedGil released;
    return unless_empty(self.communicator(*world.communicator->use(), along));
  };
  const auto pickled = [](const Mesh& self) {
    return nb::make_tuple(nb::type<Mesh>(),
                          nb::make_tuple(self.shape(), self.axis_names(), self.device_ids()));
  };
  nb::class_<Mesh>(module, "Mesh", doc::kMesh)
      .def("__init__", make, "shape"_a, "axis_names"_a = nb::none(), "device_ids"_a = nb::none())
      .def_prop_ro("shape", [](const Mesh& self) { return nb::tuple(nb::cast(self.shape())); })
      .def_prop_ro("axis_names",
                   [](const Mesh& self) { return nb::tuple(nb::cast(self.axis_names())); })
      .def_prop_ro("device_ids", &Mesh::device_ids)
      .def_prop_ro("size", &Mesh::size)
      .def("coordinates", &Mesh::coordinates, "device"_a)
      .def(
          "groups",
          [](const Mesh& self, nb::handle axes) {
            return self.groups(mesh_axes_from(axes, "axes"));
          },
          "axes"_a)
      .def("communicator", communicator, "comm"_a, "axes"_a)
      .def("__eq__", &Mesh::operator==, nb::is_operator())
      .def("__hash__", [](nb::handle self) { return nb::hash(self.attr("shape")); })
      .def("__reduce__", pickled)
      .def("__repr__", [](nb::handle self) {
        return nb::str("Mesh({0.shape}, {0.axis_names}, {0.device_ids})").format(self);
      });
  module.def("hybrid_mesh", hybrid_mesh_from, "devices"_a, "ici"_a, "dcn"_a = nb::none(),
             "axis_names"_a = nb::none(), doc::kHybridMesh);
}

void define_layouts(nb::module_& module) {
  using Self = const Sharding&;
  const auto make = [](Sharding* self, const Mesh& mesh, nb::handle spec, nb::handle partial,
                       std::string_view uneven) {
    if (uneven != "xla" && uneven != "dtensor") refuse("uneven is \"xla\" or \"dtensor\"");
    new (self) Sharding(mesh, partition_spec_from(spec), mesh_axes_from(partial, "partial"),
                        uneven == "xla" ? Uneven::xla : Uneven::dtensor);
  };
  const auto from_hlo = [](std::string_view text, const Mesh& mesh, std::optional<std::size_t> ndim,
                           bool ids) {
    return Sharding::from_hlo(text, mesh, ndim, numbering_for(ids));
  };
  const auto slices = [](Self self, const TensorShape& shape) {
    nb::dict boxes;
    for (const auto& [device, box] : self.slices(shape)) boxes[nb::int_(device)] = box_as_list(box);
    return boxes;
  };
  const auto replicas = [](Self self, const PythonCommunicator& world) {
    return unless_empty(self.replicas(*world.communicator->use()));
  };
  const auto pickled = [](nb::handle self) {
    const nb::object bound =
        nb::module_::import_("functools")
            .attr("partial")(nb::type<Sharding>(), "partial"_a = self.attr("partial"),
                             "uneven"_a = self.attr("uneven"));
    return nb::make_tuple(bound, nb::make_tuple(self.attr("mesh"), self.attr("spec")));
  };
  nb::class_<Sharding>(module, "Sharding", doc::kSharding)
      .def("__init__", make, "mesh"_a, "spec"_a, nb::kw_only(), "partial"_a = nb::none(),
           "uneven"_a = "xla")
      .def_static("from_hlo", from_hlo, "text"_a, "mesh"_a, "ndim"_a = nb::none(), nb::kw_only(),
                  "ids"_a = false)
      .def(
          "hlo", [](Self self, bool ids) { return self.hlo(numbering_for(ids)); }, nb::kw_only(),
          "ids"_a = false)
      .def("shardy", &Sharding::shardy)
      .def_prop_ro("mesh", [](Self self) { return self.mesh(); })
      .def_prop_ro("spec", spec_as_tuple)
      .def_prop_ro("partial", [](Self self) { return axes_as_tuple(self.mesh(), self.partial()); })
      .def_prop_ro("uneven",
                   [](Self self) { return self.uneven() == Uneven::xla ? "xla" : "dtensor"; })
      .def("slices", slices, "shape"_a)
      .def("local_shape", local_shape_on, "shape"_a, "device"_a)
      .def("replication_groups", &Sharding::replication_groups)
      .def("replicas", replicas, "comm"_a, WithoutGil())
      .def("__eq__", &Sharding::operator==, nb::is_operator())
      .def("__hash__", [](Self self) { return nb::hash(spec_as_tuple(self)); })
      .def("__reduce__", pickled)
      .def("__repr__", [](Self self) { return "Sharding" + self.text(); });
  module.def("normalise_hlo", normalise_hlo, "text"_a, doc::kNormaliseHlo);
}

/// The core trusts its pointers, so the arrays are checked here.
struct PythonReshard {
  Reshard reshard;
  DataType type;
  nb::tuple input_shape;
  nb::tuple output_shape;
  bool running = false;  // Guarded by the GIL.

  void run(nb::handle x, nb::handle out) {
    const Operands arrays(x, out);
    expect_shape(x, input_shape, "input");
    expect_shape(out, output_shape, "output");
    arrays.expect_input(reshard.input_count());
    arrays.expect_output(reshard.output_count());
    if (arrays.type() != type) {
      refuse("the arrays are " + std::string(name_of(arrays.type())) + ", but the plan is for " +
             std::string(name_of(type)));
    }
    if (std::exchange(running, true)) refuse("this Reshard is running; each thread needs its own");
    try {
      const ReleasedGil released;
      reshard.run(arrays.in().data(), arrays.output.data());
    } catch (...) {
      running = false;
      throw;
    }
    running = false;
    arrays.output.write_back();
  }

  /// A flat array may stand for any shape.
  static void expect_shape(nb::handle array, const nb::tuple& wanted, const char* role) {
    const nb::tuple shape(nb::getattr(array, "shape", nb::tuple()));
    if (shape.size() <= 1 || wanted.equal(nb::make_tuple(0)) || shape.equal(wanted)) return;
    refuse(nb::str("the {} has shape {}, but this rank's shard has {}")
               .format(role, shape, wanted)
               .c_str());
  }
};

void define_reshard(nb::module_& module) {
  const auto make = [](PythonReshard* self, const PythonCommunicator& world, const Sharding& from,
                       const Sharding& to, const TensorShape& shape, nb::handle dtype) {
    const DataType type = nb::isinstance<nb::str>(dtype)
                              ? data_type_named(nb::cast<std::string>(dtype))
                              : Array::view(dtype, Array::read).type();
    Reshard planned = [&] {
      const ReleasedGil released;
      return Reshard(*world.communicator->use(), from, to, shape, type);
    }();
    new (self) PythonReshard{std::move(planned), type, local_shape_on(from, shape, world.rank),
                             local_shape_on(to, shape, world.rank)};
  };
  nb::class_<Move>(module, "Move", doc::kMove)
      .def_prop_ro("kind", [](const Move& self) { return name_of(self.kind); })
      .def_prop_ro("axes",
                   [](const Move& self) { return axes_as_tuple(self.result.mesh(), self.axes); })
      .def_ro("result", &Move::result)
      .def_ro("seconds", &Move::seconds)
      .def("__repr__", [](nb::handle self) {
        return nb::str("Move({0.kind}, {0.axes}, {0.result})").format(self);
      });
  nb::class_<PythonReshard>(module, "Reshard", doc::kReshard)
      .def("__init__", make, "comm"_a, "source"_a, "target"_a, "shape"_a, "dtype"_a)
      .def_prop_ro("moves", [](const PythonReshard& self) { return self.reshard.moves(); })
      .def_ro("input_shape", &PythonReshard::input_shape)
      .def_ro("output_shape", &PythonReshard::output_shape)
      .def("run", &PythonReshard::run, "x"_a, "out"_a);
  const auto plan = [](nb::handle ranks, const Sharding& from, const Sharding& to,
                       const TensorShape& shape, std::string_view dtype) {
    return plan_reshard(cluster_from(ranks), from, to, shape, data_type_named(dtype));
  };
  module.def("plan_reshard", plan, "comm"_a, "source"_a, "target"_a, "shape"_a, "dtype"_a,
             doc::kPlanReshard);
}

void define_parallelize(nb::module_& module) {
  using Bytes = std::size_t;
  const auto divide = [](nb::handle ranks, std::string_view scheme, int data, int pipeline,
                         int model, Bytes parameters, Bytes optimizer, Bytes activation,
                         Bytes saved, int layers, int batch, int microbatches, int allreduces,
                         double seconds, Bytes limit) {
    const Cluster cluster = cluster_from(ranks);
    const ReleasedGil released;
    return parallelize(cluster, scheme,
                       {parameters, optimizer, activation, saved, layers, batch, microbatches,
                        allreduces, seconds, limit},
                       {data, pipeline, model});
  };
  nb::class_<Parallelism>(module, "Parallelism", doc::kParallelism)
      .def_ro("mesh", &Parallelism::mesh)
      .def_ro("seconds", &Parallelism::seconds)
      .def_ro("memory_bytes", &Parallelism::memory_bytes);
  const TrainingStep step;
  module.def("parallelize", divide, "comm"_a, "scheme"_a, nb::kw_only(), "data"_a = 0,
             "pipeline"_a = 0, "model"_a = 0, "parameter_bytes"_a = 0, "optimizer_bytes"_a = 0,
             "activation_bytes"_a = 0, "saved_bytes"_a = 0, "layers"_a = 0, "batch"_a = 0,
             "microbatches"_a = step.microbatches,
             "allreduces_per_layer"_a = step.allreduces_per_layer, "compute_seconds"_a = 0.0,
             "memory_limit"_a = 0, doc::kParallelize);
}

}  // namespace

void define_sharding(nb::module_& module) {
  define_mesh(module);
  define_layouts(module);
  define_reshard(module);
  define_parallelize(module);
}

}  // namespace ringlet::python
