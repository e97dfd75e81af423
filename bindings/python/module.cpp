// The extension module: start-up, communicators, requests and errors.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <sys/socket.h>

#include <future>
#include <thread>

#include "bindings/python/module.hpp"
#include "bindings/python/prepared.hpp"
#include "bindings/python/signals.hpp"

namespace ringlet::python {
namespace {

using namespace nb::literals;

/// The wait for a launcher or a rendezvous cannot be interrupted. So it runs in its own thread,
/// which is abandoned after Ctrl-C.
Communicator init_interruptibly(std::function<Communicator()> join) {
  std::packaged_task<Communicator()> task(std::move(join));
  auto joined = task.get_future();
  std::thread(std::move(task)).detach();
  while (joined.wait_for(kSignalPeriod) != std::future_status::ready) check_signals();
  return joined.get();
}

Store store_from(nb::handle store) {
  return {.set =
              [store](const std::string& key, const std::string& value) {
                const AcquiredGil gil;
                call_python(store.attr("set"),
                            nb::make_tuple(key, nb::bytes(value.data(), value.size())));
              },
          .get =
              [store](const std::string& key) {
                const AcquiredGil gil;
                const nb::bytes value(call_python(store.attr("get"), nb::make_tuple(key)));
                return std::string(value.c_str(), value.size());
              }};
}

PythonCommunicator init(std::optional<int> rank, std::optional<int> size, nb::handle store,
                        const std::optional<std::string>& rendezvous, const std::string& name,
                        double timeout, double peer_timeout, std::string_view sums) {
  if (sums != "fastest" && sums != "invariant") refuse("init: sums must be fastest or invariant");
  const Options options{
      .name = name,
      .timeout = from_seconds<std::chrono::milliseconds>(timeout),
      .peer_timeout = from_seconds<std::chrono::milliseconds>(peer_timeout),
      .while_waiting = check_signals,
      .sums = sums == "invariant" ? Options::Sums::invariant : Options::Sums::fastest};
  const bool by_store = !store.is_none();
  const bool numbered = by_store || rendezvous;
  if (rank.has_value() != numbered || size.has_value() != numbered || (by_store && rendezvous)) {
    refuse("init: pass all of rank, size and store or rendezvous, or none");
  }
  const ReleasedGil released;
  if (by_store) return PythonCommunicator(ringlet::init(*rank, *size, store_from(store), options));
  return PythonCommunicator(init_interruptibly([=] {
    return rendezvous ? ringlet::init(*rank, *size, *rendezvous, options) : ringlet::init(options);
  }));
}

/// Takes the communicator out of a capsule from the PyTorch backend, another extension module.
PythonCommunicator adopt(const nb::capsule& capsule) {
  void* const held = PyCapsule_GetPointer(capsule.ptr(), "ringlet::Communicator");
  if (held == nullptr) throw nb::python_error();
  return PythonCommunicator(std::move(*static_cast<Communicator*>(held)));
}

/// Whether `error` comes from sys.exit() or sys.exit(0).
bool is_normal_exit(nb::handle error) {
  if (PyErr_GivenExceptionMatches(error.ptr(), PyExc_SystemExit) == 0) return false;
  const nb::object code = error.attr("code");
  return code.is_none() || (PyLong_Check(code.ptr()) != 0 && code.equal(nb::int_(0)));
}

void define_communicator(nb::module_& module) {
  using Self = const PythonCommunicator&;
  const auto split = [](Self self, std::optional<int> colour, int key) {
    Communicator part = self.communicator->use()->split(colour.value_or(-1), key);
    return part ? std::optional(PythonCommunicator(std::move(part))) : std::nullopt;
  };
  // A vote is any object with a truth value, such as a NumPy or PyTorch scalar.
  const auto agree = [](Self self, nb::handle vote) {
    const int yes = PyObject_IsTrue(vote.ptr());
    if (yes < 0) throw nb::python_error();
    const ReleasedGil released;
    return self.communicator->use()->agree(yes != 0);
  };
  const auto leave = [](Self self, nb::handle type, nb::handle error, nb::handle) {
    const bool failed = !type.is_none() && !is_normal_exit(error);
    const ReleasedGil released;
    // The other ranks may be waiting in a call that this one will now never make.
    if (failed) self.communicator->abort("it raised an exception");
    self.communicator->close();
  };

  nb::class_<PythonCommunicator, Calls>(module, "Communicator", nb::is_weak_referenceable(),
                                        doc::kCommunicator)
      .def_ro("rank", &Calls::rank)
      .def_ro("size", &Calls::size)
      .def_prop_ro(
          "start",
          [](Self self) {
            return Calls{self.communicator, self.rank, self.size, Calls::start};
          },
          doc::kStart)
      .def_prop_ro(
          "prepare",
          [](Self self) {
            return Calls{self.communicator, self.rank, self.size, Calls::prepare};
          },
          doc::kPrepare)
      .def(
          "host_of", [](Self self, int rank) { return self.communicator->use()->host_of(rank); },
          "rank"_a, doc::kHostOf)
      .def("split", split, "colour"_a.none(), "key"_a = 0, WithoutGil(), doc::kSplit)
      .def(
          "duplicate",
          [](Self self) { return PythonCommunicator(self.communicator->use()->duplicate()); },
          WithoutGil(), doc::kDuplicate)
      // For ringlet.jax's compiled calls, which reach the communicator through ctypes.
      .def("_address",
           [](Self self) { return reinterpret_cast<std::uintptr_t>(&*self.communicator->use()); })
      .def(
          "subset",
          [](Self self, const std::vector<int>& members, std::uint64_t tag) {
            return PythonCommunicator(self.communicator->use()->subset(members, tag));
          },
          "members"_a, "tag"_a = 0, WithoutGil(), doc::kSubset)
      .def_prop_ro(
          "parent_ranks", [](Self self) { return self.communicator->use()->parent_ranks(); },
          doc::kParentRanks)
      .def("agree", agree, "yes"_a, doc::kAgree)
      .def(
          "shrink",
          [](Self self) { return PythonCommunicator(self.communicator->use()->shrink()); },
          WithoutGil(), doc::kShrink)
      .def(
          "abort", [](Self self, const std::string& reason) { self.communicator->abort(reason); },
          "reason"_a, WithoutGil(), doc::kAbort)
      .def(
          "close", [](Self self) { self.communicator->close(); }, WithoutGil(), doc::kClose)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", leave, nb::arg().none(), nb::arg().none(), nb::arg().none());
}

void define_request(nb::module_& module) {
  nb::class_<Status>(module, "Status", doc::kStatus)
      .def_ro("source", &Status::source)
      .def_ro("tag", &Status::tag)
      .def_ro("bytes", &Status::bytes);

  nb::class_<PreparedCall>(module, "Persistent", doc::kPersistent)
      .def("run", &PreparedCall::run)
      .def("start", &PreparedCall::start);

  nb::class_<PendingCall>(module, "Request", doc::kRequest)
      .def("wait", &PendingCall::wait, doc::kWait)
      .def(
          "wait_for",
          [](PendingCall& self, double seconds) {
            return self.wait_for(from_seconds<std::chrono::nanoseconds>(seconds));
          },
          "seconds"_a, doc::kWaitFor);
}

nb::ndarray<nb::numpy, std::uint8_t> allocate_array(std::size_t bytes) {
  void* buffer = allocate(bytes);
  return {buffer, {bytes}, nb::capsule(buffer, deallocate)};
}

/// The core logs while it holds its locks, and must not wait for the GIL then. So each line goes to
/// a socket, as a byte for its level and then its text. A negative `socket` restores stderr.
void log_to(int socket) {
  if (socket < 0) return set_log_sink({});
  set_log_sink([socket, owner = getpid()](LogLevel level, std::string_view line) {
    const std::string message = static_cast<char>(level) + std::string(line);
    if (getpid() != owner ||
        ::send(socket, message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
      std::fprintf(stderr, "ringlet: %s\n", message.c_str() + 1);
  });
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Interrupted&) {  // Its Python exception is already set.
  } catch (const Error& error) {
    const nb::object type =
        nb::module_::import_("ringlet._errors").attr("BY_CODE")[nb::int_(int(error.code()))];
    PyErr_SetObject(type.ptr(),
                    call_python(type, nb::make_tuple(error.what(), error.ranks())).ptr());
  }
}

}  // namespace

void define_module(nb::module_& module) {
  // Daemon threads and tracebacks rightly keep objects until the end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  define_request(module);
  define_calls(module);
  define_communicator(module);
  for (const auto& [name, define] : {std::pair{"metrics", &define_metrics},
                                     {"compression", &define_compression},
                                     {"aggregation", &define_aggregation},
                                     {"consensus", &define_consensus},
                                     {"team", &define_team},
                                     {"sharding", &define_sharding},
                                     {"cluster", define_cluster}}) {
    nb::module_ part = module.def_submodule(name);
    define(part);
  }

  const Options defaults;
  const auto seconds = [](auto time) { return std::chrono::duration<double>(time).count(); };
  module.def("init", init, nb::kw_only(), "rank"_a = nb::none(), "size"_a = nb::none(),
             "store"_a = nb::none(), "rendezvous"_a = nb::none(), "name"_a = defaults.name,
             "timeout"_a = seconds(defaults.timeout),
             "peer_timeout"_a = seconds(defaults.peer_timeout), "sums"_a = "fastest", doc::kInit);
  module.def(
      "algorithms", [](std::string_view name) { return algorithms(collective_named(name)); },
      "collective"_a, doc::kAlgorithms);
  module.def("_adopt", adopt);
  module.def("_log_to", log_to, WithoutGil());
  module.def("_abort_started", StartedCall::abort_all, WithoutGil());
  module.def("_python_ends", [] { finalising_thread = std::this_thread::get_id(); });
  module.def("allocate", allocate_array, "bytes"_a, doc::kAllocate);
  module.def("trim_memory", trim_memory, WithoutGil(), doc::kTrimMemory);
  module.def("version", version);
}

}  // namespace ringlet::python

NB_MODULE(_core, module) { ringlet::python::define_module(module); }
