// Finds the cheapest moves between layouts of one tensor, as a shortest path.
#pragma once

#include <deque>

#include "sharding/prices.hpp"

namespace ringlet::sharding {

/// A Router caches the layouts and prices that it has seen, so later routes are quick.
class Router {
 public:
  Router(Prices& prices, TensorShape shape, DataType type)
      : prices_(prices), shape_(std::move(shape)), type_(type) {}

  std::vector<Move> route(const Sharding& from, const Sharding& to);

 private:
  struct Edge {
    Move::Kind kind = Move::slice;
    Axes axes;
    int to = 0;
    double seconds = 0;
  };
  struct Node {
    Sharding layout;
    std::optional<Shards> shards = {};
    std::map<Axes, std::vector<Edge>> edges = {};  ///< By the axes that are to be summed.
    std::map<int, ExchangePrice> exchanges = {};   ///< By the node that they lead to.
  };

  int node_of(const Sharding& layout);
  const std::vector<Edge>& edges_from(int node, const Axes& summed);
  const ExchangePrice& exchange(int from, int to);
  std::vector<int> landings_for(const Sharding& from, const Sharding& to);

  Prices& prices_;
  TensorShape shape_;
  DataType type_;
  std::vector<Mesh> meshes_;
  std::deque<Node> nodes_;
  std::map<std::tuple<std::size_t, Uneven, Splits, Axes>, int> numbers_;
};

}  // namespace ringlet::sharding
