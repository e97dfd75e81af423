#include "tests/support/reference.hpp"

#include <bit>
#include <cmath>
#include <complex>
#include <cstring>

namespace ringlet::test {
namespace {

using enum DataType;
using enum Op;
using Integer = __int128;
using Number = std::complex<double>;

bool is_complex(DataType type) { return type == c64 || type == c128; }
bool is_floating(DataType type) { return type >= f16; }
bool is_signed(DataType type) { return type == i8 || type == i16 || type == i32 || type == i64; }
bool is_logical(Op op) { return op == logical_and || op == logical_or || op == logical_xor; }

Integer integer_from(std::uint64_t bits, DataType type, Op op) {
  if (type == boolean) return bits & 1;
  if (is_logical(op) && bits % 3 == 0) return 0;
  const std::size_t unused = 64 - 8 * size_of(type);
  if (op == product) bits |= std::uint64_t{1} << unused;  // Even factors would soon wrap to 0.
  return is_signed(type) ? Integer{static_cast<std::int64_t>(bits) >> unused} : bits >> unused;
}

// Products have no zero part, whose sign would depend on the order.
Number number_from(std::uint64_t bits, DataType type, Op op) {
  constexpr double kReal[] = {1, -1, 2, -2, 0.5, -0.5};
  constexpr Number kComplex[] = {{2, 1}, {-1, 2}, {-2, -1}, {1, -2}};
  if (op == product) return is_complex(type) ? kComplex[bits % 4] : kReal[bits % 6];
  return {static_cast<double>(bits % 401) - 200, static_cast<double>(bits % 397) - 200};
}

Integer combine(Integer a, Integer b, Op op) {
  switch (op) {
    case product: return Integer{static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b)};
    case min: return std::min(a, b);
    case max: return std::max(a, b);
    case logical_and: return a != 0 && b != 0 ? 1 : 0;
    case logical_or: return a != 0 || b != 0 ? 1 : 0;
    case logical_xor: return (a != 0) != (b != 0) ? 1 : 0;
    case bit_and: return a & b;
    case bit_or: return a | b;
    case bit_xor: return a ^ b;
    default: return a + b;
  }
}

Number combine(Number a, Number b, Op op) {
  switch (op) {
    case product: return a * b;
    case min: return std::min(a.real(), b.real());
    case max: return std::max(a.real(), b.real());
    default: return a + b;
  }
}

Integer finish(Integer total, DataType type, Op op, int ranks) {
  if (is_logical(op) || type == boolean) return total != 0 ? 1 : 0;
  return op == average ? total / ranks : total;
}

Number finish(Number total, DataType /*type*/, Op op, int ranks) {
  if (op == average) return total / static_cast<double>(ranks);
  return op == scaled_sum ? total * kScale : total;
}

/// Rounds to the nearest even 16-bit float.
std::uint16_t narrow(double x, int fraction_bits, int bias) {
  if (x == 0) return 0;
  const int exponent = std::max(std::ilogb(x), 1 - bias);
  const auto digits = std::lrint(std::scalbn(std::abs(x), fraction_bits - exponent));
  return (x < 0 ? 0x8000 : 0) + ((exponent + bias - 1) << fraction_bits) + digits;
}

void store(Integer value, DataType type, std::byte* to) {
  static_assert(std::endian::native == std::endian::little);
  std::memcpy(to, &value, size_of(type));
}

void store(Number value, DataType type, std::byte* to) {
  if (type == f16) return store(Integer{narrow(value.real(), 10, 15)}, type, to);
  if (type == bf16) return store(Integer{narrow(value.real(), 7, 127)}, type, to);
  if (type == f32 || type == c64) {
    const std::complex<float> single(value);
    std::memcpy(to, &single, size_of(type));
  } else {
    std::memcpy(to, &value, size_of(type));
  }
}

/// Lays out `element(value_from, index)`, where `value_from` suits the type.
Bytes array_of(DataType type, std::size_t first, std::size_t count, const auto& element) {
  Bytes bytes(count * size_of(type));
  for (std::size_t i = 0; i < count; ++i) {
    std::byte* to = &bytes[i * size_of(type)];
    if (is_floating(type)) {
      store(element(number_from, first + i), type, to);
    } else {
      store(element(integer_from, first + i), type, to);
    }
  }
  return bytes;
}

}  // namespace

Bytes Inputs::of(int rank, std::size_t first, std::size_t count) const {
  return array_of(type, first, count, [&](auto value_from, std::size_t index) {
    return value_from(noise(seed, rank, index), type, op);
  });
}

Bytes Inputs::reduced(int ranks, std::size_t first, std::size_t count) const {
  return array_of(type, first, count, [&](auto value_from, std::size_t index) {
    auto total = value_from(noise(seed, 0, index), type, op);
    for (int rank = 1; rank < ranks; ++rank) {
      total = combine(total, value_from(noise(seed, rank, index), type, op), op);
    }
    return finish(total, type, op, ranks);
  });
}

std::vector<Op> operators_of(DataType type) {
  if (type == byte) return {bit_and, bit_or, bit_xor};
  if (type == boolean) return {logical_and, logical_or, logical_xor};
  if (is_complex(type)) return {sum, product, average, scaled_sum};
  if (is_floating(type)) return {sum, product, min, max, average, scaled_sum};
  return {sum,        product,     min,     max,    average, logical_and,
          logical_or, logical_xor, bit_and, bit_or, bit_xor};
}

}  // namespace ringlet::test
