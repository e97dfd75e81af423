// Between items in memory and the lanes that compute on them, which may be wider.

// Highway's form of include guard: it lets the file in once for each target.
#if defined(RINGLET_KERNELS_CONVERT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RINGLET_KERNELS_CONVERT_INL
#undef RINGLET_KERNELS_CONVERT_INL
#else
#define RINGLET_KERNELS_CONVERT_INL
#endif

#include "kernels/targets.hpp"

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace ringlet::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using F16 = hwy::float16_t;
using BF16 = hwy::bfloat16_t;

/// Items move as unsigned integers, whose loads and stores assume no alignment at any width.
template <class Item>
using Bits = hwy::UnsignedFromSize<sizeof(Item)>;
template <class Item, class D>
using BitsTag = hn::Rebind<Bits<Item>, D>;

template <class D, class V>
HWY_INLINE auto to_16_bits(D /*d*/, V small_numbers) {
  return hn::DemoteTo(BitsTag<F16, D>(), hn::BitCast(hn::RebindToSigned<D>(), small_numbers));
}

/// Drops the low bits, to nearest even. A carry runs on into the exponent, as it should.
template <int kDropped, class U, class V>
HWY_INLINE V round_off(U u, V bits) {
  const V odd = hn::And(hn::ShiftRight<kDropped>(bits), hn::Set(u, 1));
  const V under_half = hn::Set(u, (1 << (kDropped - 1)) - 1);
  return hn::ShiftRight<kDropped>(hn::Add(bits, hn::Add(under_half, odd)));
}

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128)

template <class D, class V>
HWY_INLINE hn::Vec<D> from_f16(D d, V bits) {
  return hn::PromoteTo(d, hn::BitCast(hn::Rebind<F16, D>(), bits));
}

template <class D>
HWY_INLINE auto to_f16(D /*d*/, hn::Vec<D> v) {
  return hn::BitCast(BitsTag<F16, D>(), hn::DemoteTo(hn::Rebind<F16, D>(), v));
}

#else  // Highway's emulation truncates, and knows neither infinity nor NaN.

template <class D, class V>
HWY_INLINE hn::Vec<D> from_f16(D d, V bits) {
  const hn::RebindToUnsigned<D> u;
  const auto wide = hn::PromoteTo(u, bits);
  const auto sign = hn::ShiftLeft<31>(hn::ShiftRight<15>(wide));
  const auto shifted = hn::ShiftLeft<13>(hn::And(wide, hn::Set(u, 0x7fff)));
  // The product moves the exponent's bias, and normalises subnormals.
  const auto size = hn::Mul(hn::BitCast(d, shifted), hn::Set(d, 0x1p112F));
  const auto top_exponent =
      hn::IfThenElseZero(hn::Ge(size, hn::Set(d, 0x1p16F)), hn::BitCast(d, hn::Set(u, 0x7f800000)));
  return hn::Or(hn::Or(size, top_exponent), hn::BitCast(d, sign));
}

template <class D>
HWY_INLINE auto to_f16(D d, hn::Vec<D> v) {
  const hn::RebindToUnsigned<D> u;
  const auto size = hn::Abs(v);
  const auto normal = round_off<13>(u, hn::Sub(hn::BitCast(u, size), hn::Set(u, 112 << 23)));
  // Floats near 0.5 are as far apart as subnormal f16s, so the adder does the rounding.
  const auto half = hn::Set(d, 0.5F);
  const auto subnormal = hn::Sub(hn::BitCast(u, hn::Add(size, half)), hn::BitCast(u, half));
  auto bits = hn::IfThenElse(hn::RebindMask(u, hn::Lt(size, hn::Set(d, 0x1p-14F))), subnormal,
                             hn::Min(normal, hn::Set(u, 0x7c00)));
  bits = hn::IfThenElse(hn::RebindMask(u, hn::IsNaN(v)), hn::Set(u, 0x7e00), bits);
  return to_16_bits(d, hn::Or(bits, hn::ShiftLeft<15>(hn::ShiftRight<31>(hn::BitCast(u, v)))));
}

#endif

template <class Item, class D>
HWY_INLINE hn::Vec<D> load(D d, const std::byte* items) {
  const auto bits = hn::LoadU(BitsTag<Item, D>(), reinterpret_cast<const Bits<Item>*>(items));
  if constexpr (std::is_same_v<Item, F16>) {
    return from_f16(d, bits);
  } else if constexpr (std::is_same_v<Item, BF16>) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
  } else if constexpr (sizeof(Item) < sizeof(hn::TFromD<D>)) {
    return hn::PromoteTo(d, bits);
  } else {
    return hn::BitCast(d, bits);
  }
}

/// The bits to store. Floats round to nearest even, and integers wrap. A NaN must be the usual one.
template <class Item, class D>
HWY_INLINE auto narrow(D d, hn::Vec<D> v) {
  if constexpr (std::is_same_v<Item, F16>) {
    return to_f16(d, v);
  } else if constexpr (std::is_same_v<Item, BF16>) {
    const hn::RebindToUnsigned<D> u;
    return to_16_bits(d, round_off<16>(u, hn::BitCast(u, v)));
  } else if constexpr (sizeof(Item) < sizeof(hn::TFromD<D>)) {
    return hn::DemoteTo(BitsTag<Item, D>(), hn::And(v, hn::Set(d, hwy::LimitsMax<Item>())));
  } else {
    return hn::BitCast(BitsTag<Item, D>(), v);
  }
}

}  // namespace ringlet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
