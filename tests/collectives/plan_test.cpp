#include "collectives/plan.hpp"

#include <gmock/gmock.h>

#include "collectives/catalog.hpp"

namespace ringlet {
namespace {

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

/// The blocks that each host sends to other hosts.
std::vector<int> blocks_leaving(const Topology& topology, std::string_view name) {
  std::vector<int> blocks(topology.hosts().size());
  for (int rank = 0; rank < topology.size(); ++rank) {
    const Plan plan = algorithm_named(Collective::allreduce, name).plan({topology, rank});
    for (const Step& step : plan.steps) {
      for (const int to : step.sends) {
        blocks[topology.host_of(rank)] += topology.between(rank, to) == Level::network ? 1 : 0;
      }
    }
  }
  return blocks;
}

TEST(Plan, CrossesBetweenHostsWithTheFewestBytesHoweverRanksAreShuffled) {
  const Topology topology(std::vector{0, 1, 2, 2, 0, 1});
  // Of 6 blocks, 2(H-1)/H. A ring that enters each host once sends 2(p-1)/p.
  EXPECT_THAT(blocks_leaving(topology, "hierarchical_ring"), ElementsAre(8, 8, 8));
  EXPECT_THAT(blocks_leaving(topology, "hierarchical_direct"), ElementsAre(8, 8, 8));
  EXPECT_THAT(blocks_leaving(topology, "ring"), ElementsAre(10, 10, 10));
}

}  // namespace
}  // namespace ringlet
