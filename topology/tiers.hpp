// An order of ranks in which each slice, host, socket and so on is one contiguous range.
#pragma once

#include <functional>
#include <vector>

namespace ringlet {

struct Tiers {
  Tiers() = default;
  /// `distance` says how far apart two ranks that follow each other are.
  Tiers(std::vector<int> ranks, const std::function<int(int, int)>& distance);

  std::vector<int> order;
  std::vector<int> position;  ///< The inverse of `order`.
  std::vector<int> gap;       ///< By position: the distance to the rank before.
};

/// A run of ranks, such as a slice, a host or a single rank.
class Domain {
 public:
  explicit Domain(const Tiers& tiers) : Domain(tiers, 0, static_cast<int>(tiers.order.size())) {}

  int size() const { return end_ - begin_; }
  /// Indices wrap around.
  int operator[](int index) const { return tiers_->order[begin_ + index % size()]; }
  /// Negative for a rank that stands before this domain.
  int index_of(int rank) const { return tiers_->position[rank] - begin_; }
  bool holds(int rank) const { return index_of(rank) >= 0 && index_of(rank) < size(); }

  /// Cuts the domain at its widest gaps, into two parts or more unless it is one rank.
  std::vector<Domain> parts() const;
  /// The same, rotated so that a part with this rank comes first.
  std::vector<Domain> parts_from(int rank) const;

 private:
  Domain(const Tiers& tiers, int begin, int end) : tiers_(&tiers), begin_(begin), end_(end) {}

  const Tiers* tiers_;
  int begin_;
  int end_;
};

/// Which of a domain's parts() holds one of its ranks.
int part_with(const std::vector<Domain>& parts, int rank);

}  // namespace ringlet
