// Compiled for the baseline alone: where it may, g++ 12 fuses a complex product into FMAs, even
// under -ffp-contract=off.
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "kernels/float_mode.hpp"

namespace ringlet {
namespace {

template <class T>
struct IntegerAverage {
  using Element = T;
  using Partial = std::conditional_t<sizeof(T) == 8, __int128_t, std::int64_t>;

  static Partial apply(Partial a, Partial b) { return a + b; }
  static Partial settle(Partial sum) { return sum; }
  static Element finish(Partial sum, int ranks) { return static_cast<T>(sum / ranks); }
};

// Not std::complex, whose product turns some NaNs into infinities.
template <class T>
struct ComplexProduct {
  struct Element {
    T real, imaginary;
  };
  using Partial = Element;

  static Partial apply(Partial a, Partial b) {
    return {a.real * b.real - a.imaginary * b.imaginary,
            a.real * b.imaginary + a.imaginary * b.real};
  }
  static T one_nan(T x) { return std::isnan(x) ? std::numeric_limits<T>::quiet_NaN() : x; }
  static Partial settle(Partial z) { return {one_nan(z.real), one_nan(z.imaginary)}; }
  static Element finish(Partial z, int /*ranks*/) { return settle(z); }
};

template <class T>
T load(const std::byte* array, std::size_t index) {
  T item;
  std::memcpy(&item, array + index * sizeof item, sizeof item);
  return item;
}

template <class T>
void store(const Combination& c, std::size_t index, T item) {
  std::memcpy(c.result + index * sizeof item, &item, sizeof item);
  if (c.copy != nullptr) std::memcpy(c.copy + index * sizeof item, &item, sizeof item);
}

template <class Rule>
void combine(const Combination& c) {
  using Partial = typename Rule::Partial;
  if (float_mode() != kDefaultFloatMode) return combine_in_default_mode(combine<Rule>, c);
  for (std::size_t i = 0; i < c.count; ++i) {
    const auto read = [i](Operand operand) -> Partial {
      if (operand.partial) return load<Partial>(operand.data, i);
      return load<typename Rule::Element>(operand.data, i);
    };
    Partial value = read(c.operands.front());
    for (const Operand operand : c.operands.subspan(1)) value = Rule::apply(value, read(operand));
    if (c.finish) {
      store(c, i, Rule::finish(value, c.ranks));
    } else {
      store(c, i, Rule::settle(value));
    }
  }
}

template <class Rule>
constexpr Reducer kReducer = {combine<Rule>, sizeof(typename Rule::Partial)};

}  // namespace

Reducer find_scalar_reducer(DataType type, Op op) {
  using enum DataType;
  if (op == Op::product && type == c64) return kReducer<ComplexProduct<float>>;
  if (op == Op::product && type == c128) return kReducer<ComplexProduct<double>>;
  if (op != Op::average) return {};
  switch (type) {
    case i8: return kReducer<IntegerAverage<std::int8_t>>;
    case u8: return kReducer<IntegerAverage<std::uint8_t>>;
    case i16: return kReducer<IntegerAverage<std::int16_t>>;
    case u16: return kReducer<IntegerAverage<std::uint16_t>>;
    case i32: return kReducer<IntegerAverage<std::int32_t>>;
    case u32: return kReducer<IntegerAverage<std::uint32_t>>;
    case i64: return kReducer<IntegerAverage<std::int64_t>>;
    case u64: return kReducer<IntegerAverage<std::uint64_t>>;
    default: return {};
  }
}

}  // namespace ringlet
