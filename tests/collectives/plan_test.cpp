#include "collectives/plan/plan.hpp"

#include <gmock/gmock.h>

#include "collectives/plan/catalog.hpp"
#include "tests/collectives/topologies.hpp"

namespace ringlet::test {
namespace {

using testing::Each;
using testing::ElementsAre;

const Blocks x{{0, 1, Place::kAbsent}};

TEST(Plan, SendsAStoredValueInTheSamePass) {
  Plan plan;
  plan.take(x.in(0)).add(Rank{1}).store(x.out(0));
  plan.take(x.out(0)).store(x.out(0)).send({1}).send({2});
  plan.finish(true);
  ASSERT_EQ(plan.steps.size(), 1U);
  EXPECT_THAT(plan.steps[0].sends, ElementsAre(1, 2));
  EXPECT_FALSE(plan.steps[0].read_again);
}

TEST(Plan, NeedsNoScratchForAValueThatIsOnlySent) {
  Plan plan;
  plan.blocks = 2;
  plan.take(x.in(1)).add(Rank{1}).store(x.scratch(1));
  plan.take(x.scratch(1)).send({2});
  plan.finish(true);
  EXPECT_EQ(plan.scratch_blocks, 0);
  EXPECT_EQ(plan.steps.at(0).shape, x.in(1));
}

TEST(Plan, LeavesOutStepsOnAbsentBlocks) {
  Plan plan;
  plan.take(x.in(2)).send({1});
  plan.take(Rank{1}).store(x.out(0));
  plan.finish(true);
  ASSERT_EQ(plan.steps.size(), 1U);
  EXPECT_EQ(plan.steps[0].store, x.out(0));
}

/// The blocks that leave each host, slice or whatever else `domain_of` gives a rank.
std::vector<int> blocks_leaving(
    const Topology& topology, std::string_view name,
    const std::function<int(const Location&)>& domain_of = &Location::host,
    Collective collective = Collective::allreduce) {
  std::vector<int> blocks;
  for (int rank = 0; rank < topology.size(); ++rank) {
    const int domain = domain_of(topology[rank]);
    blocks.resize(std::max<std::size_t>(blocks.size(), domain + 1));
    for (const Step& step : algorithm_named(collective, name).plan({topology, rank}).steps) {
      for (const int to : step.sends) blocks[domain] += domain_of(topology[to]) != domain ? 1 : 0;
    }
  }
  return blocks;
}

TEST(Plan, CrossesBetweenHostsWithTheFewestBytesHoweverRanksAreShuffled) {
  const Topology topology(std::vector{0, 1, 2, 2, 0, 1});
  // Each of H hosts must send 2(H-1)/H of the 6 blocks. A ring of p ranks that enters each host
  // once sends 2(p-1)/p of them.
  for (const char* name :
       {"hierarchical_ring", "hierarchical_direct", "circulant", "nested", "torus", "weighted"}) {
    EXPECT_THAT(blocks_leaving(topology, name), ElementsAre(8, 8, 8)) << name;
  }
  EXPECT_THAT(blocks_leaving(topology, "ring"), ElementsAre(10, 10, 10));
  EXPECT_THAT(blocks_leaving(topology, "hierarchical", &Location::host, Collective::all_to_all),
              Each(2 * 4));
}

TEST(Plan, CrossesEveryLevelOfABigMachineWithTheFewestBytes) {
  const Topology topology = shuffled(imagine({.hosts = 4,
                                              .ranks_per_host = 16,
                                              .slices = 2,
                                              .machine = "package:2 numa:2 l3:2 core:4 pu:1"}));
  const auto cache = [](const Location& at) { return at.host * 8 + at.cpu_location.cache; };
  const auto numa = [](const Location& at) { return at.host * 4 + at.cpu_location.numa; };
  const auto socket = [](const Location& at) { return at.host * 2 + at.cpu_location.socket; };
  // With d such domains in all, each must send 2(d-1)/d of the 64 blocks.
  EXPECT_THAT(blocks_leaving(topology, "nested", &Location::slice), ElementsAre(64, 64));
  EXPECT_THAT(blocks_leaving(topology, "nested", &Location::host), Each(96));
  EXPECT_THAT(blocks_leaving(topology, "nested", socket), Each(112));
  EXPECT_THAT(blocks_leaving(topology, "nested", numa), Each(120));
  EXPECT_THAT(blocks_leaving(topology, "nested", cache), Each(124));
  // The ring leaves each by one edge.
  EXPECT_THAT(blocks_leaving(topology, "ring", cache), Each(126));
  EXPECT_THAT(blocks_leaving(topology, "ring", &Location::slice), Each(126));
  EXPECT_THAT(blocks_leaving(topology, "hierarchical_tree", &Location::slice), ElementsAre(1, 1));
}

TEST(Plan, OnATorusSendsOneHopOnly) {
  const Topology topology = shuffled(imagine({.ranks_per_host = 2, .pod = "16x16"}));
  for (const char* name : {"ring", "hierarchical_ring", "torus"}) {
    for (int rank = 0; rank < topology.size(); ++rank) {
      for (const Step& step :
           algorithm_named(Collective::allreduce, name).plan({topology, rank}).steps) {
        for (const int to : step.sends) {
          const auto [x, y, z] =
              topology.grid().route(topology[rank].coordinates, topology[to].coordinates);
          ASSERT_LE(std::abs(x) + std::abs(y) + std::abs(z), 1) << name;
        }
      }
    }
  }
}

TEST(Plan, GivesASlowHostLessToMove) {
  std::vector<Location> hosts(4);
  for (int host = 0; host < 4; ++host)
    hosts[host] = {.host = host, .wire = wire_of(host == 1 ? 1 : 4)};
  // The buffer has 12 blocks. With equal shares, every host would send 18.
  EXPECT_THAT(blocks_leaving({hosts, std::make_shared<Fabric>()}, "weighted"),
              ElementsAre(20, 12, 20, 20));
}

}  // namespace
}  // namespace ringlet::test
