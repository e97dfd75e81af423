// The aggregator, local steps and the balancer, on dicts of named arrays. The package
// ringlet.aggregation flattens trees into such dicts.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <ringlet/aggregation.hpp>

#include <cstring>
#include <map>
#include <set>

#include "bindings/python/exit.hpp"
#include "bindings/python/team.hpp"

namespace ringlet::python {
namespace {

constexpr std::string_view kParameters = "own/parameters/";

/// A dict's arrays, borrowed without a copy.
struct NamedArrays {
  NamedArrays() = default;
  NamedArrays(const nb::dict& named, Array::Access access, const nb::dict& codecs = {}) {
    for (const auto& [key, object] : named) {
      const auto name = nb::cast<std::string>(key);
      try {
        arrays.push_back(Array::view(object, access));
      } catch (const Error& error) {
        const bool read_only = std::strstr(error.what(), "read-only") != nullptr;
        refuse("the tensor \"" + name + "\": " + (read_only ? "it is read-only" : error.what()));
      }
      const Array& array = arrays.back();
      tensors.push_back({name, array.data(), array.type(), array.shape(), array.strides(),
                         codecs.contains(key) ? nb::str(codecs[key]).c_str() : ""});
    }
  }

  std::vector<Array> arrays;
  std::vector<Tensor> tensors;
};

std::vector<Tensor> forms_of(const nb::dict& like, const nb::dict& codecs) {
  std::vector<Tensor> forms = NamedArrays(like, Array::read, codecs).tensors;
  for (Tensor& form : forms) {
    form.data = nullptr;
    form.strides.clear();
  }
  return forms;
}

/// Admits one thread at a time to a core object, with the GIL released.
class Turnstile {
 public:
  template <class Body>
  auto pass(const Body& body) {
    const ReleasedGil released;
    const std::lock_guard lock(mutex_);
    if (inside_) refuse("it is in mid-call; a signal handler should only set a flag");
    inside_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> leave(&inside_, [](bool* flag) { *flag = false; });
    return body();
  }
  /// For read-only methods, which a callback may also use in the middle of a call.
  template <class Body>
  auto peek(const Body& body) {
    const ReleasedGil released;
    const std::lock_guard lock(mutex_);
    return body();
  }

 private:
  std::recursive_mutex mutex_;
  bool inside_ = false;
};

/// An Aggregator or a LocalSteps, with the Python arrays that it may read or write.
struct PythonSync {
  PythonSync() = default;
  PythonSync(const PythonSync&) = delete;
  ~PythonSync() {
    if (is_dropped_by_exit()) {
      keep_until_exit();
      return;
    }
    const nb::error_scope unwinding;
    {
      const ReleasedGil released;
      core.reset();
    }
    if (PyErr_Occurred() != nullptr) PyErr_WriteUnraisable(nullptr);  // Ctrl-C.
  }

  template <class Kind = Synchroniser, class Body>
  auto with(const Body& body) {
    return turnstile.pass([&] { return body(static_cast<Kind&>(*core)); });
  }

  /// `place` is a communicator or a team.
  template <class Kind, class Options>
  void make(nb::handle place, std::span<const Tensor> tensors, const Options& options) {
    if (nb::isinstance<PythonTeam>(place)) {
      Team& joined = *nb::cast<PythonTeam&>(place).team;
      core = turnstile.pass([&] { return std::make_unique<Kind>(joined, tensors, options); });
      return;
    }
    if (!nb::isinstance<PythonCommunicator>(place))
      throw nb::type_error("expected a Communicator or a Team");
    const auto& shared = nb::cast<const PythonCommunicator&>(place).communicator;
    core = turnstile.pass([&] { return std::make_unique<Kind>(*shared->use(), tensors, options); });
  }

  /// Leaks the core object, so that its calls go on. The exit status decides if they are awaited.
  void keep_until_exit() {
    struct Kept {
      NamedArrays parameters;
      nb::object borrow;
      std::multimap<std::string, NamedArrays> gradients;
      std::unique_ptr<Synchroniser> core;
      StartedCall started{{}, [this] { core.reset(); }};
    };
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): freeing arrays needs Python.
    new Kept{std::move(parameters), std::move(borrow), std::move(gradients), std::move(core)};
  }

  NamedArrays parameters;
  // Replaces `parameters` when they are on a device. This callback must keep the contiguous array
  // that it returns alive while the core uses it.
  nb::object borrow;
  std::multimap<std::string, NamedArrays> gradients;
  std::unique_ptr<Synchroniser> core;
  Turnstile turnstile;
};
struct PythonAggregator : PythonSync {
  std::map<std::string, Tensor> forms;
};
struct PythonLocalSteps : PythonSync {};
struct PythonBalancer {
  Balancer core;
  Turnstile turnstile = {};
};

/// Wraps `body` as a method whose arguments and result need no special conversion.
template <class Kind, class Result, class... Args,
          class Self = std::conditional_t<
              std::is_same_v<Kind, Aggregator>, PythonAggregator,
              std::conditional_t<std::is_same_v<Kind, LocalSteps>, PythonLocalSteps, PythonSync>>>
auto method(Result (*body)(Kind&, Args...)) {
  return [body](Self& self, Args... args) {
    return self.template with<Kind>([&](Kind& core) { return body(core, args...); });
  };
}

template <class Self, class Kind, class Result>
auto reader(Result (Kind::*read)() const) {
  return [read](Self& self) {
    return self.turnstile.peek([&] { return (static_cast<Kind&>(*self.core).*read)(); });
  };
}

template <class Options>
Options read_common_options(const nb::dict& given) {
  Options options;
  read_option(given, "feedback", options.feedback);
  read_option(given, "seed", options.seed);
  read_option(given, "name", options.name);
  return options;
}

std::unique_ptr<PythonAggregator> make_aggregator(nb::handle place, const nb::dict& like,
                                                  const nb::dict& codecs, const nb::kwargs& given) {
  auto options = read_common_options<AggregatorOptions>(given);
  options.op = op_named(nb::str(given["op"]).c_str());
  read_option(given, "mode", options.mode);
  read_option(given, "staleness", options.staleness);
  read_option(given, "exchange", options.exchange);
  read_option(given, "bucket_bytes", options.bucket_bytes);
  read_option(given, "agree", options.agree);
  read_option(given, "weights", options.weights);
  const std::vector<Tensor> forms = forms_of(like, codecs);
  auto self = std::make_unique<PythonAggregator>();
  for (const Tensor& form : forms) self->forms.emplace(form.name, form);
  self->make<Aggregator>(place, forms, options);
  return self;
}

std::unique_ptr<PythonLocalSteps> make_local_steps(nb::handle place, const nb::dict& parameters,
                                                   const nb::dict& codecs,
                                                   const nb::kwargs& given) {
  auto options = read_common_options<LocalOptions>(given);
  read_option(given, "local_steps", options.local_steps);
  read_option(given, "outer_lr", options.outer_lr);
  read_option(given, "outer_momentum", options.outer_momentum);
  read_option(given, "controls", options.controls);
  read_option(given, "warmup_steps", options.warmup_steps);
  read_option(given, "max_rounds", options.max_rounds);
  read_option(given, "participation", options.participation);
  read_option(given, "fragments", options.fragments);
  read_option(given, "overlap", options.overlap);
  read_option(given, "blend", options.blend);
  read_option(given, "part_bytes", options.part_bytes);
  read_option(given, "keep", options.keep);
  read_option(given, "error_decay", options.error_decay);
  auto self = std::make_unique<PythonLocalSteps>();
  self->borrow = given["borrow"];
  if (self->borrow.is_none()) {
    self->parameters = NamedArrays(parameters, Array::write, codecs);
  } else {
    options.borrow = [borrow = nb::handle(self->borrow)](std::string_view name, auto access) {
      const AcquiredGil gil;
      const nb::object array =
          call_python(borrow, nb::make_tuple(std::string(name), static_cast<int>(access)));
      return Array::view(array, Array::read).data();
    };
  }
  const auto tensors = options.borrow ? forms_of(parameters, codecs) : self->parameters.tensors;
  self->make<LocalSteps>(place, tensors, options);
  return self;
}

/// Checks all gradients first, so that a bad one cannot stop a round after others have changed.
void check_round(const PythonAggregator& self, const nb::dict& named, bool needs_all) {
  std::set<const void*> addresses;
  const NamedArrays gradients(named, Array::write);
  for (const Tensor& tensor : gradients.tensors) {
    const auto form = self.forms.find(tensor.name);
    if (form == self.forms.end()) refuse("no tensor is named \"" + tensor.name + '"');
    if (form->second.type != tensor.type || form->second.shape != tensor.shape)
      refuse("the tensor \"" + tensor.name + "\" has another type or shape than in like");
    if (tensor.count() > 0 && !addresses.insert(tensor.data).second)
      refuse("the tensor \"" + tensor.name + "\" is one array with another; give it once");
  }
  for (const auto& [name, form] : self.forms) {
    if (needs_all && !named.contains(name.c_str()))
      refuse("the tensor \"" + name + "\" is missing");
  }
}

// The aggregator may write to an array until another is submitted under its name, so we keep it
// alive. After a failure, the aggregator may point to the old array or the new, so we keep both.
void submit_gradient(PythonAggregator& self, const std::string& name, nb::handle object) {
  nb::dict named;
  named[name.c_str()] = object;
  NamedArrays gradient(named, Array::write);
  try {
    self.with<Aggregator>([&](Aggregator& core) { core.submit(gradient.tensors[0]); });
  } catch (...) {
    if (self.core->state() == Synchroniser::State::failed)
      self.gradients.emplace(name, std::move(gradient));
    throw;
  }
  self.gradients.erase(name);
  self.gradients.emplace(name, std::move(gradient));
}

/// Returns copies of the state, without the caller's parameters. All other arrays are contiguous.
nb::dict state_dict(PythonSync& self) {
  nb::dict state;
  self.with([&](Synchroniser& core) {
    const std::vector<Tensor> arrays = core.arrays();
    const AcquiredGil gil;
    for (const Tensor& array : arrays) {
      if (array.name.starts_with(kParameters)) continue;
      const bool real = array.type >= DataType::f16;
      const nb::dlpack::dtype type{static_cast<std::uint8_t>(real ? nb::dlpack::dtype_code::Float
                                                                  : nb::dlpack::dtype_code::UInt),
                                   static_cast<std::uint8_t>(8 * size_of(array.type)), 1};
      const nb::ndarray<nb::numpy> view(array.data, array.shape.size(), array.shape.data(), {},
                                        nullptr, type);
      state[array.name.c_str()] = nb::cast(view, nb::rv_policy::copy);
    }
  });
  return state;
}

/// If the state includes parameters, they are checked and restored with the rest.
void load_state_dict(PythonSync& self, const nb::dict& state) {
  NamedArrays saved;
  try {
    saved = NamedArrays(state, Array::read);
  } catch (...) {  // The other ranks wait in restore, and must refuse too.
    const Tensor unreadable{"unreadable", nullptr, DataType::byte, {0}};
    try {
      self.with([&](Synchroniser& core) { core.restore({&unreadable, 1}); });
    } catch (const Error& refusal) {
      if (refusal.code() != ErrorCode::invalid_argument) throw;
    }
    throw;
  }
  for (Tensor parameter : self.parameters.tensors) {
    parameter.name.insert(0, kParameters);
    if (!saved.arrays.empty() && !state.contains(parameter.name.c_str()))
      saved.tensors.push_back(std::move(parameter));
  }
  self.with([&](Synchroniser& core) { core.restore(saved.tensors); });
}

void define_synchronisers(nb::module_& module) {
  nb::class_<PythonSync>(module, "Synchroniser")
      .def("state", [](PythonSync& self) { return std::string(name_of(self.core->state())); })
      .def("statistics",
           [](PythonSync& self) {
             const Statistics s = self.core->statistics();
             return nb::make_tuple(s.rounds, s.gradients, s.mean_seconds, s.waited_seconds,
                                   s.bytes_sent, s.bytes_received);
           })
      .def("chosen_codec", [](PythonSync& self) { return std::string(self.core->chosen_codec()); })
      .def("join", method(+[](Synchroniser& core, const PythonCommunicator& to) {
             core.join(*to.communicator->use());
           }))
      .def("state_dict", state_dict)
      .def("load_state_dict", load_state_dict)
      .def("save", method(+[](Synchroniser& core, const std::string& path) { core.save(path); }))
      .def("load", method(+[](Synchroniser& core, const std::string& path) { core.load(path); }));

  nb::class_<PythonAggregator, PythonSync>(module, "Aggregator")
      .def_static("make", make_aggregator)
      .def("set_weight", method(+[](Aggregator& core, double weight) { core.set_weight(weight); }))
      .def("check_round", check_round)
      .def("submit", submit_gradient)
      .def("wait", method(+[](Aggregator& core) { return core.wait(); }))
      .def("wait_for",
           method(+[](Aggregator& core, const std::string& name) { core.wait_for(name); }))
      .def("drain", method(+[](Aggregator& core) { return core.drain(); }))
      .def("release",
           [](PythonAggregator& self, const std::string& name) { self.gradients.erase(name); })
      .def("undo", method(+[](Aggregator& core) { core.undo(); }))
      .def("rebuild", method(+[](Aggregator& core) { core.rebuild(); }))
      .def("staleness", method(+[](Aggregator& core) { return core.staleness(); }))
      .def("rounds", reader<PythonAggregator>(&Aggregator::rounds))
      .def("buckets", [](PythonAggregator& self) {
        nb::list all;
        for (const Bucket& b :
             self.with<Aggregator>([](Aggregator& core) { return core.buckets(); }))
          all.append(nb::make_tuple(b.id, b.bytes, static_cast<int>(b.fill), b.tensors));
        return all;
      });

  nb::class_<PythonLocalSteps, PythonSync>(module, "LocalSteps")
      .def_static("make", make_local_steps)
      .def("correct",
           [](PythonLocalSteps& self, const nb::dict& named) {
             const NamedArrays gradients(named, Array::write);
             self.with<LocalSteps>([&](LocalSteps& core) { core.correct(gradients.tensors); });
           })
      .def("set_control",
           [](PythonLocalSteps& self, const nb::dict& named) {
             const NamedArrays gradients(named, Array::read);
             self.with<LocalSteps>([&](LocalSteps& core) { core.set_control(gradients.tensors); });
           })
      .def("step", method(+[](LocalSteps& core, double rate, std::optional<double> weight) {
             return weight ? core.step(rate, *weight) : core.step(rate);
           }),
           nb::arg(), nb::arg().none())
      .def("synchronise", method(+[](LocalSteps& core) { core.synchronise(); }))
      .def("takes_part", reader<PythonLocalSteps>(&LocalSteps::takes_part))
      .def("rounds", reader<PythonLocalSteps>(&LocalSteps::rounds))
      .def("finished", reader<PythonLocalSteps>(&LocalSteps::finished));
}

}  // namespace

void define_aggregation(nb::module_& module) {
  define_synchronisers(module);
  nb::class_<PythonBalancer>(module, "Balancer")
      .def(
          "__init__",
          [](PythonBalancer* self, const PythonCommunicator& communicator, std::size_t batch,
             int policy) {
            new (self) PythonBalancer{Balancer(*communicator.communicator->use(), batch,
                                               static_cast<Balancer::Policy>(policy))};
          },
          WithoutGil())
      .def("share",
           [](PythonBalancer& self) {
             const auto share = self.turnstile.pass([&] { return self.core.share(); });
             return nb::make_tuple(share.first, share.count);
           })
      .def("update", [](PythonBalancer& self, double seconds) {
        self.turnstile.pass([&] { self.core.update(seconds); });
      });
}

}  // namespace ringlet::python
