// What the cost model chooses on imagined clusters: moves, and degrees of parallelism.
#include "sharding/pieces.hpp"
#include "tests/sharding/random_layouts.hpp"
#include "tests/sharding/refusals.hpp"

namespace ringlet::test {
namespace {

const TensorShape kLargeMatrix = {4096, 4096};

Cluster two_slices() { return Cluster(Blueprint{.hosts = 2, .ranks_per_host = 4, .slices = 2}); }

std::string moves_between(const Sharding& from, const Sharding& to) {
  std::string text;
  for (const Move& move : plan_reshard(two_slices(), from, to, kLargeMatrix, DataType::f32)) {
    text += (text.empty() ? "" : " ") + std::string(name_of(move.kind));
    if (!move.axes.empty()) text += ":" + sharding::axes_label(from.mesh(), move.axes);
  }
  return text;
}

TEST(Routes, AreOneMoveWhereOneIsEnough) {
  const Mesh mesh({4}, {"x"});
  const Sharding whole(mesh, {{}, {}}), sum(mesh, {{}, {}}, {"x"});
  const Sharding rows(mesh, {{"x"}, {}}), columns(mesh, {{}, {"x"}});
  EXPECT_EQ(moves_between(whole, rows), "slice");
  EXPECT_EQ(moves_between(rows, whole), "all_gather:x");
  EXPECT_EQ(moves_between(rows, columns), "all_to_all:x");
  EXPECT_EQ(moves_between(sum, rows), "reduce_scatter:x");
  EXPECT_EQ(moves_between(rows, Sharding(Mesh({4}, {}, {1, 2, 3, 0}), {{0}, {}})), "permute");
}

TEST(Routes, AreEmptyBetweenEqualLayoutsHoweverTheyAreWritten) {
  const Sharding rows(Mesh({8}), {{0}, {}});
  EXPECT_EQ(moves_between(rows, rows), "");
  EXPECT_EQ(moves_between(rows, Sharding(Mesh({2, 1, 4}), {{0, 2}, {1}}, {}, Uneven::dtensor)), "");
  EXPECT_EQ(moves_between(Sharding(Mesh({2, 4}), {{0}, {}}, {1}),
                          Sharding(Mesh({2, 2, 2}), {{0}, {}}, {1, 2})),
            "");
}

TEST(Routes, ShareASumAcrossSlicesAmongTheReplicas) {
  const Mesh mesh({2, 4}, {"slice", "x"});
  const std::string moves =
      moves_between(Sharding(mesh, {{}, {}}, {"slice"}), Sharding(mesh, {{}, {}}));
  EXPECT_TRUE(moves.starts_with("slice ") && moves.ends_with("x")) << moves;
}

TEST(Routes, CrossToAnotherSliceOnceAndThenGather) {
  const Sharding here(Mesh({4}, {"x"}), {{"x"}, {}});
  const Sharding there(Mesh({4}, {"x"}, {4, 5, 6, 7}), {{}, {}});
  EXPECT_EQ(moves_between(here, there), "permute all_gather:x");
}

TEST(Routes, AreFoundOnAMeshOfManyAxes) {
  const Cluster cluster(Blueprint{.hosts = 16, .ranks_per_host = 8});
  const Mesh mesh(std::vector(7, 2));
  const Sharding from(mesh, {{0}, {1}, {}, {}, {}}, {2, 3, 4, 5});
  const Sharding to(mesh, {{6}, {5, 4}, {3}, {1, 0}, {}});
  EXPECT_TRUE(plan_reshard(cluster, from, to, TensorShape(5, 32), DataType::bf16).back().result ==
              to);
}

TEST(Routes, RefuseWhatDoesNotFit) {
  const Sharding rows(Mesh({8}), {{0}, {}});
  EXPECT_REFUSED(moves_between(rows, Sharding(Mesh({9}), {{0}, {}})), "device 8", "8 ranks");
  EXPECT_REFUSED(moves_between(rows, Sharding(Mesh({8}), {{0}})), "1 entries");
}

TEST(Exchanges, FetchFromTheNearestReplicasInTurn) {
  const sharding::Shards from(Sharding(Mesh({4}, {}, {0, 1, 4, 5}), {{}}), {8});
  const sharding::Shards to(Sharding(Mesh({5}, {}, {1, 2, 3, 6, 7}), {{}}), {8});
  std::map<int, int> givers;
  for_each_piece(from, to, sharding::places_in(two_slices()),
                 [&](auto& giver, auto& taker, auto&) { givers[taker.device] = giver.device; });
  EXPECT_EQ(givers, (std::map<int, int>{{1, 1}, {2, 0}, {3, 1}, {6, 4}, {7, 5}}));
}

std::vector<int> degrees_of(std::string_view scheme, const TrainingStep& step = {},
                            Degrees degrees = {}) {
  return parallelize(two_slices(), scheme, step, degrees).mesh.shape();
}

TEST(Schemes, GiveTheirDegrees) {
  EXPECT_EQ(degrees_of("data"), (std::vector{8, 1, 1}));
  EXPECT_EQ(degrees_of("pipeline"), (std::vector{1, 8, 1}));
  EXPECT_EQ(degrees_of("model"), (std::vector{1, 1, 8}));
  EXPECT_EQ(degrees_of("hybrid"), (std::vector{2, 1, 4}));
  EXPECT_EQ(degrees_of("hybrid", {}, {.pipeline = 2, .model = 2}), (std::vector{2, 2, 2}));
}

TEST(Schemes, KeepTheMostTalkativeAxisWithinAHost) {
  const auto first_group = [](const TrainingStep& step, const char* axis) {
    return parallelize(two_slices(), "hybrid", step, {.model = 2}).mesh.groups({axis}).front();
  };
  EXPECT_EQ(first_group({}, "model"), (std::vector{0, 1}));
  EXPECT_EQ(first_group({.parameter_bytes = 1 << 10, .activation_bytes = 1 << 30}, "model"),
            (std::vector{0, 1}));
  EXPECT_EQ(first_group({.parameter_bytes = 1 << 30, .activation_bytes = 1 << 10}, "data"),
            (std::vector{0, 1, 2, 3}));
}

TEST(Schemes, AdaptToTheStepAndTheMemoryLimit) {
  TrainingStep step{.parameter_bytes = 64 << 20,
                    .activation_bytes = 1 << 30,
                    .layers = 8,
                    .microbatches = 4,
                    .compute_seconds = 10};
  EXPECT_EQ(degrees_of("adaptive", step), (std::vector{8, 1, 1}));
  step.memory_limit = 40 << 20;
  const Parallelism best = parallelize(two_slices(), "adaptive", step);
  EXPECT_LE(best.memory_bytes, step.memory_limit);
  for (const Degrees other : {Degrees{2, 4, 1}, {2, 2, 2}, {2, 1, 4}, {1, 8, 1}, {1, 1, 8}}) {
    EXPECT_LE(best.seconds, parallelize(two_slices(), "hybrid", step, other).seconds);
  }
  step.memory_limit = 1 << 20;
  EXPECT_REFUSED(degrees_of("adaptive", step), "limit of 1048576", "needs 16777216");
}

TEST(Schemes, ThatCannotBeAreRefused) {
  EXPECT_REFUSED(degrees_of("tensor"), "adaptive");
  EXPECT_REFUSED(degrees_of("hybrid", {}, {.model = 3}), "model=3", "8 ranks");
  EXPECT_REFUSED(degrees_of("data", {}, {.model = 2}), "hybrid");
  EXPECT_REFUSED(degrees_of("pipeline", {.layers = 4}), "without a layer");
  EXPECT_REFUSED(degrees_of("adaptive"), "parameter_bytes");
  EXPECT_REFUSED(degrees_of("data", {.microbatches = 0}), "microbatch");
}

TEST(HybridMeshes, OfAClusterKeepTheLastAxisWithinAHost) {
  const Cluster cluster(Blueprint{.hosts = 4, .ranks_per_host = 2, .slices = 2});
  EXPECT_EQ(hybrid_mesh(cluster, {2, 2}, {1, 2}).device_ids(),
            (std::vector{0, 1, 4, 5, 2, 3, 6, 7}));
}

}  // namespace
}  // namespace ringlet::test
