// What crosses between two slices, by the byte counters of their test hosts.
#include <ringlet/aggregation.hpp>
#include <ringlet/sharding.hpp>

#include <cmath>
#include <fstream>
#include <iostream>

#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

const TensorShape kGradientShape = {1024, 1024};
constexpr double kGradientBytes = 4 << 20;

double bytes_sent_by_host() {
  std::ifstream counters("/proc/self/net/dev");
  for (std::string word; counters >> word && word != "eth0:";) continue;
  std::array<double, 9> columns{};
  for (double& column : columns) counters >> column;
  return columns.back();
}

/// Runs on two slices of four ranks each. The mesh's axis "slice" runs across them.
void on_two_slices(const std::function<void(Communicator&, const Mesh&)>& program) {
  const std::vector hosts = {0, 1, 1, 0, 0, 1, 0, 1};
  run_job({8, {{"MEGASCALE_NUM_SLICES", "2"}}, hosts}, [&](int rank) {
    set_variable("MEGASCALE_SLICE_ID", std::to_string(hosts[rank]));
    Communicator world = init();
    program(world, hybrid_mesh(Cluster(world), {1, 2, 2}, {2, 1, 1}, {"slice", "data", "model"}));
  });
}

/// Expects this slice to send `gradients` whole gradients during `action`, plus headers.
void expect_crossing(Communicator& world, std::string_view name, double gradients,
                     const std::function<void()>& action) {
  world.run(barrier());
  const double before = bytes_sent_by_host();
  world.run(barrier());
  action();
  world.run(barrier());
  const double sent = (bytes_sent_by_host() - before) / kGradientBytes;
  EXPECT_GE(sent, gradients);
  EXPECT_LE(sent, gradients * 1.1 + 0.02);
  if (world.rank() == 0) std::cout << name << ": " << sent << " gradients crossed\n";
}

/// One value in 32 is `value`, and the others are zero.
std::vector<float> shard_of_gradient(const Sharding& layout, float value) {
  const Box box = layout.slices(kGradientShape).begin()->second;
  std::vector<float> shard(box[0].size() * box[1].size());
  for (std::size_t i = 0; i < shard.size(); i += 32) shard[i + i / 32 % 32] = value;
  return shard;
}

void expect_values(const std::vector<float>& shard, const std::vector<float>& wanted) {
  EXPECT_TRUE(std::ranges::equal(shard, wanted,
                                 [](float a, float b) { return std::abs(a - b) <= b / 50; }));
}

/// With one replica in each slice, and with two.
std::vector<Sharding> layouts_within_a_slice(const Mesh& mesh) {
  return {Sharding(mesh, {{"data"}, {"model"}}), Sharding(mesh, {{}, {"model"}})};
}

TEST(Replicas, SendEachShardAcrossSlicesOnceThroughAnyCodec) {
  NEEDS_TEST_HOSTS();
  // A sparse codec sends an index with each value, and here keeps all that are not zero.
  static const std::map<std::string_view, double> kShares = {
      {"none", 1}, {"bf16", 0.5}, {"int8", 0.25}, {"int4", 0.125}, {"topk:ratio=0.03125", 0.0625}};
  on_two_slices([](Communicator& world, const Mesh& mesh) {
    for (const Sharding& layout : layouts_within_a_slice(mesh)) {
      Communicator replicas = layout.replicas(world);
      for (const auto& [codec, share] : kShares) {
        SCOPED_TRACE(codec);
        std::vector<float> shard = shard_of_gradient(layout, replicas.rank() + 1);
        Call call = allreduce(shard.data(), shard.data(), shard.size(), DataType::f32, Op::average);
        call.codec = codec;
        expect_crossing(world, codec, share, [&] { replicas.run(call); });
        expect_values(shard, shard_of_gradient(layout, (replicas.size() + 1) / 2.0F));
      }
    }
  });
}

TEST(Replicas, SendEachShardOnceARoundUnderLocalSteps) {
  NEEDS_TEST_HOSTS();
  struct Method {
    std::string_view name;
    LocalOptions options;
    double share;
    float outer_step;
  };
  LocalOptions compressed = local_sgd(4);
  compressed.codec = "int8";
  // With equal steps SCAFFOLD's control variates cost nothing.
  // DiLoCo's first step is rate * (1 + momentum).
  const std::array methods = {
      Method{"local SGD", local_sgd(4), 1, 1}, Method{"local SGD, int8", compressed, 0.25, 1},
      Method{"SCAFFOLD", scaffold(4), 1, 1}, Method{"DiLoCo", diloco(4), 1, 0.7F * 1.9F}};
  on_two_slices([&](Communicator& world, const Mesh& mesh) {
    for (const Sharding& layout : layouts_within_a_slice(mesh)) {
      Communicator replicas = layout.replicas(world);
      const std::vector<float> update = shard_of_gradient(layout, replicas.rank() + 1);
      for (const Method& method : methods) {
        SCOPED_TRACE(method.name);
        std::vector<float> shard(update.size());
        const std::array parameters = {Tensor{"w", shard.data(), DataType::f32, {shard.size()}}};
        LocalSteps sync(replicas, parameters, method.options);
        expect_crossing(world, method.name, method.share, [&] {
          for (int step = 0; step < 4; ++step) {
            std::ranges::transform(shard, update, shard.begin(), std::plus());
            sync.step(1);
          }
        });
        expect_values(shard,
                      shard_of_gradient(layout, method.outer_step * 2 * (replicas.size() + 1)));
      }
    }
  });
}

TEST(Reshards, SendNothingAcrossSlicesThatEachHaveTheTensor) {
  NEEDS_TEST_HOSTS();
  on_two_slices([](Communicator& world, const Mesh& mesh) {
    const Sharding from(mesh, {{"data"}, {"model"}});
    for (const Sharding& to : {from, Sharding(mesh, {{}, {"slice", "model", "data"}})}) {
      Reshard reshard(world, from, to, kGradientShape, DataType::f32);
      std::vector<float> input(reshard.input_count()), output(reshard.output_count());
      expect_crossing(world, "reshard", 0, [&] { reshard.run(input.data(), output.data()); });
    }
  });
}

}  // namespace
}  // namespace ringlet::test
