// XLA's sharding text, parsed.
#pragma once

#include <ringlet/sharding.hpp>

namespace ringlet {

/// Any of XLA's sharding texts, including those that no Sharding can represent. The text is
/// normalised by XLA's rules.
class HloSharding {
 public:
  enum Kind : std::uint8_t { replicated, manual, unreduced, unknown, maximal, tiled, tuple };

  explicit HloSharding(std::string_view text);
  std::string text() const;

  Kind kind() const { return kind_; }
  /// The number of tiles along each of the tensor's dimensions, and then the size of each group.
  const std::vector<int>& tiles() const { return tiles_; }
  const std::vector<Kind>& groups() const { return groups_; }
  /// Row-major over tiles(), or the one device of a maximal sharding.
  std::vector<int> devices() const;
  const std::vector<HloSharding>& elements() const { return elements_; }

 private:
  class Parser;
  HloSharding() = default;
  void normalise();

  Kind kind_ = replicated;
  std::vector<int> tiles_;
  std::vector<Kind> groups_;
  std::vector<int> listed_;  ///< If empty, the devices are 0, 1, 2... reshaped and transposed.
  std::vector<int> iota_shape_;
  std::vector<int> iota_order_;
  std::vector<HloSharding> elements_;
};

}  // namespace ringlet
