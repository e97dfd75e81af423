#include "collectives/verifier.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "collectives/shape.hpp"

namespace ringlet {
namespace {

using testing::HasSubstr;

constexpr int kMostRanks = 33;

/// One host, and uneven hosts in shuffled order.
std::vector<Topology> topologies(int size) {
  std::mt19937 random(size);
  std::vector<int> hosts(size);
  std::vector<Topology> all = {Topology(hosts)};
  for (int& host : hosts) host = static_cast<int>(random() % (2 + size % 5));
  all.emplace_back(hosts);
  return all;
}

class Proof : public testing::TestWithParam<Collective> {};

TEST_P(Proof, HoldsForEveryAlgorithmSizeAndRoot) {
  for (int size = 1; size <= kMostRanks; ++size) {
    const int roots = shape_of(GetParam()).rooted == Shape::no_root ? 1 : size;
    for (const Topology& topology : topologies(size)) {
      for (const Algorithm& algorithm : algorithms_for(GetParam())) {
        for (int root = 0; root < roots; ++root) {
          const Claim claim{GetParam(), root};
          ASSERT_EQ(find_fault(plans_for(algorithm, topology, claim), claim), "")
              << algorithm.name << " on " << size << " ranks and " << topology.hosts().size()
              << " hosts, root " << root;
        }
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
    const auto plans =
        plans_for(algorithms_for(Collective::permute)[0], topologies(size)[0], claim);
    EXPECT_EQ(find_fault(plans, claim), "") << size;
  }
}

struct Broken {
  Broken(Collective collective, std::string_view name)
      : claim{collective},
        plans(plans_for(algorithm_named(collective, name), topologies(4)[0], claim)) {}
  std::string fault() const { return find_fault(plans, claim); }

  Claim claim;
  std::vector<Plan> plans;
};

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
  EXPECT_THAT(find_fault(plans, {Collective::allreduce}), HasSubstr("waits forever"));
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
}  // namespace ringlet
