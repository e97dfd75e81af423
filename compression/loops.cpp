// Highway includes this file once for each target.
#include "compression/loops.hpp"

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compression/loops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "kernels/convert-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringlet::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using OneFloat = hn::CappedTag<float, 1>;

/// Calls step(d, at) for whole vectors, and then for each value that is left.
template <class Step>
HWY_INLINE void each_vector(std::size_t count, const Step& step) {
  const std::size_t lanes = hn::Lanes(Floats());
  std::size_t at = 0;
  for (; at + lanes <= count; at += lanes) step(Floats(), at);
  for (; at < count; ++at) step(OneFloat(), at);
}

template <class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const float* values) {
  return load<float>(d, reinterpret_cast<const std::byte*>(values));
}

template <class D>
HWY_INLINE hn::Vec<D> usual_nan(D d, hn::Vec<D> v) {
  const auto nan = hn::BitCast(d, hn::Set(hn::RebindToUnsigned<D>(), 0x7fc00000));
  return hn::IfThenElse(hn::IsNaN(v), nan, v);
}

template <class D>
HWY_INLINE auto magnitudes(D /*d*/, hn::Vec<D> v) {
  const hn::RebindToSigned<D> integers;
  return hn::And(hn::BitCast(integers, v), hn::Set(integers, 0x7fffffff));
}

template <class Item>
void widen_items(const std::byte* items, std::span<float> values) {
  each_vector(values.size(), [=](auto d, std::size_t at) HWY_ATTR {
    hn::StoreU(usual_nan(d, load<Item>(d, items + at * sizeof(Item))), d, &values[at]);
  });
}

template <class Item>
void add_items(const std::byte* items, std::span<float> values, float factor) {
  each_vector(values.size(), [=](auto d, std::size_t at) HWY_ATTR {
    const auto term = hn::Mul(load<Item>(d, items + at * sizeof(Item)), hn::Set(d, factor));
    hn::StoreU(usual_nan(d, hn::Add(load_floats(d, &values[at]), term)), d, &values[at]);
  });
}

template <class Item>
void narrow_items(std::span<const float> values, std::byte* items) {
  each_vector(values.size(), [=](auto d, std::size_t at) HWY_ATTR {
    hn::StoreU(narrow<Item>(d, usual_nan(d, load_floats(d, &values[at]))),
               BitsTag<Item, decltype(d)>(),
               reinterpret_cast<Bits<Item>*>(items + at * sizeof(Item)));
  });
}

template <class Item>
constexpr CastLoops kCastLoops{widen_items<Item>, add_items<Item>, narrow_items<Item>};

/// The largest magnitude among what measure(d, v) gives.
template <class Measure>
HWY_INLINE Magnitude largest(std::span<const float> values, const Measure& measure) {
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  auto peaks = hn::Zero(integers);
  std::size_t at = 0;
  for (; at + hn::Lanes(d) <= values.size(); at += hn::Lanes(d)) {
    peaks = hn::Max(peaks, magnitudes(d, measure(d, load_floats(d, &values[at]))));
  }
  std::int32_t peak = hn::GetLane(hn::MaxOfLanes(integers, peaks));
  for (const OneFloat one; at < values.size(); ++at) {
    const auto size = hn::GetLane(magnitudes(one, measure(one, load_floats(one, &values[at]))));
    peak = HWY_MAX(peak, size);
  }
  return peak;
}

Magnitude peak_of(std::span<const float> values) {
  return largest(values, [](auto /*d*/, auto v) HWY_ATTR { return v; });
}

// Few values are large, so it walks the set bits of a mask. Compress is slow without AVX-512.
std::size_t find_places(std::span<const float> values, Magnitude least, std::uint32_t* places) {
  constexpr std::size_t kMaskBits = 64;
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  const auto below = hn::Set(integers, static_cast<std::int32_t>(least) - 1);
  std::size_t found = 0;
  std::size_t at = 0;
  for (; at + kMaskBits <= values.size(); at += kMaskBits) {
    std::uint64_t mask = 0;
    for (std::size_t i = 0; i < kMaskBits; i += hn::Lanes(d)) {
      const auto large = hn::Gt(magnitudes(d, load_floats(d, &values[at + i])), below);
      std::uint64_t bits = 0;
      hn::StoreMaskBits(integers, large, reinterpret_cast<std::uint8_t*>(&bits));
      mask |= bits << i;
    }
    for (; mask != 0; mask &= mask - 1)
      places[found++] = at + hwy::Num0BitsBelowLS1Bit_Nonzero64(mask);
  }
  for (; at < values.size(); ++at) {
    if (magnitude_of(values[at]) >= least) places[found++] = at;
  }
  return found;
}

// Floats near this are whole numbers, so adding it rounds to nearest even, and leaves the number in
// the low bits, in two's complement.
constexpr float kRounder = 0x1.8p23F;

template <class D>
HWY_INLINE hn::Vec<D> nearest_whole(D d, hn::Vec<D> v) {
  return hn::Sub(hn::Add(v, hn::Set(d, kRounder)), hn::Set(d, kRounder));
}

Magnitude peak_error_of(std::span<const float> values, float step) {
  return largest(values, [=](auto d, auto v) HWY_ATTR {
    const auto steps = nearest_whole(d, hn::Div(v, hn::Set(d, step)));
    return hn::Sub(v, hn::Mul(steps, hn::Set(d, step)));
  });
}

/// In [0, 1), from a hash of each lane's own number.
template <class D>
HWY_INLINE hn::Vec<D> chances(D d, std::uint32_t first) {
  const hn::RebindToUnsigned<D> u;
  auto x = hn::Add(hn::Iota(u, 0), hn::Set(u, first));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(u, 0x7feb352d));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(u, 0x846ca68b));
  const auto from_one = hn::Or(hn::ShiftRight<9>(x), hn::BitCast(u, hn::Set(d, 1)));
  return hn::Sub(hn::BitCast(d, from_one), hn::Set(d, 1));
}

/// Stores the low bits of each lane.
template <class Code, class U>
HWY_INLINE void store_codes(U /*u*/, hn::Vec<U> lanes, std::byte* codes) {
  const hn::Rebind<Code, U> narrower;
  hn::StoreU(hn::TruncateTo(narrower, lanes), narrower, reinterpret_cast<Code*>(codes));
}

// Of 2h values in 4 bits each, byte i holds value i, and above it value h + i. An odd last value
// has a byte to itself.

template <int kBits, bool kRandom>
void round_to_steps(std::span<const float> values, float step, std::byte* codes,
                    std::uint32_t key) {
  const auto codes_at = [=](auto d, std::size_t at) HWY_ATTR {
    auto steps = hn::Div(load_floats(d, &values[at]), hn::Set(d, step));
    if constexpr (kRandom) {
      const auto most = hn::Set(d, most_steps(kBits));
      steps = hn::Min(hn::Max(steps, hn::Neg(most)), most);
      const auto nearest = nearest_whole(d, steps);
      const auto rest = hn::Sub(steps, nearest);
      const auto away = hn::Lt(chances(d, key + at), hn::Abs(rest));
      steps = hn::Add(nearest, hn::IfThenElseZero(away, hn::CopySign(hn::Set(d, 1), rest)));
    }
    return hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), hn::Add(steps, hn::Set(d, kRounder)));
  };
  if constexpr (kBits == 4) {
    const std::size_t half = values.size() / 2;
    each_vector(half, [=](auto d, std::size_t at) HWY_ATTR {
      const hn::RebindToUnsigned<decltype(d)> u;
      const auto low = hn::And(codes_at(d, at), hn::Set(u, 0xf));
      const auto both = hn::Or(low, hn::ShiftLeft<4>(codes_at(d, half + at)));
      store_codes<std::uint8_t>(u, both, codes + at);
    });
    if (values.size() % 2 != 0) {
      codes[half] = static_cast<std::byte>(hn::GetLane(codes_at(OneFloat(), 2 * half)) & 0xf);
    }
  } else {
    using Code = hwy::UnsignedFromSize<kBits / 8>;
    each_vector(values.size(), [=](auto d, std::size_t at) HWY_ATTR {
      const hn::RebindToUnsigned<decltype(d)> u;
      store_codes<Code>(u, codes_at(d, at), codes + at * sizeof(Code));
    });
  }
}

template <int kBits, bool kAdd>
void expand(const std::byte* codes, float step, std::span<float> values) {
  const auto codes_at = [=](auto d, std::size_t at) HWY_ATTR {
    using Code = hwy::SignedFromSize<(kBits + 7) / 8>;
    const hn::Rebind<Code, decltype(d)> narrower;
    const auto* items = reinterpret_cast<const Code*>(codes + at * sizeof(Code));
    return hn::PromoteTo(hn::RebindToSigned<decltype(d)>(), hn::LoadU(narrower, items));
  };
  const auto put = [=](auto d, auto steps, std::size_t at) HWY_ATTR {
    auto v = hn::Mul(hn::ConvertTo(d, steps), hn::Set(d, step));
    if constexpr (kAdd) v = usual_nan(d, hn::Add(load_floats(d, &values[at]), v));
    hn::StoreU(v, d, &values[at]);
  };
  if constexpr (kBits == 4) {
    const auto low = [](auto both) HWY_ATTR { return hn::ShiftRight<28>(hn::ShiftLeft<28>(both)); };
    const std::size_t half = values.size() / 2;
    each_vector(half, [=](auto d, std::size_t at) HWY_ATTR {
      const auto both = codes_at(d, at);
      put(d, low(both), at);
      put(d, hn::ShiftRight<4>(both), half + at);
    });
    if (values.size() % 2 != 0) put(OneFloat(), low(codes_at(OneFloat(), half)), 2 * half);
  } else {
    each_vector(values.size(),
                [=](auto d, std::size_t at) HWY_ATTR { put(d, codes_at(d, at), at); });
  }
}

template <int kBits>
constexpr QuantiserLoops kQuantiserLoops{round_to_steps<kBits, false>, round_to_steps<kBits, true>,
                                         expand<kBits, false>, expand<kBits, true>};

const CodecLoops* target_loops() {
  static constexpr CodecLoops kLoops{
      kCastLoops<float>,  kCastLoops<BF16>,    kCastLoops<F16>, kQuantiserLoops<4>,
      kQuantiserLoops<8>, kQuantiserLoops<16>, peak_of,         peak_error_of,
      find_places};
  return &kLoops;
}

}  // namespace
}  // namespace ringlet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet {

HWY_EXPORT(target_loops);

const CodecLoops& codec_loops() { return *HWY_DYNAMIC_DISPATCH(target_loops)(); }

}  // namespace ringlet
#endif
