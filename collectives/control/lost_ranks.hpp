// Which of a communicator's ranks are lost, as one rank sees it. A lost rank never comes back.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "collectives/control/peer_status.hpp"

namespace ringlet {

struct Loss {
  int rank = 0;
  PeerStatus status = PeerStatus::present;
  bool operator==(const Loss&) const = default;
  static void fields(auto& self, auto& visit) { visit(self.rank, self.status); }
};

class LostRanks {
 public:
  explicit LostRanks(int size, bool majority_only = false)
      : size_(size), majority_only_(majority_only) {}

  /// Records a loss. False if it was already known.
  bool lose(const Loss& loss) {
    if (loss.rank < 0 || loss.rank >= size_ || loss.status <= status(loss.rank)) return false;
    lost_[loss.rank] = loss.status;
    return true;
  }

  PeerStatus status(int rank) const {
    const auto found = lost_.find(rank);
    return found == lost_.end() ? PeerStatus::present : found->second;
  }
  bool is_present(int rank) const { return !lost_.contains(rank); }
  int count(PeerStatus kind) const {
    if (kind == PeerStatus::present) return size_ - static_cast<int>(lost_.size());
    return static_cast<int>(
        std::ranges::count_if(lost_, [&](const auto& entry) { return entry.second == kind; }));
  }

  /// The first present rank after this one, going round the ring in steps of 1 or -1.
  int next(int rank, int step) const {
    do {
      rank = (rank + size_ + step) % size_;
    } while (!is_present(rank));
    return rank;
  }
  int lowest() const { return next(-1, 1); }

  /// A quorum is more than half of the counted ranks, or exactly half with the lowest of them.
  /// Ranks that are proven dead are not counted, except with `majority_only` (RINGLET_QUORUM=all).
  bool has_quorum() const {
    int first = 0;
    while (!majority_only_ && status(first) == PeerStatus::dead) ++first;
    return 2 * count(PeerStatus::present) + (is_present(first) ? 1 : 0) >
           size_ - (majority_only_ ? 0 : count(PeerStatus::dead));
  }

  std::vector<int> present() const {
    std::vector<int> ranks;
    for (int rank = 0; rank < size_; ++rank) {
      if (is_present(rank)) ranks.push_back(rank);
    }
    return ranks;
  }
  std::vector<int> lost() const {
    std::vector<int> ranks;
    ranks.reserve(lost_.size());
    for (const auto& [rank, status] : lost_) ranks.push_back(rank);
    return ranks;
  }
  std::vector<Loss> losses() const {
    std::vector<Loss> all;
    all.reserve(lost_.size());
    for (const auto& [rank, status] : lost_) all.push_back({rank, status});
    return all;
  }

 private:
  int size_;
  bool majority_only_;
  std::map<int, PeerStatus> lost_;  // Never the rank that keeps the list.
};

}  // namespace ringlet
