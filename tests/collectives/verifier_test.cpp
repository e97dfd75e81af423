#include "collectives/plan/proof/verifier.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "collectives/call/shape.hpp"
#include "collectives/plan/choice/load.hpp"
#include "collectives/plan/proof/strided.hpp"
#include "tests/collectives/topologies.hpp"

namespace ringlet::test {
namespace {

using testing::HasSubstr;

constexpr int kMostRanks = 33;

class Proof : public testing::TestWithParam<Collective> {};

TEST_P(Proof, HoldsForEveryAlgorithmSizeAndRoot) {
  for (int size = 1; size <= kMostRanks; ++size) {
    const int roots = shape_of(GetParam()).rooted == Shape::no_root ? 1 : size;
    for (const Topology& topology : {hosts_of(1, size), ragged(size)}) {
      for (const Algorithm& algorithm : algorithms_for(GetParam())) {
        for (int root = 0; root < roots; ++root) {
          ASSERT_EQ(verify(algorithm, topology, {GetParam(), root}).fault, "")
              << algorithm.name << " on " << size << " ranks and " << topology.hosts().size()
              << " hosts, root " << root;
        }
      }
    }
  }
}

TEST_P(Proof, HoldsOnSlicesOfPods) {
  const Topology topology = shuffled(imagine({.ranks_per_host = 3, .slices = 2, .pod = "6x8"}));
  for (const Algorithm& algorithm : algorithms_for(GetParam())) {
    EXPECT_EQ(verify(algorithm, topology, {GetParam(), 41}).fault, "") << algorithm.name;
  }
}

TEST_P(Proof, HoldsUnderACodecWithNoMoreEncodingsThanTheCostModelCounts) {
  const Collective collective = GetParam();
  if (shape_of(collective).rooted == Shape::to_root || collective == Collective::scatter) return;
  for (const int size : {2, 5, 8, 13, 16}) {
    const Topology topology = ragged(size);
    for (const Level from : {Level::cache, Level::slice, Level::cluster}) {
      for (const Algorithm& algorithm : algorithms_for(collective)) {
        if (topology.widest() < from || algorithm.limit == Algorithm::lossless_only) continue;
        const Verdict verdict =
            verify(algorithm, topology, {.collective = collective, .encodes_from = from});
        ASSERT_EQ(verdict.fault, "") << algorithm.name << " on " << size;
        EXPECT_GE(verdict.encodings, 1);
        EXPECT_LE(verdict.encodings, Load(algorithm, topology, from).encodings())
            << algorithm.name << " on " << size;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Verifier, Proof,
                         testing::Values(Collective::allreduce, Collective::reduce,
                                         Collective::broadcast, Collective::all_gather,
                                         Collective::reduce_scatter, Collective::all_to_all,
                                         Collective::gather, Collective::scatter),
                         [](const auto& info) { return std::string(name_of(info.param)); });

TEST(Verifier, ProvesPermutationsWithGaps) {
  std::mt19937 random(1);
  for (int size = 1; size <= kMostRanks; ++size) {
    std::vector<int> destinations(size);
    std::iota(destinations.begin(), destinations.end(), 0);
    std::shuffle(destinations.begin(), destinations.end(), random);
    for (int& to : destinations) to = random() % 4 == 0 ? kNobody : to;
    const Claim claim{Collective::permute, 0, destinations};
    EXPECT_EQ(verify(algorithms_for(Collective::permute)[0], hosts_of(1, size), claim).fault, "")
        << size;
  }
}

TEST(Verifier, CountsEncodings) {
  const auto under_a_codec = [](std::string_view name) {
    return verify(algorithm_named(Collective::allreduce, name), hosts_of(6, 2),
                  {.collective = Collective::allreduce, .encodes_from = Level::slice});
  };
  EXPECT_EQ(under_a_codec("direct").encodings, 2);
  EXPECT_EQ(under_a_codec("hierarchical_direct").encodings, 2);
  EXPECT_EQ(under_a_codec("hierarchical_ring").encodings, 6);
  EXPECT_THAT(under_a_codec("doubling").fault, HasSubstr("another order"));
}

TEST(StridedSteps, GivesBackALongPlanAgainAndAgain) {
  for (const Algorithm& algorithm : algorithms_for(Collective::all_to_all)) {
    const Topology topology = hosts_of(250, 4);
    const Plan plan = algorithm.plan({topology, 77});
    StridedSteps packed(plan.steps);
    for (int pass = 0; pass < 2; ++pass) {
      Step step;
      for (const Step& expected : plan.steps) {
        ASSERT_TRUE(packed.read(step));
        ASSERT_TRUE(
            step.sends == expected.sends && step.store == expected.store &&
            step.bundle == expected.bundle &&
            std::ranges::equal(step.sources, expected.sources, {}, &Source::place, &Source::place));
      }
      ASSERT_FALSE(packed.read(step));
    }
  }
}

std::string fault_in(const std::vector<Plan>& plans, const Claim& claim) {
  return verify(
             static_cast<int>(plans.size()), [&](int rank) { return plans[rank]; }, claim)
      .fault;
}

struct Broken {
  Broken(Collective collective, std::string_view name) : claim{collective}, plans(4) {
    for (int rank = 0; rank < 4; ++rank)
      plans[rank] = algorithm_named(collective, name).plan({hosts_of(1, 4), rank});
  }
  std::string fault() const { return fault_in(plans, claim); }

  Claim claim;
  std::vector<Plan> plans;
};

TEST(Verifier, CatchesABundleThatTheReceiverTakesApart) {
  Broken broken(Collective::all_gather, "circulant");
  broken.plans[2].steps.rbegin()[1].bundle = 1;
  EXPECT_THAT(broken.fault(), HasSubstr("expects another bundle"));
}

TEST(Verifier, CatchesABundleThatWouldNotFitItsMessage) {
  Broken broken(Collective::all_gather, "circulant");
  for (Plan& plan : broken.plans) plan.widest_bundle = 1;
  EXPECT_THAT(broken.fault(), HasSubstr("wider bundle"));
}

TEST(Verifier, CatchesADeadlock) {
  Broken broken(Collective::allreduce, "one_shot");
  for (Plan& plan : broken.plans) std::ranges::reverse(plan.steps);
  EXPECT_THAT(broken.fault(), HasSubstr("waits forever"));
}

TEST(Verifier, CatchesAPlanThatNeedsDeeperChannels) {
  std::vector<Plan> plans(2);
  const Blocks x{{0, 1, 2}};
  for (int me = 0; me < 2; ++me) {
    Plan& plan = plans[me];
    plan.blocks = 3;
    for (int i = 0; i < 3; ++i) plan.take(x.in(i)).send({1 - me});
    for (int i = 0; i < 3; ++i) plan.take(x.in(i)).add(Rank{1 - me}).store(x.out(i));
    plan.finish(true);
  }
  EXPECT_THAT(fault_in(plans, {Collective::allreduce}), HasSubstr("waits forever"));
}

TEST(Verifier, CatchesALostContribution) {
  Broken broken(Collective::reduce, "one_shot");
  broken.plans[0].steps[0].sources.pop_back();
  EXPECT_THAT(broken.fault(), HasSubstr("unfinished"));
}

TEST(Verifier, CatchesAContributionThatCountsTwice) {
  Broken broken(Collective::reduce, "one_shot");
  auto& sources = broken.plans[0].steps[0].sources;
  sources.back() = sources.front();
  broken.plans[3].steps[0].sends.clear();
  EXPECT_THAT(broken.fault(), HasSubstr("wrong block"));
}

TEST(Verifier, CatchesRanksThatWouldGetDifferentBits) {
  Broken broken(Collective::allreduce, "one_shot");
  std::ranges::reverse(broken.plans[2].steps[1].sources);
  EXPECT_THAT(broken.fault(), HasSubstr("rank 2 adds in another order"));
}

TEST(Verifier, CatchesMixedUpBlocks) {
  Broken broken(Collective::all_gather, "ring");
  std::swap(broken.plans[1].steps[1], broken.plans[1].steps[2]);
  EXPECT_THAT(broken.fault(), HasSubstr("one block for another"));
}

TEST(Verifier, CatchesAnUnwrittenOutput) {
  Broken broken(Collective::broadcast, "tree");
  broken.plans[2].steps[0].store = {};
  EXPECT_THAT(broken.fault(), HasSubstr("never written"));
}

TEST(Verifier, CatchesAStrayMessage) {
  Broken broken(Collective::broadcast, "tree");
  broken.plans[3].steps[0].sends.push_back(0);
  EXPECT_THAT(broken.fault(), HasSubstr("never received"));
}

TEST(Verifier, CatchesALoanThatIsOverwritten) {
  Broken broken(Collective::allreduce, "one_shot");
  for (Plan& plan : broken.plans) plan.steps[0].lendable[1] = plan.steps[0].lendable[0];
  EXPECT_THAT(broken.fault(), HasSubstr("overwrites a block that it has lent (in place)"));
}

TEST(Verifier, CatchesAPlanThatIsWrongOnlyInPlace) {
  Broken broken(Collective::all_to_all, "pairwise");
  std::swap(broken.plans[0].steps[1], broken.plans[0].steps[2]);
  EXPECT_THAT(broken.fault(), HasSubstr("wrong block in its output (in place)"));
}

}  // namespace
}  // namespace ringlet::test
