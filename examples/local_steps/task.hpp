// What there is to learn, and from which samples. Nothing here communicates.
#pragma once

#include "dataset.hpp"

/// Its parameters are one flat array.
struct Model {
  std::size_t parameters;
  void (*initialise)(std::span<float> parameters);
  std::size_t (*classify)(std::span<const float> parameters, const Sample& sample);
  float (*add_gradient)(std::span<const float> parameters, const Sample& sample, float weight,
                        std::span<float> gradient);
};

/// The demo's network, or softmax regression.
extern const Model kNetwork;
extern const Model kSoftmax;

double accuracy(const Model& model, std::span<const float> parameters, const Dataset& data);

/// A step's samples follow from its number, so any rank can take over at any step.
class Batches {
 public:
  explicit Batches(const Dataset& data);

  /// Part of a stream that goes through all the data in a new order each epoch.
  std::vector<std::size_t> shuffled(std::size_t first, std::size_t count);
  /// Drawn from one of so many equal shares of the data, sorted by label.
  std::vector<std::size_t> sorted(int step, std::size_t count, int share, int shares) const;

 private:
  std::vector<std::size_t> by_label_;
  std::vector<std::size_t> order_;
  std::size_t epoch_ = -1;
};
