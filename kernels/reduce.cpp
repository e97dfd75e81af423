// The loop that runs every rule, and the table of rules. Highway includes this file once for each
// target. The aim is a few nanoseconds for a few elements, and memory's speed for many.
#include "kernels/reduce.hpp"

#include "kernels/float_mode.hpp"
#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "kernels/rules-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringlet::HWY_NAMESPACE {
namespace {

constexpr std::size_t kLine = 64;
constexpr std::size_t kNarrowest = 16;  // Bytes in the least vector.
constexpr std::size_t kBlock = 4;       // Vectors in one step of the main loop.

// Below, `v...` are consecutive vectors, from item `at` on. SVE's vectors cannot form an array.

template <class R, class Item, bool kFirst, class D, class... V>
HWY_INLINE void take_items(D d, const std::byte* array, std::size_t at, V&... v) {
  const std::byte* items = array + at * sizeof(Item);
  const std::size_t stride = hn::Lanes(d) * sizeof(Item);
  if constexpr (kFirst) {
    ((v = R::enter(d, load<Item>(d, items)), items += stride), ...);
  } else {
    ((v = R::apply(v, R::enter(d, load<Item>(d, items))), items += stride), ...);
  }
}

template <class R, bool kFirst, class D, class... V>
HWY_INLINE void take(D d, const Operand& operand, std::size_t at, V&... v) {
  if constexpr (!std::is_same_v<typename R::Element, typename R::Partial>) {
    if (operand.partial)
      return take_items<R, typename R::Partial, kFirst>(d, operand.data, at, v...);
  }
  take_items<R, typename R::Element, kFirst>(d, operand.data, at, v...);
}

template <bool kStream, class D, class... V>
HWY_INLINE void store(D d, std::byte* array, std::size_t at, V... v) {
  auto* items = reinterpret_cast<hn::TFromD<D>*>(array) + at;
  if constexpr (kStream && hn::MaxLanes(D()) * sizeof(*items) >= kNarrowest) {
    ((hn::Stream(v, d, items), items += hn::Lanes(d)), ...);
  } else {
    ((hn::StoreU(v, d, items), items += hn::Lanes(d)), ...);
  }
}

template <class D, class... V>
HWY_INLINE void write(D d, const Combination& c, std::size_t at, V... v) {
  if (c.copy != nullptr) store<false>(d, c.copy, at, v...);
  if constexpr (sizeof...(v) == kBlock) {
    if (c.stream) return store<true>(d, c.result, at, v...);
  }
  store<false>(d, c.result, at, v...);
}

/// All loads come before any store. That lets a destination be an operand, and keeps a load from
/// waiting on a store to the same offset in another page.
template <class R, class D, class... V>
HWY_INLINE void step(D d, const Combination& c, std::size_t at, V... v) {
  using Element = typename R::Element;
  using Partial = typename R::Partial;
  const Operand* operands = c.operands.data();
  take<R, true>(d, operands[0], at, v...);
  for (std::size_t i = 1; i < c.operands.size(); ++i) take<R, false>(d, operands[i], at, v...);
  if (c.finish) ((v = R::finish(d, v, c)), ...);
  ((v = one_nan(d, v)), ...);
  if constexpr (!std::is_same_v<Element, Partial>) {
    if (!c.finish) return write(BitsTag<Partial, D>(), c, at, narrow<Partial>(d, v)...);
  }
  write(BitsTag<Element, D>(), c, at, narrow<Element>(d, v)...);
}

/// Takes as many steps as fit before `end`, and returns where it stopped.
template <class R, std::size_t kVectors, class D>
HWY_INLINE std::size_t sweep(D d, const Combination& c, std::size_t at, std::size_t end) {
  const auto v = hn::Zero(d);
  for (const std::size_t items = kVectors * hn::Lanes(d); at + items <= end; at += items) {
    if constexpr (kVectors == kBlock) {
      step<R>(d, c, at, v, v, v, v);
    } else {
      step<R>(d, c, at, v);
    }
  }
  return at;
}

/// As sweep, for two operands. No store can alias the copies, so they stay in registers.
template <class R, std::size_t kVectors, class D>
HWY_INLINE std::size_t sweep_pair(D d, Combination c, std::size_t at, std::size_t end) {
  const Operand pair[] = {c.operands[0], c.operands[1]};
  c.operands = pair;
  return sweep<R, kVectors>(d, c, at, end);
}

/// Ever narrower vectors, rather than a mask: a load stalls on a masked store of the same bytes.
template <class R>
HWY_NOINLINE void combine_few(const Combination& c, std::size_t at, std::size_t end) {
  using Lane = typename R::Lane;
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    if (constexpr std::size_t kNarrow = kNarrowest / sizeof(Lane); at + kNarrow <= end) {
      at = sweep<R, 1>(hn::ScalableTag<Lane>(), c, at, end);
      at = sweep<R, 1>(hn::CappedTag<Lane, kNarrow>(), c, at, end);
    }
  }
  sweep<R, 1>(hn::CappedTag<Lane, 1>(), c, at, end);
}

template <class R>
HWY_NOINLINE void combine_many(const Combination& given, std::size_t end) {
  const hn::ScalableTag<typename R::Lane> d;
  const std::size_t item = given.finish ? sizeof(typename R::Element) : sizeof(typename R::Partial);
  const std::size_t to_line = -reinterpret_cast<std::uintptr_t>(given.result) % kLine;

  Combination c = given;
  c.stream = given.stream && to_line % item == 0 && to_line / item < end;
  std::size_t at = c.stream ? to_line / item : 0;
  if (at > 0) combine_few<R>(given, 0, at);
  if (HWY_TARGET != HWY_SCALAR && c.operands.size() == 2) {
    at = sweep_pair<R, kBlock>(d, c, at, end);
  } else {
    at = sweep<R, kBlock>(d, c, at, end);
  }
  if (at < end) combine_few<R>(given, at, end);
  if (c.stream) hwy::FlushStream();
}

/// An element is kItems of the rule's: a complex sum adds floats, and bitwise operators take bytes.
template <class R, std::size_t kItems>
void combine(const Combination& c) {
  using Lane = typename R::Lane;
  if (std::is_floating_point_v<Lane> && float_mode() != kDefaultFloatMode) {
    return combine_in_default_mode(combine<R, kItems>, c);
  }
  const std::size_t end = c.count * kItems;
  if (end * sizeof(Lane) < kNarrowest && c.operands.size() == 2) {
    sweep_pair<R, 1>(hn::CappedTag<Lane, 1>(), c, 0, end);  // Latency is all that counts here.
  } else if (end < kBlock * hn::Lanes(hn::ScalableTag<Lane>())) {
    combine_few<R>(c, 0, end);
  } else {
    combine_many<R>(c, end);
  }
}

template <class R, std::size_t kItems = 1>
constexpr Reducer kReducer = {combine<R, kItems>, kItems * sizeof(typename R::Partial)};

template <std::size_t kBytes>
Reducer for_bits(Op op) {
  switch (op) {
    case Op::bit_and: return kReducer<Bitwise<std::uint8_t, Op::bit_and>, kBytes>;
    case Op::bit_or: return kReducer<Bitwise<std::uint8_t, Op::bit_or>, kBytes>;
    case Op::bit_xor: return kReducer<Bitwise<std::uint8_t, Op::bit_xor>, kBytes>;
    default: return {};
  }
}

template <class T>
Reducer for_integer(Op op) {
  using Unsigned = std::make_unsigned_t<T>;  // Where the sign changes no bit.
  switch (op) {
    case Op::sum: return kReducer<Sum<Unsigned>>;
    case Op::product: return kReducer<Product<Unsigned>>;
    case Op::min: return kReducer<Min<T>>;
    case Op::max: return kReducer<Max<T>>;
    case Op::logical_and: return kReducer<Logical<Unsigned, Op::bit_and>>;
    case Op::logical_or: return kReducer<Logical<Unsigned, Op::bit_or>>;
    case Op::logical_xor: return kReducer<Logical<Unsigned, Op::bit_xor>>;
    default: return for_bits<sizeof(T)>(op);
  }
}

Reducer for_boolean(Op op) {
  using enum Op;
  switch (op) {
    case product:
    case min:
    case logical_and:
    case bit_and: return for_integer<std::uint8_t>(logical_and);
    case sum:
    case max:
    case logical_or:
    case bit_or: return for_integer<std::uint8_t>(logical_or);
    case logical_xor:
    case bit_xor: return for_integer<std::uint8_t>(logical_xor);
    default: return {};
  }
}

template <class T, std::size_t kItems>
Reducer for_sums(Op op) {
  switch (op) {
    case Op::sum: return kReducer<Sum<T>, kItems>;
    case Op::average: return kReducer<Average<T>, kItems>;
    case Op::scaled_sum: return kReducer<ScaledSum<T>, kItems>;
    default: return {};
  }
}

template <class T>
Reducer for_float(Op op) {
  switch (op) {
    case Op::product: return kReducer<Product<T>>;
    case Op::min: return kReducer<Min<T>>;
    case Op::max: return kReducer<Max<T>>;
    default: return for_sums<T, 1>(op);
  }
}

Reducer find_vector_reducer(DataType type, Op op) {
  using enum DataType;
  switch (type) {
    case byte: return for_bits<1>(op);
    case boolean: return for_boolean(op);
    case i8: return for_integer<std::int8_t>(op);
    case u8: return for_integer<std::uint8_t>(op);
    case i16: return for_integer<std::int16_t>(op);
    case u16: return for_integer<std::uint16_t>(op);
    case i32: return for_integer<std::int32_t>(op);
    case u32: return for_integer<std::uint32_t>(op);
    case i64: return for_integer<std::int64_t>(op);
    case u64: return for_integer<std::uint64_t>(op);
    case f16: return for_float<F16>(op);
    case bf16: return for_float<BF16>(op);
    case f32: return for_float<float>(op);
    case f64: return for_float<double>(op);
    case c64: return for_sums<float, 2>(op);
    case c128: return for_sums<double, 2>(op);
  }
  return {};
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace ringlet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet {

HWY_EXPORT(find_vector_reducer);
HWY_EXPORT(target_name);

Reducer find_reducer(DataType type, Op op) {
  const Reducer reducer = HWY_DYNAMIC_DISPATCH(find_vector_reducer)(type, op);
  return reducer.combine != nullptr ? reducer : find_scalar_reducer(type, op);
}

std::string_view cpu_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace ringlet
#endif
