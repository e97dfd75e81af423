#include <gmock/gmock.h>

#include "collectives/plan/choice/selector.hpp"
#include "tests/collectives/topologies.hpp"

namespace ringlet::test {
namespace {

using testing::AnyOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string_view choice(const Topology& topology, const Call& call, int rank = 0,
                        std::string_view forced = "", std::size_t longest_message = 65536) {
  Selector selector(topology, rank, longest_message, parse_overrides(forced));
  return selector.prepare(signature_of(call, topology.size()), call).algorithm->name;
}

Call allreduce_of(std::size_t count, DataType type = DataType::f32) {
  return allreduce(nullptr, nullptr, count, type);
}

TEST(Selection, TakesFewRoundsForSmallCallsAndFewBytesForLargeOnes) {
  EXPECT_EQ(choice(hosts_of(1, 2), allreduce_of(2)), "one_shot");
  EXPECT_THAT(choice(hosts_of(1, 8), allreduce_of(1 << 24)), AnyOf("direct", "ring"));
  EXPECT_THAT(choice(hosts_of(16, 8), allreduce_of(2)),
              AnyOf("hierarchical_doubling", "hierarchical_tree", "mesh"));
  EXPECT_THAT(choice(hosts_of(4, 4), allreduce_of(1 << 24)),
              AnyOf("hierarchical_direct", "hierarchical_ring", "circulant", "torus"));
}

TEST(Selection, LeavesLargeSumsToNoSingleRankOfACrowdedHost) {
  const Topology crowded(std::vector<Location>(8), std::make_shared<Fabric>(), 4);
  EXPECT_EQ(choice(crowded, allreduce_of(2)), "centralized");
  EXPECT_EQ(choice(crowded, allreduce_of(50'000), 0, "", 1 << 17), "direct");
}

TEST(Selection, KeepsWidePartialsOffTheWire) {
  EXPECT_EQ(choice(hosts_of(8, 1), allreduce_of(1 << 24, DataType::bf16)), "direct");
}

TEST(Selection, IsTheSameOnEveryRank) {
  const Topology topology(std::vector{0, 1, 1, 2, 2, 2, 0});
  for (std::size_t count = 1; count < (1U << 28); count *= 7) {
    for (int rank = 1; rank < topology.size(); ++rank) {
      EXPECT_EQ(choice(topology, allreduce_of(count), rank), choice(topology, allreduce_of(count)));
    }
  }
}

TEST(Selection, FollowsTheCluster) {
  const auto cheapest = [](const Blueprint& blueprint, const Call& call) {
    return Cluster(blueprint).estimate(call)[0].algorithm;
  };
  EXPECT_THAT(cheapest({.hosts = 16, .ranks_per_host = 2, .slices = 2}, allreduce_of(1 << 26)),
              AnyOf("nested", "torus"));
  EXPECT_EQ(cheapest({.hosts = 256}, all_to_all(nullptr, nullptr, 1, DataType::f32)), "bruck");
  EXPECT_EQ(
      cheapest({.hosts = 4, .ranks_per_host = 8}, all_to_all(nullptr, nullptr, 16, DataType::f32)),
      "hierarchical");
  EXPECT_EQ(cheapest({.hosts = 100}, all_gather(nullptr, nullptr, 16, DataType::f32)), "circulant");
  EXPECT_THAT(cheapest({.hosts = 16}, broadcast(nullptr, nullptr, 1 << 26, DataType::f32, 0)),
              AnyOf("ring", "pipelined", "scatter_gather"));
}

TEST(Selection, AllowsTwoEncodings) {
  Call call = allreduce_of(1 << 24);
  call.codec = "bf16";
  for (const Estimate& estimate : Cluster({.hosts = 8, .ranks_per_host = 2}).estimate(call)) {
    EXPECT_THAT(estimate.algorithm,
                AnyOf("direct", "centralized", "hierarchical_direct", "nested", "weighted"));
  }
  EXPECT_EQ(choice(hosts_of(8, 1), call, 0, "doubling"), "direct");
  call.algorithm = "doubling";
  EXPECT_THAT([&] { choice(hosts_of(8, 1), call); },
              ThrowsMessage<Error>(HasSubstr("doubling takes no codec")));
  EXPECT_EQ(choice(hosts_of(1, 8), call), "doubling") << "No link is compressed here.";
}

TEST(Selection, PassesOverBundlesThatWouldNotFit) {
  Call call = all_to_all(nullptr, nullptr, 1, DataType::f32);
  EXPECT_NE(choice(hosts_of(256, 1), call, 0, "", 256), "bruck");
  call.algorithm = "bruck";
  EXPECT_THAT([&] { choice(hosts_of(256, 1), call, 0, "", 256); },
              ThrowsMessage<Error>(HasSubstr("RINGLET_TILE")));
}

TEST(CostModel, NeverPricesMoreBytesLowerNorAnyBelowTheBound) {
  for (const Blueprint& blueprint :
       {Blueprint{.hosts = 1, .ranks_per_host = 6},
        Blueprint{.hosts = 6, .ranks_per_host = 3, .slices = 2},
        Blueprint{.ranks_per_host = 2,
        .profile = RINGLET_SOURCE "/tests/topology/samples/profile-v1.json"}}) {
    const Cluster cluster(blueprint);
    for (const Collective collective :
         {Collective::allreduce, Collective::reduce, Collective::broadcast, Collective::all_gather,
          Collective::reduce_scatter, Collective::all_to_all, Collective::gather}) {
      std::map<std::string_view, double> before;
      for (std::size_t count = 0; count < kMaxBytes / 4; count += count / 3 + 1) {
        const Call call{.collective = collective, .count = count, .type = DataType::f32};
        for (const auto& [name, seconds, path, cpu, wire] : cluster.estimate(call)) {
          ASSERT_LE(std::exchange(before[name], seconds), seconds)
              << name_of(collective) << " by " << name << " at " << count;
          ASSERT_LE(cluster.lower_bound(call), seconds)
              << name_of(collective) << " by " << name << " at " << count;
        }
      }
    }
  }
}

TEST(CostModel, KnowsThatRanksShareTheirHostsLink) {
  const Cluster cluster({.hosts = 2, .ranks_per_host = 4});
  constexpr std::size_t kBytes = 100'000'000;
  const double one = cluster.exchange_time(std::vector<Transfer>{{0, 4, kBytes}});
  EXPECT_NEAR(one, 0.085, 0.005) << "10 Gbit/s";
  EXPECT_NEAR(cluster.exchange_time(std::vector<Transfer>{{0, 4, kBytes}, {1, 5, kBytes}}) / one, 2,
              0.1);
  const auto pair_time = [&](bool alongside) {
    return cluster.subset(std::vector{1, 5}, alongside).estimate(allreduce_of(kBytes))[0].seconds;
  };
  EXPECT_NEAR(pair_time(true) / pair_time(false), 3.6, 0.4);
}

TEST(CostModel, PricesShortRunsOfACopyHigher) {
  const Cluster cluster(Blueprint{});
  EXPECT_GT(cluster.copy_time(1 << 20, 4), 10 * cluster.copy_time(1 << 20, 4096));
}

TEST(Selection, ObeysRangesOfSizes) {
  const auto at = [](std::size_t bytes) {
    return choice(hosts_of(1, 2), allreduce_of(bytes / 4), 0,
                  "tree, allreduce:1k-4k=ring, :2M-=torus, :-8=adaptive");
  };
  EXPECT_EQ(at(8), "one_shot");
  EXPECT_EQ(at(1020), "tree");
  EXPECT_EQ(at(1024), "ring");
  EXPECT_EQ(at(4096), "ring");
  EXPECT_EQ(at(4100), "tree");
  EXPECT_EQ(at(1 << 30), "torus");
  EXPECT_EQ(choice(hosts_of(1, 2), barrier(), 0, "barrier=mesh"), "mesh");
  EXPECT_THAT([] { parse_overrides("allreduce:4k-1k=ring"); },
              ThrowsMessage<Error>(HasSubstr("is empty")));
  EXPECT_THAT([] { parse_overrides("allreduce:4k=ring"); },
              ThrowsMessage<Error>(HasSubstr("is not like")));
}

TEST(Selection, ObeysTheSettingWhereACollectiveHasTheAlgorithm) {
  const Topology topology = hosts_of(1, 4);
  EXPECT_EQ(choice(topology, allreduce_of(2), 0, "ring"), "ring");
  EXPECT_EQ(choice(topology, allreduce_of(2), 0, "ring, allreduce=tree"), "tree");
  EXPECT_EQ(choice(topology, allreduce_of(2), 0, "pairwise"), choice(topology, allreduce_of(2)));
}

TEST(Selection, RefusesAWrongSetting) {
  EXPECT_THAT([] { parse_overrides("rings"); },
              ThrowsMessage<Error>(HasSubstr("'rings'; choose from")));
  EXPECT_THAT([] { parse_overrides("gather=ring"); },
              ThrowsMessage<Error>(HasSubstr("choose from direct")));
  EXPECT_THAT([] { parse_overrides("sum=ring"); },
              ThrowsMessage<Error>(HasSubstr("unknown collective")));
  EXPECT_THAT([] { parse_overrides("allreduce="); },
              ThrowsMessage<Error>(HasSubstr("is not like")));
}

}  // namespace
}  // namespace ringlet::test
