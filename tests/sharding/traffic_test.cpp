// What crosses between two slices, by the byte counters of their test hosts.
#include <ringlet/aggregation.hpp>
#include <ringlet/sharding.hpp>

#include <fstream>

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

/// This slice sends so many whole gradients during `action`, and a little for headers.
void expect_crossing(Communicator& world, double gradients, const std::function<void()>& action) {
  world.run(barrier());
  const double before = bytes_sent_by_host();
  world.run(barrier());
  action();
  world.run(barrier());
  const double sent = (bytes_sent_by_host() - before) / kGradientBytes;
  EXPECT_GE(sent, gradients);
  EXPECT_LE(sent, gradients * 1.1 + 0.02);
  if (world.rank() == 0) std::printf("%.3f gradients crossed, for %.3f\n", sent, gradients);
}

std::vector<float> shard_of_gradient(const Sharding& layout, float value) {
  const Box box = layout.slices(kGradientShape).begin()->second;
  return std::vector(box[0].size() * box[1].size(), value);
}

/// With one replica in each slice, and with two.
std::vector<Sharding> layouts_within_a_slice(const Mesh& mesh) {
  return {Sharding(mesh, {{"data"}, {"model"}}), Sharding(mesh, {{}, {"model"}})};
}

TEST(Replicas, SendEachShardAcrossSlicesOnce) {
  NEEDS_TEST_HOSTS();
  on_two_slices([](Communicator& world, const Mesh& mesh) {
    for (const Sharding& layout : layouts_within_a_slice(mesh)) {
      Communicator replicas = layout.replicas(world);
      std::vector<float> shard = shard_of_gradient(layout, replicas.rank());
      expect_crossing(world, 1, [&] {
        replicas.run(
            allreduce(shard.data(), shard.data(), shard.size(), DataType::f32, Op::average));
      });
      EXPECT_EQ(std::ranges::count(shard, (replicas.size() - 1) / 2.0F), std::ssize(shard));
    }
  });
}

TEST(Replicas, SendAQuarterOfThatThroughInt8) {
  NEEDS_TEST_HOSTS();
  on_two_slices([](Communicator& world, const Mesh& mesh) {
    for (const Sharding& layout : layouts_within_a_slice(mesh)) {
      Communicator replicas = layout.replicas(world);
      std::vector<float> shard = shard_of_gradient(layout, replicas.rank());
      Call call = allreduce(shard.data(), shard.data(), shard.size(), DataType::f32, Op::average);
      call.codec = "int8";
      expect_crossing(world, 0.25, [&] { replicas.run(call); });
      EXPECT_NEAR(shard.back(), (replicas.size() - 1) / 2.0, 0.02);
    }
  });
}

TEST(Replicas, SendEachShardOnceARoundUnderLocalSteps) {
  NEEDS_TEST_HOSTS();
  on_two_slices([](Communicator& world, const Mesh& mesh) {
    for (const Sharding& layout : layouts_within_a_slice(mesh)) {
      Communicator replicas = layout.replicas(world);
      std::vector<float> shard = shard_of_gradient(layout, 0);
      const std::array parameters = {Tensor{"w", shard.data(), DataType::f32, {shard.size()}}};
      LocalSteps sync(replicas, parameters, local_sgd(4));
      expect_crossing(world, 2, [&] {
        for (int step = 0; step < 8; ++step) {
          for (float& value : shard) value += static_cast<float>(replicas.rank());
          sync.step(1);
        }
      });
      EXPECT_EQ(std::ranges::count(shard, 4.0F * (replicas.size() - 1)), std::ssize(shard));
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
      expect_crossing(world, 0, [&] { reshard.run(input.data(), output.data()); });
    }
  });
}

}  // namespace
}  // namespace ringlet::test
