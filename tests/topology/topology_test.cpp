#include <gmock/gmock.h>

#include <set>

#include "tests/collectives/topologies.hpp"

namespace ringlet::test {
namespace {

using testing::ElementsAre;

int hops_between(const Grid& grid, Coordinates a, Coordinates b) {
  const auto [x, y, z] = grid.route(a, b);
  return std::abs(x) + std::abs(y) + std::abs(z);
}

// A mesh has a ring of single hops if it has an even side and is no mere line. A wrapped axis
// always gives one.
TEST(Grid, HasARingOfSingleHopsWhereverOneExists) {
  for (int shape = 0; shape < 5 * 5 * 5 * 8; ++shape) {
    const Grid grid{{shape % 5 + 1, shape / 5 % 5 + 1, shape / 25 % 5 + 1},
                    {(shape / 125 & 1) != 0, (shape / 125 & 2) != 0, shape / 125 >= 4}};
    std::vector<Coordinates> points(grid.size()), ring(grid.size());
    for (int i = 0; i < grid.size(); ++i) points[i] = grid.coordinates_of(i);
    const std::vector<int> turns = grid.ring_through(points);
    ASSERT_EQ(std::set(turns.begin(), turns.end()).size(), points.size());
    for (int i = 0; i < grid.size(); ++i) ring.at(turns[i]) = points[i];

    const bool is_line = std::ranges::count(grid.shape, 1) >= 2;
    bool exists = grid.size() == 2 || (!is_line && grid.size() % 2 == 0);
    for (int axis = 0; axis < kAxes; ++axis) exists |= grid.wraps[axis] && grid.shape[axis] > 1;
    int long_edges = 0;
    for (int i = 0; i < grid.size(); ++i)
      long_edges += hops_between(grid, ring[i], ring[(i + 1) % grid.size()]) > 1 ? 1 : 0;
    EXPECT_LE(long_edges, exists ? 0 : 1)
        << testing::PrintToString(std::tie(grid.shape, grid.wraps));
  }
}

TEST(Topology, GivesAPartOfAPodItsOwnRing) {
  const Topology part =
      imagine({.pod = "32x32"}).subset(std::vector{17, 51, 18, 35, 49, 19, 50, 33, 34, 20, 36, 52});
  for (int i = 0; i < part.size(); ++i) {
    EXPECT_EQ(hops_between(part.grid(), part[part.by_level()[i]].coordinates,
                           part[part.by_level()[i + 1]].coordinates),
              1);
  }
}

TEST(Topology, ARingEntersEachThingOnceFromAnyRoot) {
  for (int size = 2; size <= 40; ++size) {
    const Topology topology = ragged(size);
    for (int root = 0; root < size; ++root) {
      const std::vector<int> ring = topology.order_from(root);
      ASSERT_EQ(ring[0], root);
      ASSERT_EQ(std::set(ring.begin(), ring.end()).size(), size);
      // The ring never returns to a cache, host or slice that it has left, so ranks only get
      // further apart along it.
      for (int a = 0; a < size; ++a) {
        for (int b = a + 2; b < size; ++b)
          ASSERT_LE(topology.between(ring[a], ring[b - 1]), topology.between(ring[a], ring[b]));
      }
    }
  }
}

TEST(Topology, KnowsTheLevelsOfABigMachine) {
  const Topology topology = imagine({.hosts = 4,
                                     .ranks_per_host = 16,
                                     .slices = 2,
                                     .machine = "package:2 numa:2 l3:2 core:4 pu:2"});
  std::vector<Level> levels;
  for (const int other : {1, 2, 4, 8, 16, 32})
    levels.insert(levels.end(), topology.between(0, other));
  EXPECT_THAT(levels, testing::ElementsAreArray(kLevels));
}

TEST(Topology, KeepsNearHostsTogetherAndPutsTheSlowestLast) {
  const std::array racks = {0, 1, 2, 0, 2, 1, 1, 0, 2};
  const auto fabric = std::make_shared<Fabric>();
  std::vector<Location> hosts(racks.size());
  for (int host = 0; host < std::ssize(racks); ++host) {
    hosts[host] = {.host = host, .wire = wire_of(host == 5 ? 1 : 10), .profiled = host};
    HostCost& cost = fabric->profile.hosts.emplace_back();
    for (const int rack : racks) cost.latencies.push_back(rack == racks[host] ? 10 : 100);
  }
  const Topology topology(hosts, fabric);
  const Domain ring = topology.by_level();
  int crossings = 0;
  for (int i = 0; i < ring.size(); ++i) crossings += racks[ring[i]] != racks[ring[i + 1]] ? 1 : 0;
  EXPECT_EQ(crossings, 3);
  EXPECT_EQ(topology.order().back(), 5);
}

TEST(Topology, NamesPods) {
  EXPECT_EQ(imagine({.pod = "2x2"}).size(), 1);
  EXPECT_THAT(imagine({.pod = "4x8"}).grid().shape, ElementsAre(2, 4, 1));
  EXPECT_THAT(imagine({.pod = "8x16"}).grid().wraps, ElementsAre(false, true, false));
  EXPECT_THAT(imagine({.pod = "4x4x8"}).grid().wraps, ElementsAre(true, true, true));
  EXPECT_THAT(imagine({.pod = "2x4x16"}).grid().wraps, ElementsAre(false, false, false));
  EXPECT_EQ(imagine({.slices = 2, .pod = "32x32"}).size(), 512);
  for (const char* name : {"64x64", "3x4", "0x2", "4x", "x", "2x2x2x2", "big"})
    EXPECT_THROW(imagine({.pod = name}), Error) << name;
}

}  // namespace
}  // namespace ringlet::test
