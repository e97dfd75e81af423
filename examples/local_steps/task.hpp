// The models, and the choice of samples for each batch. Nothing here communicates.
#pragma once

#include "dataset.hpp"

/// A classifier whose parameters are one flat array.
struct Model {
  std::size_t parameters;
  void (*initialise)(std::span<float> parameters);
  std::size_t (*classify)(std::span<const float> parameters, const Sample& sample);
  float (*add_gradient)(std::span<const float> parameters, const Sample& sample, float weight,
                        std::span<float> gradient);
};

/// The network of examples/fashion_mnist, and softmax regression.
extern const Model kNetwork;
extern const Model kSoftmax;

double accuracy(const Model& model, std::span<const float> parameters, const Dataset& data);

/// A step's samples are computed from the step's number, so any rank can take over at any step.
class Batches {
 public:
  explicit Batches(const Dataset& data);

  /// Returns `count` samples from position `first` of an endless sequence, which goes through all
  /// the data in a new order each epoch.
  std::vector<std::size_t> shuffled(std::size_t first, std::size_t count);
  /// Sorts the data by label, cuts it into `shares` equal parts, and draws from part `share`.
  std::vector<std::size_t> sorted(int step, std::size_t count, int share, int shares) const;

 private:
  std::vector<std::size_t> by_label_;
  std::vector<std::size_t> order_;
  std::size_t epoch_ = -1;
};
