// Teams. ringlet/team.py documents them.
#include "bindings/python/team.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/signals.hpp"

namespace ringlet::python {
namespace {

std::unique_ptr<PythonTeam> join_team(const nb::kwargs& given) {
  TeamOptions options{.while_waiting = check_signals};
  read_option(given, "addresses", options.addresses);
  read_option(given, "name", options.name);
  read_option(given, "min_size", options.min_size);
  read_option(given, "checkpoints", options.checkpoints);
  for (const auto& [name, time] : {std::pair{"round_deadline", &options.round_deadline},
                                   {"checkpoint_interval", &options.checkpoint_interval},
                                   {"timeout", &options.timeout},
                                   {"peer_timeout", &options.peer_timeout}}) {
    double seconds = 0;
    read_option(given, name, seconds);
    *time = from_seconds<std::chrono::milliseconds>(seconds);
  }
  auto self = std::make_unique<PythonTeam>();
  options.on_change = [tell = nb::handle(given["on_change"].ptr())](const TeamChange& change) {
    const AcquiredGil gil;
    call_python(tell, nb::make_tuple(change.members, change.joined, change.left));
  };
  std::shared_ptr<Communicator> slice;
  if (!given["slice"].is_none())
    slice = nb::cast<const PythonCommunicator&>(given["slice"]).communicator->use();
  options.slice = slice.get();
  const ReleasedGil released;
  self->team = std::make_unique<Team>(join(options));
  return self;
}

/// `save` returns the text of its error, if it has had one.
void register_state(PythonTeam& self, const std::string& name, const nb::object& save,
                    const nb::object& load) {
  const auto call_save = [save = nb::handle(save)](const Team::Put& put, bool brief) {
    const AcquiredGil gil;
    const nb::object take = nb::cpp_function([&put](nb::handle part) {
      const Array array(part, Array::read);
      const ReleasedGil released;
      put({static_cast<const char*>(array.data()), array.count() * size_of(array.type())});
    });
    const nb::object error = call_python(save, nb::make_tuple(take, brief));
    if (!error.is_none()) refuse(nb::cast<std::string>(error));
  };
  const auto call_load = [load = nb::handle(load)](std::span<const std::string_view> parts,
                                                   bool brief) {
    const AcquiredGil gil;
    nb::list views;
    for (const std::string_view part : parts)
      views.append(nb::steal(
          PyMemoryView_FromMemory(const_cast<char*>(part.data()), std::ssize(part), PyBUF_READ)));
    call_python(load, nb::make_tuple(views, brief));
  };
  self.team->register_state(name, call_save, call_load);
}

}  // namespace

void define_team(nb::module_& module) {
  using Self = PythonTeam&;
  nb::class_<PythonTeam>(module, "Team")
      .def("name", [](Self self) { return self.team->name(); })
      .def("members", [](Self self) { return self.team->members(); })
      .def("rank", [](Self self) { return self.team->rank(); })
      .def(
          "leave", [](Self self) { self.team->leave(); }, WithoutGil())
      .def("require", [](Self self, const std::string& name,
                         const std::string& value) { self.team->require(name, value); })
      .def("register", register_state);
  module.def("join", join_team);
}

}  // namespace ringlet::python
