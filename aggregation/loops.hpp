// The arithmetic on arrays of values. The compiler vectorises each loop, and as none sums across
// elements, the bits do not depend on how.
#pragma once

#include <cstddef>

namespace ringlet::aggregation::loops {

template <class T>
void multiply(T* a, T factor, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) a[i] *= factor;
}

template <class T>
void divide(T* a, T divisor, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) a[i] /= divisor;
}

/// a = p·a + q·b
template <class T>
void combine(T p, T* __restrict a, T q, const T* __restrict b, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) a[i] = p * a[i] + q * b[i];
}

/// a += q·(b - c)
template <class T>
void add_difference(T* a, T q, const T* b, const T* c, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) a[i] += q * (b[i] - c[i]);
}

/// y += share·(x - y), which leaves y exactly as it is where the two are equal.
template <class T>
void approach(T* __restrict y, T share, const T* __restrict x, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) y[i] += share * (x[i] - y[i]);
}

/// A step of Nesterov's method, for the gradient scale·sum.
template <class T>
void nesterov(T* __restrict x, T* __restrict m, const T* __restrict sum, T scale, T rate,
              T momentum, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) {
    const T gradient = scale * sum[i];
    m[i] = momentum * m[i] + gradient;
    x[i] -= rate * (gradient + momentum * m[i]);
  }
}

}  // namespace ringlet::aggregation::loops
