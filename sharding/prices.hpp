// What moves cost on a cluster, in seconds. Each takes as long as its busiest device.
#pragma once

#include <tuple>

#include "sharding/pieces.hpp"

namespace ringlet::sharding {

/// The ranks, sorted by slice and then by host.
std::vector<int> ranks_by_place(const Cluster& cluster);

struct ExchangePrice {
  Move::Kind kind = Move::exchange;  ///< Or permute or slice, if the exchange amounts to one.
  double seconds = 0;
  bool changes_nothing = false;
};

/// Prices moves, and caches the cost model's answers.
class Prices {
 public:
  explicit Prices(Cluster cluster) : cluster_(std::move(cluster)), places_(places_in(cluster_)) {}

  /// A call that all groups along these axes make at once.
  double of_call(const Mesh& mesh, const Axes& axes, const Call& call);
  /// A slice or a collective, with the copies that it needs.
  double of_move(Move::Kind kind, const Axes& axes, const Sharding& from, const Sharding& to,
                 const TensorShape& shape, DataType type);
  ExchangePrice of_exchange(const Shards& from, const Shards& to, DataType type) const;

 private:
  struct Group {
    Mesh mesh;
    Axes axes;
    Cluster slowest;
    std::map<std::tuple<Collective, std::size_t, DataType>, double> seconds;
  };
  Group& group_along(const Mesh& mesh, const Axes& axes);

  Cluster cluster_;
  std::vector<Place> places_;
  std::vector<Group> groups_;
};

}  // namespace ringlet::sharding
