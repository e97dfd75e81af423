// The arrays of one call. The core trusts its pointers, so their sizes are checked here.
#pragma once

#include <span>

#include "bindings/python/array.hpp"

namespace ringlet::python {

struct Operands {
  /// None stands for a buffer that this rank does not use. If `x` is `out`, the call is in place.
  Operands(nb::handle x, nb::handle out) {
    if (x.is_none() && out.is_none()) throw nb::type_error("expected an array, not None");
    if (!out.is_none()) output = Array(out, Array::write);
    in_place = x.is(out);
    if (!x.is_none() && !in_place) input = Array(x, Array::read);
    if (input && output && input.type() != output.type()) {
      refuse("the input is " + std::string(name_of(input.type())) + " but the output is " +
             std::string(name_of(output.type())));
    }
  }
  Operands() = default;

  const Array& in() const { return in_place ? output : input; }
  DataType type() const { return output ? output.type() : input.type(); }

  void expect_input(std::size_t count) const { expect("input", in(), count); }
  void expect_output(std::size_t count) const { expect("output", output, count); }

  Array input;
  Array output;
  bool in_place = false;

 private:
  static void expect(const char* role, const Array& array, std::size_t count) {
    if (array.count() == count) return;
    refuse(std::string("the ") + role + " has " + std::to_string(array.count()) +
           " elements, but the call needs " + std::to_string(count));
  }
};

}  // namespace ringlet::python
