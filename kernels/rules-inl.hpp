// A rule says how one operator reduces one type. The loop in reduce.cpp runs any of them.

// Highway's form of include guard: it lets the file in once for each target.
#if defined(RINGLET_KERNELS_RULES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RINGLET_KERNELS_RULES_INL
#undef RINGLET_KERNELS_RULES_INL
#else
#define RINGLET_KERNELS_RULES_INL
#endif

#include <limits>

#include "kernels/convert-inl.hpp"
#include "kernels/reduce.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringlet::HWY_NAMESPACE {

/// The defaults. Each rule adds `apply(a, b)`.
template <class T>
struct Rule {
  using Element = T;
  using Partial = std::conditional_t<std::is_same_v<T, F16> || std::is_same_v<T, BF16>, float, T>;
  using Lane = Partial;

  /// Applied to each operand.
  template <class D, class V>
  static HWY_INLINE V enter(D /*d*/, V v) {
    return v;
  }
  /// Applied to the whole reduction.
  template <class D, class V>
  static HWY_INLINE V finish(D /*d*/, V v, const Combination& /*c*/) {
    return v;
  }
};

template <class T>
struct Sum : Rule<T> {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::Add(a, b);
  }
};

template <class T>
struct Average : Sum<T> {
  template <class D, class V>
  static HWY_INLINE V finish(D d, V sum, const Combination& c) {
    const auto ranks = static_cast<hn::TFromD<D>>(c.ranks);
    // Only a power of two has an exact reciprocal.
    if ((c.ranks & (c.ranks - 1)) == 0) return hn::Mul(sum, hn::Set(d, 1 / ranks));
    return hn::Div(sum, hn::Set(d, ranks));
  }
};

template <class T>
struct ScaledSum : Sum<T> {
  template <class D, class V>
  static HWY_INLINE V finish(D d, V sum, const Combination& c) {
    return hn::Mul(sum, hn::Set(d, static_cast<hn::TFromD<D>>(c.scale)));
  }
};

template <class T>
struct Product : Rule<T> {
  // x86 cannot multiply bytes.
  using Lane = std::conditional_t<sizeof(T) == 1, std::int16_t, typename Rule<T>::Lane>;
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::Mul(a, b);
  }
};

template <class T>
struct Min : Rule<T> {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    if constexpr (std::is_integral_v<T>) {
      return hn::Min(a, b);
    } else {
      // CPUs differ where neither is less. There the union of the bits keeps a NaN, and picks -0.
      return hn::IfThenElse(hn::Lt(a, b), a, hn::IfThenElse(hn::Lt(b, a), b, hn::Or(a, b)));
    }
  }
};

template <class T>
struct Max : Rule<T> {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    if constexpr (std::is_integral_v<T>) {
      return hn::Max(a, b);
    } else {
      return hn::Neg(Min<T>::apply(hn::Neg(a), hn::Neg(b)));
    }
  }
};

template <class T, Op kOp>
struct Bitwise : Rule<T> {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    if constexpr (kOp == Op::bit_and) {
      return hn::And(a, b);
    } else if constexpr (kOp == Op::bit_or) {
      return hn::Or(a, b);
    } else {
      return hn::Xor(a, b);
    }
  }
};

template <class T, Op kOp>
struct Logical : Bitwise<T, kOp> {
  template <class D, class V>
  static HWY_INLINE V enter(D d, V v) {
    return hn::IfThenZeroElse(hn::Eq(v, hn::Zero(d)), hn::Set(d, 1));
  }
};

/// Which NaN an operation gives depends on the CPU, and on how the compiler orders its operands.
template <class D, class V>
HWY_INLINE V one_nan(D d, V v) {
  using Lane = hn::TFromD<D>;
  if constexpr (std::is_integral_v<Lane>) {
    return v;
  } else {
    return hn::IfThenElse(hn::IsNaN(v), hn::Set(d, std::numeric_limits<Lane>::quiet_NaN()), v);
  }
}

}  // namespace ringlet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
