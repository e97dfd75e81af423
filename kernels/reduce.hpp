// Element-wise reduction of several arrays, vectorised for the CPU that runs it.
#pragma once

#include <ringlet/types.hpp>

#include <span>

namespace ringlet {

/// An array of elements, or of partials: unfinished reductions, which may be wider.
struct Operand {
  const std::byte* data;
  bool partial;
};

/// One pass over memory: combine the operands from left to right, and write the result.
///
/// Pointers need no alignment, and nothing outside the arrays is touched. A destination may be the
/// very address of an operand whose items are at least as wide; no other overlap is allowed.
struct Combination {
  std::span<const Operand> operands;  ///< One or more.
  std::size_t count = 0;
  std::byte* result = nullptr;
  std::byte* copy = nullptr;  ///< A second destination, or null.
  /// Write elements (divided, scaled and rounded once, with one NaN) instead of partials.
  bool finish = false;
  /// `result` will not be read soon, so it may bypass the cache. It is fenced on return.
  bool stream = false;
  int ranks = 1;     ///< The divisor of Op::average.
  double scale = 1;  ///< The factor of Op::scaled_sum.
};

/// The bits that a reducer writes depend on neither the CPU nor the thread's floating-point mode.
struct Reducer {
  void (*combine)(const Combination&) = nullptr;
  std::size_t partial_size = 0;  ///< 4 for 16-bit floats; wider too for integer averages.
};

/// `combine` is null if the type lacks the operator.
Reducer find_reducer(DataType type, Op op);
/// The part of find_reducer for what vectors do not help: integer averages and complex products.
Reducer find_scalar_reducer(DataType type, Op op);

/// The instruction set in use, such as "AVX2".
std::string_view cpu_target();

}  // namespace ringlet
