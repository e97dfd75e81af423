#include "topology/tiers.hpp"

#include <algorithm>
#include <utility>

namespace ringlet {

Tiers::Tiers(std::vector<int> ranks, const std::function<int(int, int)>& distance)
    : order(std::move(ranks)), position(order.size()), gap(order.size()) {
  for (int i = 0; i < std::ssize(order); ++i) {
    position[order[i]] = i;
    if (i > 0) gap[i] = distance(order[i - 1], order[i]);
  }
}

std::vector<Domain> Domain::parts() const {
  const std::vector<int>& gap = tiers_->gap;
  int widest = 0;
  for (int i = begin_ + 1; i < end_; ++i) widest = std::max(widest, gap[i]);
  std::vector<Domain> all;
  for (int first = begin_, i = begin_ + 1; i <= end_; ++i) {
    if (i == end_ || gap[i] == widest) all.push_back({*tiers_, std::exchange(first, i), i});
  }
  return all;
}

std::vector<Domain> Domain::parts_from(int rank) const {
  std::vector<Domain> all = parts();
  if (holds(rank)) std::rotate(all.begin(), all.begin() + part_with(all, rank), all.end());
  return all;
}

int part_with(const std::vector<Domain>& parts, int rank) {
  const auto lies_before = [&](const Domain& part) { return part.index_of(rank) >= part.size(); };
  return static_cast<int>(std::ranges::partition_point(parts, lies_before) - parts.begin());
}

}  // namespace ringlet
