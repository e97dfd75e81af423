// A network with one hidden layer of ReLUs, and a softmax on top.
#pragma once

#include "dataset.hpp"

constexpr std::size_t kHidden = 128;

/// Parameters and their gradients are flat arrays of this length, which suits a collective.
constexpr std::size_t kParameters = (kPixels + 1) * kHidden + (kHidden + 1) * kClasses;

void randomise(std::span<float> parameters);

std::size_t classify(std::span<const float> parameters, const Sample& sample);

/// Adds `weight` times the gradient of the sample's cross-entropy loss, and returns that loss.
float add_gradient(std::span<const float> parameters, const Sample& sample, float weight,
                   std::span<float> gradient);
