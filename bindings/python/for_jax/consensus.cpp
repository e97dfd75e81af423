// The core's votes, for ringlet.jax, whose hosts must all fail or all go on.
#include "aggregation/consensus.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/module.hpp"

namespace ringlet::python {
namespace {

using Self = const PythonCommunicator&;

Error error_from(nb::handle exception) {
  ErrorCode code = ErrorCode::aborted;
  for (const auto [number, type] :
       nb::dict(nb::module_::import_("ringlet._errors").attr("BY_CODE"))) {
    if (type.is(exception.type())) code = static_cast<ErrorCode>(nb::cast<int>(number));
  }
  return {code, nb::str(exception).c_str()};
}

void share(Self self, nb::handle exception) {
  const auto own = exception.is_none() ? std::nullopt : std::optional(error_from(exception));
  const std::optional<Error> first = [&] {
    const ReleasedGil released;
    return aggregation::first_error(*self.communicator->use(), own);
  }();
  if (!own && first) throw Error(*first);
  if (!own) return;
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

void decide(Self self, nb::handle exception) {
  if (const ReleasedGil released; self.communicator->use()->agree(exception.is_none())) return;
  share(self, exception);
  throw Error(ErrorCode::aborted, "another host failed");
}

}  // namespace

void define_consensus(nb::module_& module) {
  module.def("share", share, nb::arg(), nb::arg().none());
  module.def("decide", decide, nb::arg(), nb::arg().none());
  module.def(
      "text_from",
      [](Self self, int root, const std::string& text) {
        return aggregation::text_from_rank(*self.communicator->use(), root, text);
      },
      WithoutGil());
  module.def(
      "expect_same",
      [](Self self, const std::string& subject, const aggregation::Terms& terms,
         const std::vector<std::string>& names) {
        aggregation::expect_same(*self.communicator->use(), subject, terms, names);
      },
      WithoutGil());
}

}  // namespace ringlet::python
