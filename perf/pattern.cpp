#include "perf/pattern.hpp"

#include <ringlet/codec.hpp>

#include <algorithm>
#include <bit>
#include <complex>
#include <cstring>

#include "base/hash.hpp"

namespace perf {
namespace {

using ringlet::DataType;
using ringlet::Op;

constexpr std::size_t kPeriod = 4093;

std::uint64_t random_bits(int rank, std::size_t index) {
  return ringlet::mix(ringlet::mix(1, rank), index);
}

/// bool, byte and the integers.
struct Integers {
  using Value = __int128;
  DataType type;
  Op op;
  int ranks;

  Value operand(int rank, std::size_t index) const {
    using enum DataType;
    std::uint64_t bits = random_bits(rank, index);
    if (type == boolean) return bits >> 63;
    if (op == Op::product) bits |= 1;  // Even factors would soon leave nothing but zeros.
    if (op >= Op::logical_and && op <= Op::logical_xor && bits % 3 == 0) return 0;
    const std::size_t unused = 64 - 8 * size_of(type);
    const bool is_signed = type == i8 || type == i16 || type == i32 || type == i64;
    return is_signed ? Value{static_cast<std::int64_t>(bits) >> unused} : Value{bits >> unused};
  }

  Value combine(Value a, Value b) const {
    switch (op) {
      case Op::product: return Value{static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b)};
      case Op::min: return std::min(a, b);
      case Op::max: return std::max(a, b);
      case Op::logical_and: return a != 0 && b != 0;
      case Op::logical_or: return a != 0 || b != 0;
      case Op::logical_xor: return (a != 0) != (b != 0);
      case Op::bit_and: return a & b;
      case Op::bit_or: return a | b;
      case Op::bit_xor: return a ^ b;
      default: return a + b;
    }
  }

  Value finish(Value value) const {
    if (type == DataType::boolean || (op >= Op::logical_and && op <= Op::logical_xor))
      return value != 0;
    return op == Op::average ? value / ranks : value;
  }

  void store(Value value, std::byte* place) const {
    static_assert(std::endian::native == std::endian::little);
    std::memcpy(place, &value, size_of(type));
  }
};

/// Rounds a normal number or zero to a 16-bit float, to nearest even.
std::uint16_t narrow(float value, int fraction_bits, int bias) {
  if (value == 0) return 0;
  const int dropped = 23 - fraction_bits;
  std::uint32_t bits = std::bit_cast<std::uint32_t>(std::abs(value)) - ((127 - bias) << 23);
  bits += (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1);
  return (value < 0 ? 0x8000 : 0) | bits >> dropped;
}

/// The real and complex types. Operands are small whole numbers, so only the result is rounded.
struct Floats {
  using Value = std::complex<double>;
  DataType type;
  Op op;
  int ranks;

  Value operand(int rank, std::size_t index) const {
    const std::uint64_t bits = random_bits(rank, index);
    const double sign = bits >> 63 == 0 ? 1 : -1;
    // In a product, one rank has the magnitude and the others only change its sign.
    if (op == Op::product && static_cast<int>(index % ranks) != rank) return sign;
    return {sign * static_cast<double>(1 + bits % 127), static_cast<double>(1 + bits % 61)};
  }

  Value combine(Value a, Value b) const {
    switch (op) {
      case Op::product: return a * b;
      case Op::min: return std::min(a.real(), b.real());
      case Op::max: return std::max(a.real(), b.real());
      default: return a + b;
    }
  }

  Value finish(Value value) const {
    if (op == Op::average) return value / static_cast<double>(ranks);
    return op == Op::scaled_sum ? value * kScale : value;
  }

  void store(Value value, std::byte* place) const {
    const auto put = [&](auto element) { std::memcpy(place, &element, sizeof element); };
    switch (type) {
      case DataType::f16: return put(narrow(static_cast<float>(value.real()), 10, 15));
      case DataType::bf16: return put(narrow(static_cast<float>(value.real()), 7, 127));
      case DataType::f32: return put(static_cast<float>(value.real()));
      case DataType::f64: return put(value.real());
      case DataType::c64: return put(std::complex<float>(value));
      default: return put(value);
    }
  }
};

/// One period of `element(numbers, index)`, where `numbers` is the family that the type is in.
template <class Element>
std::vector<std::byte> tabulate(DataType type, Op op, int ranks, const Element& element) {
  std::vector<std::byte> period(kPeriod * size_of(type));
  const auto fill = [&](const auto& numbers) {
    for (std::size_t i = 0; i < kPeriod; ++i) {
      numbers.store(element(numbers, i), &period[i * size_of(type)]);
    }
  };
  type < DataType::f16 ? fill(Integers{type, op, ranks}) : fill(Floats{type, op, ranks});
  return period;
}

}  // namespace

Pattern Pattern::noise(int rank) { return operand(DataType::u32, Op::sum, rank, 1); }

Pattern Pattern::operand(DataType type, Op op, int rank, int ranks) {
  return Pattern(tabulate(type, op, ranks, [&](const auto& numbers, std::size_t index) {
    return numbers.operand(rank, index);
  }));
}

Pattern Pattern::reduction(DataType type, Op op, int ranks) {
  return Pattern(tabulate(type, op, ranks, [&](const auto& numbers, std::size_t index) {
    auto value = numbers.operand(0, index);
    for (int rank = 1; rank < ranks; ++rank) {
      value = numbers.combine(value, numbers.operand(rank, index));
    }
    return numbers.finish(value);
  }));
}

void Pattern::write(std::span<std::byte> bytes) const {
  for (std::size_t done = 0; done < bytes.size(); done += period_.size()) {
    std::memcpy(&bytes[done], period_.data(), std::min(period_.size(), bytes.size() - done));
  }
}

bool Pattern::matches(std::span<const std::byte> bytes, std::size_t start) const {
  for (start %= period_.size(); !bytes.empty(); start = 0) {
    const std::size_t length = std::min(period_.size() - start, bytes.size());
    if (std::memcmp(bytes.data(), &period_[start], length) != 0) return false;
    bytes = bytes.subspan(length);
  }
  return true;
}

void Pattern::add_deviation(std::span<const std::byte> bytes, std::size_t start, DataType type,
                            Deviation& deviation) const {
  // These codecs' payloads are plain arrays of the type.
  const ringlet::Codec& cast = ringlet::codec_named(type == DataType::f32 ? "none" : name_of(type));
  std::vector<float> right(kPeriod);
  std::vector<float> got(kPeriod);
  cast.decode(period_, right, 0);
  while (!bytes.empty()) {
    got.resize(std::min(kPeriod, bytes.size() / size_of(type)));
    cast.decode(bytes.first(got.size() * size_of(type)), got, 0);
    bytes = bytes.subspan(got.size() * size_of(type));
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double wanted = right[(start / size_of(type) + i) % kPeriod];
      deviation.error += (got[i] - wanted) * (got[i] - wanted);
      deviation.norm += wanted * wanted;
    }
  }
}

}  // namespace perf
