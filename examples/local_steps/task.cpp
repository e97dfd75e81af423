#include "task.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "network.hpp"

namespace regression {
namespace {

// A row of weights for each pixel, and then the biases.
constexpr std::size_t kBiases = kPixels * kClasses;
using Scores = std::array<float, kClasses>;

void add_row(float factor, const float* __restrict from, float* __restrict to) {
  for (std::size_t j = 0; j < kClasses; ++j) to[j] += factor * from[j];
}

float brightness(const Sample& sample, std::size_t pixel) {
  return static_cast<float>(sample.pixels[pixel]) / 255;
}

Scores score(std::span<const float> parameters, const Sample& sample) {
  Scores scores{};
  add_row(1, &parameters[kBiases], scores.data());
  for (std::size_t i = 0; i < kPixels; ++i)
    add_row(brightness(sample, i), &parameters[i * kClasses], scores.data());
  return scores;
}

void initialise(std::span<float> parameters) { std::ranges::fill(parameters, 0.0F); }

std::size_t classify(std::span<const float> parameters, const Sample& sample) {
  const Scores scores = score(parameters, sample);
  return std::ranges::max_element(scores) - scores.begin();
}

float add_gradient(std::span<const float> parameters, const Sample& sample, float weight,
                   std::span<float> gradient) {
  Scores error = score(parameters, sample);
  const float top = std::ranges::max(error);
  for (float& part : error) part = std::exp(std::max(part - top, -30.0F));
  const float total = std::accumulate(error.begin(), error.end(), 0.0F);
  const float loss = std::log(total / error[sample.label]);
  for (float& part : error) part *= weight / total;
  error[sample.label] -= weight;

  add_row(1, error.data(), &gradient[kBiases]);
  for (std::size_t i = 0; i < kPixels; ++i)
    add_row(brightness(sample, i), error.data(), &gradient[i * kClasses]);
  return loss;
}

}  // namespace
}  // namespace regression

const Model kNetwork = {kParameters, randomise, classify, add_gradient};
const Model kSoftmax = {regression::kBiases + kClasses, regression::initialise,
                        regression::classify, regression::add_gradient};

double accuracy(const Model& model, std::span<const float> parameters, const Dataset& data) {
  double right = 0;
  for (std::size_t i = 0; i < data.size(); ++i) {
    if (model.classify(parameters, data[i]) == data[i].label) ++right;
  }
  return right / static_cast<double>(data.size());
}

Batches::Batches(const Dataset& data) : by_label_(data.size()), order_(data.size()) {
  std::iota(by_label_.begin(), by_label_.end(), 0);
  std::ranges::stable_sort(by_label_, {}, [&](std::size_t i) { return data[i].label; });
}

std::vector<std::size_t> Batches::shuffled(std::size_t first, std::size_t count) {
  std::vector<std::size_t> batch(count);
  for (std::size_t& sample : batch) {
    if (const std::size_t epoch = first / order_.size(); epoch != epoch_) {
      epoch_ = epoch;
      std::iota(order_.begin(), order_.end(), 0);
      std::ranges::shuffle(order_, std::mt19937(epoch));
    }
    sample = order_[first++ % order_.size()];
  }
  return batch;
}

std::vector<std::size_t> Batches::sorted(int step, std::size_t count, int share, int shares) const {
  const std::size_t size = by_label_.size() / shares;
  std::mt19937 random(step * shares + share);
  std::vector<std::size_t> batch(count);
  for (std::size_t& sample : batch) sample = by_label_[share * size + random() % size];
  return batch;
}
