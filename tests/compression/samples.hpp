// Tensors for the tests of codecs, and ways to compare them.
#pragma once

#include <ringlet/codec.hpp>

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "tests/support/checks.hpp"

namespace ringlet::test {

using Floats = std::vector<float>;
using FloatLimits = std::numeric_limits<float>;

inline const std::vector<std::string> kQuantisers = {
    "bf16", "f16", "int16", "int8", "int4", "int8:rounding=stochastic", "dynamic:error=0.01"};
inline const std::vector<std::string> kSparsifiers = {"topk:ratio=0.05", "threshold:tau=1.5",
                                                      "randomk:ratio=0.1"};

inline std::vector<std::string> all_codecs() {
  std::vector<std::string> texts = kQuantisers;
  texts.insert(texts.end(), kSparsifiers.begin(), kSparsifiers.end());
  texts.insert(texts.end(),
               {"int2", "int2:rotation=hadamard", "int4:rotation=hadamard", "blocktopk:keep=200"});
  return texts;
}

inline Floats gaussian(std::size_t count, std::size_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Floats values(count);
  for (float& value : values) value = normal(random);
  return values;
}

/// Whole numbers, whose sums are exact in any order, with many ties.
inline Floats whole_numbers(std::size_t count, std::size_t seed) {
  Floats values = gaussian(count, seed);
  for (float& value : values) value = std::round(20 * value) + 0.0F;
  return values;
}

inline void add_to(Floats& sum, const Floats& term) {
  for (std::size_t i = 0; i < term.size(); ++i) sum[i] += term[i];
}

/// The k largest magnitudes, by a sort.
inline Floats sorted_top(const Floats& values, std::size_t k) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return std::abs(values[a]) > std::abs(values[b]);
  });
  Floats top(values.size());
  for (std::size_t i = 0; i < k; ++i) top[order[i]] = values[order[i]];
  return top;
}

inline bool is_finite(const Floats& values) {
  return std::all_of(values.begin(), values.end(), [](float v) { return std::isfinite(v); });
}

inline bool same_bits(const Floats& a, const Floats& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0);
}

inline double largest_difference(const Floats& a, const Floats& b) {
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double difference = std::abs(double{a[i]} - b[i]);
    if (std::isnan(difference)) return difference;
    largest = std::max(largest, difference);
  }
  return largest;
}

inline double peak_of(const Floats& values) {
  return largest_difference(values, Floats(values.size()));
}

inline double normalised_squared_error(const Floats& got, const Floats& exact) {
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    error += std::pow(double{got[i]} - exact[i], 2);
    norm += std::pow(exact[i], 2);
  }
  return error / norm;
}

}  // namespace ringlet::test
