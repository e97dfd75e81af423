#include "network.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

namespace {

using Hidden = std::array<float, kHidden>;
using Scores = std::array<float, kClasses>;

/// A layer's place among the parameters: a row of weights for each input, then a row of biases.
/// This layout lets us skip the row of each input that is zero, as about half of them are.
template <std::size_t kInputs, std::size_t kOutputs, std::size_t kStart>
struct Layer {
  using Input = std::array<float, kInputs>;
  using Output = std::array<float, kOutputs>;
  static constexpr std::size_t row(std::size_t input) { return kStart + input * kOutputs; }
  static constexpr std::size_t kBiases = kStart + kInputs * kOutputs;
  static constexpr std::size_t kEnd = kBiases + kOutputs;

  static void add_row(float factor, const float* __restrict from, float* __restrict to) {
    for (std::size_t j = 0; j < kOutputs; ++j) to[j] += factor * from[j];
  }

  static void randomise(std::span<float> parameters, std::mt19937& random) {
    std::normal_distribution<float> normal(0, std::sqrt(2.0F / kInputs));
    for (std::size_t i = kStart; i < kEnd; ++i) parameters[i] = i < kBiases ? normal(random) : 0;
  }

  static Output apply(std::span<const float> parameters, const Input& input) {
    Output output{};
    add_row(1, &parameters[kBiases], output.data());
    for (std::size_t i = 0; i < kInputs; ++i) {
      if (input[i] != 0) add_row(input[i], &parameters[row(i)], output.data());
    }
    return output;
  }

  static void add_gradient(const Input& input, const Output& error, std::span<float> gradient) {
    add_row(1, error.data(), &gradient[kBiases]);
    for (std::size_t i = 0; i < kInputs; ++i) {
      if (input[i] != 0) add_row(input[i], error.data(), &gradient[row(i)]);
    }
  }
};

using First = Layer<kPixels, kHidden, 0>;
using Second = Layer<kHidden, kClasses, First::kEnd>;
static_assert(Second::kEnd == kParameters);

struct Activations {
  First::Input input;
  Hidden hidden;
  Scores scores;
};

Activations forward(std::span<const float> parameters, const Sample& sample) {
  Activations a;
  for (std::size_t i = 0; i < kPixels; ++i) a.input[i] = static_cast<float>(sample.pixels[i]) / 255;
  a.hidden = First::apply(parameters, a.input);
  for (float& unit : a.hidden) unit = std::max(unit, 0.0F);
  a.scores = Second::apply(parameters, a.hidden);
  return a;
}

Scores softmax(Scores scores) {
  const float top = std::ranges::max(scores);
  // The floor keeps gradients clear of subnormal numbers, which are slow.
  for (float& score : scores) score = std::exp(std::max(score - top, -30.0F));
  const float total = std::accumulate(scores.begin(), scores.end(), 0.0F);
  for (float& score : scores) score /= total;
  return scores;
}

}  // namespace

void randomise(std::span<float> parameters) {
  std::mt19937 random(1);
  First::randomise(parameters, random);
  Second::randomise(parameters, random);
}

std::size_t classify(std::span<const float> parameters, const Sample& sample) {
  const Scores scores = forward(parameters, sample).scores;
  return std::ranges::max_element(scores) - scores.begin();
}

float add_gradient(std::span<const float> parameters, const Sample& sample, float weight,
                   std::span<float> gradient) {
  const Activations a = forward(parameters, sample);
  Scores error = softmax(a.scores);
  const float loss = -std::log(error[sample.label]);
  error[sample.label] -= 1;
  for (float& part : error) part *= weight;
  Second::add_gradient(a.hidden, error, gradient);

  Hidden hidden_error{};
  for (std::size_t i = 0; i < kHidden; ++i) {
    const float* row = &parameters[Second::row(i)];
    if (a.hidden[i] > 0)
      hidden_error[i] = std::inner_product(error.begin(), error.end(), row, 0.0F);
  }
  First::add_gradient(a.input, hidden_error, gradient);
  return loss;
}
