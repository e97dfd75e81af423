// Fashion-MNIST: grey pictures of 28 x 28 pixels, each of one of ten kinds of clothing.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

constexpr std::size_t kSide = 28;
constexpr std::size_t kPixels = kSide * kSide;
constexpr std::size_t kClasses = 10;

struct Sample {
  std::span<const std::uint8_t, kPixels> pixels;
  std::size_t label;
};

class Dataset {
 public:
  /// `part` is "train" or "t10k". Throws if a file is missing or damaged.
  Dataset(const std::string& folder, const std::string& part);

  std::size_t size() const { return labels_.size(); }
  Sample operator[](std::size_t i) const {
    return {std::span(pixels_).subspan(i * kPixels).first<kPixels>(), labels_[i]};
  }

 private:
  std::vector<std::uint8_t> pixels_;
  std::vector<std::uint8_t> labels_;
};
