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
HWY_INLINE auto magnitudes(D d, const float* values) {
  return hn::BitCast(hn::RebindToSigned<D>(), hn::Abs(load_floats(d, values)));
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

Magnitude peak_of(std::span<const float> values) {
  const hn::RebindToSigned<Floats> d;
  auto peaks = hn::Zero(d);
  std::size_t at = 0;
  for (; at + hn::Lanes(d) <= values.size(); at += hn::Lanes(d)) {
    peaks = hn::Max(peaks, magnitudes(Floats(), &values[at]));
  }
  std::int32_t peak = hn::GetLane(hn::MaxOfLanes(d, peaks));
  for (; at < values.size(); ++at) {
    peak = HWY_MAX(peak, hn::GetLane(magnitudes(OneFloat(), &values[at])));
  }
  return peak;
}

const CodecLoops* target_loops() {
  static constexpr CodecLoops kLoops{kCastLoops<float>, kCastLoops<BF16>, kCastLoops<F16>, peak_of};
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
