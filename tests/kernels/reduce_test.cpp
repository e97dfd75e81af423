#include "kernels/reduce.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "kernels/float_mode.hpp"
#include "kernels/targets.hpp"

namespace ringlet {
namespace {

using enum DataType;
using enum Op;
using Bytes = std::vector<std::byte>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <class T>
T load(const std::byte* data) {
  T value;
  std::memcpy(&value, data, sizeof value);
  return value;
}

template <class T>
void append(Bytes& bytes, T value) {
  bytes.resize(bytes.size() + sizeof value);
  std::memcpy(&bytes[bytes.size() - sizeof value], &value, sizeof value);
}

/// A 16-bit float by its definition, with none of the kernels' bit tricks.
struct ShortFloat {
  explicit ShortFloat(DataType type)
      : digits(type == f16 ? 10 : 7), bias(type == f16 ? 15 : 127), top((2 * bias + 1) << digits) {}

  float value(std::uint16_t bits) const {
    const int size = bits & 0x7fff;
    const int exponent = std::max(size >> digits, 1);
    const auto steps = static_cast<float>(size - ((exponent - 1) << digits));
    float x = std::ldexp(steps, exponent - bias - digits);
    if (size >= top) x = size == top ? kInfinity : kNan;
    return bits == size ? x : -x;
  }
  std::uint16_t nearest(float x) const {
    if (std::isnan(x)) return top | 1 << (digits - 1);
    const int sign = std::signbit(x) ? 0x8000 : 0;
    if (std::isinf(x)) return sign | top;
    const int exponent = std::max(std::ilogb(x), 1 - bias);
    const auto steps = static_cast<int>(std::rint(std::ldexp(std::abs(x), digits - exponent)));
    return sign | std::min(((exponent + bias - 1) << digits) + steps, top);
  }

  int digits, bias, top;
};

bool is_integer(DataType type) { return type >= i8 && type <= u64; }
bool is_short(DataType type) { return type == f16 || type == bf16; }
bool is_logical(Op op) { return op >= logical_and && op <= logical_xor; }

bool exists(DataType type, Op op) {
  if (type > c128 || op > bit_xor) return false;
  if (type == byte) return op >= bit_and;
  if (type == boolean) return op != average && op != scaled_sum;
  if (is_integer(type)) return op != scaled_sum;
  return op <= scaled_sum && (type < c64 || (op != min && op != max));
}

std::size_t item_size(DataType type, Op op, bool partial) {
  if (partial && is_short(type)) return 4;
  if (partial && is_integer(type) && op == average) return size_of(type) == 8 ? 16 : 8;
  return size_of(type);
}

__int128_t apply_to_integers(Op op, __int128_t a, __int128_t b) {
  switch (op) {
    case product: return static_cast<__int128_t>(static_cast<__uint128_t>(a) * b);
    case min: return std::min(a, b);
    case max: return std::max(a, b);
    case logical_and:
    case bit_and: return a & b;
    case logical_or:
    case bit_or: return a | b;
    case logical_xor:
    case bit_xor: return a ^ b;
    default: return a + b;
  }
}

void append_integer(Bytes& out, DataType type, Op op, const Combination& c, std::size_t index) {
  if (type == boolean && op == sum) op = max;
  std::optional<__int128_t> total;
  for (const Operand& operand : c.operands) {
    const std::size_t size = item_size(type, op, operand.partial);
    const bool negative =
        (type == i8 || type == i16 || type == i32 || type == i64 || size > size_of(type)) &&
        operand.data[(index + 1) * size - 1] >= std::byte{0x80};
    __int128_t x = negative ? -1 : 0;
    std::memcpy(&x, operand.data + index * size, size);
    if (type == boolean || is_logical(op)) x = x != 0 ? 1 : 0;
    total = total ? apply_to_integers(op, *total, x) : x;
  }
  const std::size_t end = out.size() + item_size(type, op, !c.finish);
  append(out, total.value_or(0) / (op == average && c.finish ? c.ranks : 1));
  out.resize(end);
}

template <class T>
T apply_to_floats(Op op, T a, T b) {
  if (op != min && op != max) return op == product ? a * b : a + b;
  if (std::isnan(a) || std::isnan(b)) return kNan;
  const bool less = a == b ? std::signbit(a) : a < b;
  return less == (op == min) ? a : b;
}

template <class T>
void append_float(Bytes& out, DataType type, Op op, const Combination& c, std::size_t index) {
  const bool complex = type >= c64;
  std::vector<T> total;
  for (const Operand& operand : c.operands) {
    const std::byte* item = operand.data + index * item_size(type, op, operand.partial);
    const T x = is_short(type) && !operand.partial
                    ? ShortFloat(type).value(load<std::uint16_t>(item))
                    : load<T>(item);
    const T y = complex ? load<T>(item + sizeof(T)) : 0;
    if (total.empty()) {
      total = {x, y};
    } else if (complex && op == product) {
      total = {total[0] * x - total[1] * y, total[0] * y + total[1] * x};
    } else {
      total = {apply_to_floats(op, total[0], x), apply_to_floats(op, total[1], y)};
    }
  }
  for (T x : std::span(total).first(complex ? 2 : 1)) {
    if (c.finish && op == average) x /= static_cast<T>(c.ranks);
    if (c.finish && op == scaled_sum) x *= static_cast<T>(c.scale);
    if (c.finish && is_short(type)) {
      append(out, ShortFloat(type).nearest(static_cast<float>(x)));
    } else {
      append<T>(out, std::isnan(x) ? kNan : x);
    }
  }
}

Bytes reference(DataType type, Op op, const Combination& c) {
  const auto append_item = type < f16                    ? append_integer
                           : type == f64 || type == c128 ? append_float<double>
                                                         : append_float<float>;
  Bytes out;
  for (std::size_t i = 0; i < c.count; ++i) append_item(out, type, op, c, i);
  return out;
}

/// Memory between two inaccessible pages.
class Fenced {
 public:
  Fenced() {
    void* map = mmap(nullptr, kSize + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    all = {static_cast<std::byte*>(map) + page_, kSize};
    EXPECT_EQ(mprotect(all.data(), kSize, PROT_READ | PROT_WRITE), 0);
  }
  Fenced(const Fenced&) = delete;
  ~Fenced() { munmap(all.data() - page_, kSize + 2 * page_); }

  std::span<std::byte> all;

 private:
  static constexpr std::size_t kSize = 64 << 10;
  std::size_t page_ = sysconf(_SC_PAGESIZE);
};

class Reduce : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  std::size_t below(std::size_t limit) { return random_() % limit; }

  template <class T>
  T some_float() {
    using Limits = std::numeric_limits<T>;
    const T odd[] = {0, 0, kInfinity, Limits::signaling_NaN(), Limits::denorm_min(), Limits::max()};
    const T size = below(8) == 0 ? odd[below(6)] : static_cast<T>(below(100000)) / 777;
    return below(2) == 0 ? size : -size;
  }

  Bytes some_items(DataType type, std::size_t size, std::size_t count) {
    Bytes bytes;
    while (bytes.size() < size * count) {
      if (type == f64 || type == c128) {
        append(bytes, some_float<double>());
      } else if (type >= f16 && size > 2) {
        append(bytes, some_float<float>());
      } else if (type >= f16) {
        append(bytes, ShortFloat(type).nearest(some_float<float>()));
      } else {
        // Wide partials get values that leave room to add.
        const auto x = static_cast<std::int64_t>(below(4) == 0 ? 0 : random_());
        const std::size_t end = bytes.size() + size;
        append<__int128_t>(bytes, size > size_of(type) ? x / 256 : x);
        bytes.resize(end);
      }
    }
    return bytes;
  }

  /// Against the first fence, against the last, or at any byte.
  std::byte* place(Fenced& memory, std::size_t bytes) {
    const std::size_t choices[] = {0, memory.all.size() - bytes, below(128)};
    return memory.all.data() + choices[below(3)];
  }

  /// One random combination. Only `around(combine)` runs the kernel.
  template <class Around>
  void check(DataType type, Op op, std::size_t count, Around around) {
    std::vector<Operand> operands(1 + below(4));
    Combination c = {.operands = operands,
                     .count = count,
                     .finish = below(2) == 0,
                     .stream = below(2) == 0,
                     .ranks = static_cast<int>(1 + below(8)),
                     .scale = 0.3};
    const std::size_t size = item_size(type, op, !c.finish);
    c.result = place(memory_[4], size * count);
    if (below(2) == 0) c.copy = place(memory_[5], size * count);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const bool partial = below(2) == 0;
      const Bytes items = some_items(type, item_size(type, op, partial), count);
      std::byte* data = place(memory_[i], items.size());
      std::ranges::copy(items, data);
      operands[i] = {data, partial};
      if (items.size() >= size * count && below(4) == 0) (below(2) == 0 ? c.result : c.copy) = data;
    }

    // The expected image of all memory, so that stray writes show too.
    const Bytes answer = reference(type, op, c);
    for (std::size_t i = 0; i < std::size(memory_); ++i) {
      const auto all = memory_[i].all;
      expected_[i].assign(all.begin(), all.end());
      for (std::byte* out : {c.result, c.copy}) {
        if (out >= all.data() && out < all.data() + all.size()) {
          std::ranges::copy(answer, expected_[i].begin() + (out - all.data()));
        }
      }
    }
    around([&] { find_reducer(type, op).combine(c); });
    for (std::size_t i = 0; i < std::size(memory_); ++i) {
      ASSERT_EQ(std::memcmp(expected_[i].data(), memory_[i].all.data(), expected_[i].size()), 0)
          << name_of(op) << " of " << operands.size() << " x " << count << " x " << name_of(type);
    }
  }

  template <class Out, class In>
  static std::vector<Out> reduce(DataType type, Op op, const std::vector<std::vector<In>>& inputs) {
    std::vector<Operand> operands;
    operands.reserve(inputs.size());
    for (const auto& input : inputs) {
      operands.push_back({std::as_bytes(std::span(input)).data(), sizeof(In) > size_of(type)});
    }
    std::vector<Out> out(inputs.front().size());
    find_reducer(type, op).combine({.operands = operands,
                                    .count = out.size(),
                                    .result = reinterpret_cast<std::byte*>(out.data()),
                                    .finish = sizeof(Out) == size_of(type),
                                    .ranks = static_cast<int>(inputs.size())});
    return out;
  }

  /// Each rank's value fills an array whose length makes the kernel use every vector width.
  template <class T>
  static void expect_answer(DataType type, Op op, const std::vector<T>& values, T answer) {
    constexpr std::size_t kCount = 511;
    std::vector<std::vector<T>> inputs;
    inputs.reserve(values.size());
    for (const T value : values) inputs.emplace_back(kCount, value);
    EXPECT_EQ(reduce<T>(type, op, inputs), std::vector<T>(kCount, answer));
  }

 private:
  std::mt19937_64 random_{1};
  Fenced memory_[6];
  Bytes expected_[6];
};

INSTANTIATE_TEST_SUITE_P(On, Reduce, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return hwy::TargetName(info.param); });

std::vector<std::pair<DataType, Op>> all_pairs() {
  std::vector<std::pair<DataType, Op>> pairs;
  for (int t = 0; t <= static_cast<int>(c128); ++t) {
    for (int o = 0; o <= static_cast<int>(bit_xor); ++o) {
      const std::pair pair(static_cast<DataType>(t), static_cast<Op>(o));
      if (exists(pair.first, pair.second)) pairs.push_back(pair);
    }
  }
  return pairs;
}

TEST_P(Reduce, NamesItsTarget) { EXPECT_EQ(cpu_target(), hwy::TargetName(GetParam())); }

TEST_P(Reduce, OffersExactlyTheOperatorsThatATypeHas) {
  for (int t = 0; t < 256; ++t) {
    for (int o = 0; o < 256; ++o) {
      const auto type = static_cast<DataType>(t);
      const auto op = static_cast<Op>(o);
      const Reducer reducer = find_reducer(type, op);
      ASSERT_EQ(reducer.combine != nullptr, exists(type, op)) << t << " " << o;
      ASSERT_EQ(reducer.partial_size, exists(type, op) ? item_size(type, op, true) : 0);
    }
  }
}

TEST_P(Reduce, MatchesTheReferenceAtAnyLengthPlaceAndAliasing) {
  for (const auto& [type, op] : all_pairs()) {
    for (std::size_t count = 0; count < 1200; count += count < 300 ? 1 : 97) {
      ASSERT_NO_FATAL_FAILURE(check(type, op, count, [](auto combine) { combine(); }));
    }
  }
}

TEST_P(Reduce, IgnoresAndKeepsTheThreadsFloatMode) {
  const auto in_odd_mode = [](auto combine) {
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    // Flush results and inputs, and trap on NaNs.
    set_float_mode((float_mode() | 0x8040) & ~_MM_MASK_INVALID);
#elif defined(__aarch64__)
    set_float_mode(float_mode() | 1 << 24);
#endif
    const std::uint64_t before = float_mode();
    combine();
    const std::uint64_t after = float_mode();
    std::fesetenv(FE_DFL_ENV);
    EXPECT_EQ(after, before);
  };
  for (const auto& [type, op] : all_pairs()) {
    for (std::size_t count = 1; type >= f16 && count < 300; count += 7) {
      ASSERT_NO_FATAL_FAILURE(check(type, op, count, in_odd_mode));
    }
  }
}

TEST_P(Reduce, TakesNullPointersWithNoElements) {
  const Operand operands[] = {{nullptr, false}, {nullptr, true}};
  for (const auto& [type, op] : all_pairs()) {
    find_reducer(type, op).combine({.operands = operands, .finish = true, .stream = true});
  }
}

TEST_P(Reduce, WidensEveryShortFloatExactly) {
  for (const DataType type : {f16, bf16}) {
    std::vector<std::uint16_t> all(1 << 16);
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = i;
    const auto wide = reduce<std::uint32_t, std::uint16_t>(type, sum, {all});
    for (const std::uint16_t bits : all) {
      const float x = ShortFloat(type).value(bits);
      ASSERT_EQ(wide[bits], std::bit_cast<std::uint32_t>(std::isnan(x) ? kNan : x)) << bits;
    }
  }
}

TEST_P(Reduce, RoundsToNearestEvenAtEveryShortFloatAndEveryTie) {
  std::vector<float> near;
  for (std::uint32_t high = 0; high < 1 << 20; ++high) {
    for (const int low : {-1, 0, 1}) near.push_back(std::bit_cast<float>((high << 12) + low));
  }
  for (const DataType type : {f16, bf16}) {
    const auto rounded = reduce<std::uint16_t, float>(type, sum, {near});
    for (std::size_t i = 0; i < near.size(); ++i) {
      ASSERT_EQ(rounded[i], ShortFloat(type).nearest(near[i])) << near[i];
    }
  }
}

TEST_P(Reduce, F16AverageNeitherOverflowsNorUnderflows) {
  for (const std::uint16_t x : {0x7b53, 0x0001}) {  // 60000 and 2^-24.
    for (int ranks = 1; ranks <= 9; ++ranks) expect_answer(f16, average, std::vector(ranks, x), x);
  }
}

TEST_P(Reduce, Bf16SumRoundsOnce) {
  for (int rank = 0; rank < 5; ++rank) {
    std::vector<std::uint16_t> values(5, 0x3f80);             // 1
    values[rank] = 0x4380;                                    // 256
    expect_answer<std::uint16_t>(bf16, sum, values, 0x4382);  // 260
  }
}

TEST_P(Reduce, IntegerAverageIsExactAndRoundsTowardZero) {
  expect_answer<std::uint64_t>(u64, average, {UINT64_MAX, UINT64_MAX - 2}, UINT64_MAX - 1);
  expect_answer<std::int64_t>(i64, average, {INT64_MIN, INT64_MIN, INT64_MIN}, INT64_MIN);
  expect_answer<std::int8_t>(i8, average, {-128, -127}, -127);
}

TEST_P(Reduce, MinAndMaxOrderZerosAndKeepNan) {
  constexpr std::uint32_t kMinusZero = 0x80000000, kOddNan = 0xff800001, kOne = 0x3f800000;
  for (const Op op : {min, max}) {
    expect_answer<std::uint32_t>(f32, op, {0, kMinusZero}, op == min ? kMinusZero : 0);
    expect_answer<std::uint32_t>(f32, op, {kMinusZero, 0}, op == min ? kMinusZero : 0);
    expect_answer<std::uint32_t>(f32, op, {kOddNan, kOne}, 0x7fc00000);
    expect_answer<std::uint32_t>(f32, op, {kOne, kOddNan}, 0x7fc00000);
  }
}

}  // namespace
}  // namespace ringlet
