#include <gmock/gmock.h>

#include "collectives/selector.hpp"

namespace ringlet {
namespace {

using testing::AnyOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

Topology hosts_of(int hosts, int ranks) {
  std::vector<int> labels(static_cast<std::size_t>(hosts) * ranks);
  for (int i = 0; i < hosts * ranks; ++i) labels[i] = i / ranks;
  return Topology(labels);
}

std::string_view choice(const Topology& topology, const Call& call, int rank = 0,
                        std::string_view forced = "") {
  Selector selector(topology, rank, 65536, parse_overrides(forced));
  return selector.recipe(signature_of(call, topology.size()), call).algorithm->name;
}

Call allreduce_of(std::size_t count, DataType type = DataType::f32) {
  return allreduce(nullptr, nullptr, count, type);
}

TEST(Selection, TakesFewRoundsForSmallCallsAndFewBytesForLargeOnes) {
  EXPECT_EQ(choice(hosts_of(1, 2), allreduce_of(2)), "one_shot");
  EXPECT_THAT(choice(hosts_of(1, 8), allreduce_of(1 << 24)), AnyOf("direct", "ring"));
  EXPECT_THAT(choice(hosts_of(16, 8), allreduce_of(2)),
              AnyOf("hierarchical_doubling", "hierarchical_tree"));
  EXPECT_THAT(choice(hosts_of(4, 4), allreduce_of(1 << 24)),
              AnyOf("hierarchical_direct", "hierarchical_ring"));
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

TEST(Selection, NeverPricesMoreBytesLower) {
  const Topology topology = hosts_of(3, 5);
  for (const Algorithm& algorithm : algorithms_for(Collective::allreduce)) {
    const Load load(algorithm, topology);
    for (std::uint64_t bytes = 1; bytes < kMaxBytes; bytes *= 3) {
      EXPECT_LE(load.price(bytes, 1), load.price(3 * bytes, 1)) << algorithm.name;
    }
  }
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
}  // namespace ringlet
