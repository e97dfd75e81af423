// Small models whose values depend on the rank, the step and the index.
#pragma once

#include <ringlet/aggregation.hpp>

#include <cmath>

#include "tests/support/job.hpp"

namespace ringlet::test {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Tensors = std::vector<Tensor>;
using Mode = AggregatorOptions::Mode;
using State = Synchroniser::State;

inline void on_ranks(int size, const std::function<void(Communicator& world)>& program) {
  run_job({size}, [&](int) {
    Communicator world = init();
    program(world);
  });
}

template <class T>
Tensor tensor(std::string name, std::vector<T>& values) {
  return {std::move(name),
          values.data(),
          sizeof(T) == 8 ? DataType::f64 : DataType::f32,
          {values.size()}};
}

/// Whole numbers, so that sums are exact.
inline float whole(int rank, int step, std::size_t index) {
  return static_cast<float>((rank + 1) * 4 * static_cast<int>(index % 13) - 8 * step * (rank - 1));
}

inline float noise(int rank, int step, std::size_t index) {
  return std::sin(static_cast<float>(index * (index + 7) + 131 * rank + 17 * step));
}

inline void fill(Floats& values, float (*value)(int, int, std::size_t), int rank, int step) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = value(rank, step, i);
}

/// What the ranks' whole numbers add up to.
inline Floats total(std::size_t count, int size, int step) {
  Floats sum(count);
  for (std::size_t i = 0; i < count; ++i) {
    for (int rank = 0; rank < size; ++rank) sum[i] += whole(rank, step, i);
  }
  return sum;
}

template <class T>
AssertionResult near(const std::vector<T>& got, const std::vector<T>& expected, double tolerance) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(got.at(i) - expected[i]) <= tolerance))
      return AssertionFailure() << "element " << i << " is " << got[i] << ", not " << expected[i];
  }
  return AssertionSuccess();
}

inline bool same_everywhere(Communicator& world, const Floats& values) {
  Floats first(values.size());
  world.run(broadcast(values.data(), first.data(), values.size(), DataType::f32, 0));
  return first == values;
}

inline Floats summed(Communicator& world, Floats values, Op op = Op::sum) {
  world.run(allreduce(values.data(), values.data(), values.size(), DataType::f32, op));
  return values;
}

inline Floats array_named(Synchroniser& sync, std::string_view name) {
  for (const Tensor& array : sync.arrays()) {
    const auto* const values = static_cast<const float*>(array.data);
    if (array.name == name) return {values, values + array.count()};
  }
  ADD_FAILURE() << "there is no array " << name;
  return {};
}

/// A step of SGD on a quadratic loss that differs between the ranks.
inline bool train_step(LocalSteps& sync, Floats& y, int rank, int step) {
  Floats gradient(y.size());
  for (std::size_t i = 0; i < y.size(); ++i)
    gradient[i] = static_cast<float>(rank + 1) * (y[i] - noise(rank, 0, i));
  sync.correct(Tensors{tensor("y", gradient)});
  const float rate = 0.05F / (1 + 0.01F * static_cast<float>(step));
  for (std::size_t i = 0; i < y.size(); ++i) y[i] -= rate * gradient[i];
  return sync.step(rate);
}

/// Where the sum of those losses is least.
inline Floats optimum(std::size_t count, int size) {
  Floats best(count);
  for (std::size_t i = 0; i < count; ++i) {
    for (int rank = 0; rank < size; ++rank)
      best[i] += static_cast<float>(rank + 1) * noise(rank, 0, i) * 2 / (size * (size + 1));
  }
  return best;
}

inline AssertionResult controls_are_centred(Communicator& world, LocalSteps& sync) {
  return near(array_named(sync, "own/mean_control/y"),
              summed(world, array_named(sync, "own/control/y"), Op::average), 2e-5);
}

}  // namespace ringlet::test
