// A tile's size follows the machine's caches and /dev/shm. Random choices must not.
#include <ringlet/codec.hpp>

#include <cmath>

#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

constexpr int kRanks = 3;
constexpr std::size_t kValuesInBlock = 20'011;
constexpr std::size_t kValues = kRanks * kValuesInBlock;

/// A digest of rank 1's output for each collective, without and with error feedback.
using Outputs = std::array<std::size_t, 7>;

Outputs outputs_under(const std::string& codec, const std::string& tile) {
  const auto outputs = make_shared_by_processes<Outputs>();
  run_job({kRanks, {{"RINGLET_TILE", tile}}}, [&](int rank) {
    Communicator world = init();
    std::vector<float> input(kValues);
    for (std::size_t i = 0; i < kValues; ++i) input[i] = std::sin(static_cast<float>(i * 7 + rank));
    std::vector<float> output(kValues);
    const float* in = input.data();
    float* out = output.data();
    std::array calls{allreduce(in, out, kValues, DataType::f32),
                     reduce_scatter(in, out, kValuesInBlock, DataType::f32),
                     allreduce(in, out, kValues, DataType::f32),
                     reduce_scatter(in, out, kValuesInBlock, DataType::f32),
                     all_gather(in, out, kValuesInBlock, DataType::f32),
                     all_to_all(in, out, kValuesInBlock, DataType::f32),
                     broadcast(in, out, kValues, DataType::f32, 0)};
    ErrorFeedback feedback;
    calls[0].feedback = calls[1].feedback = &feedback;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      calls[i].codec = codec;
      calls[i].seed = 7;
      world.run(calls[i]);
      const std::string_view bytes(reinterpret_cast<const char*>(out), kValues * sizeof(float));
      if (rank == 1) (*outputs)[i] = std::hash<std::string_view>()(bytes);
    }
  });
  return *outputs;
}

TEST(Machines, TheTileDoesNotChangeRandomChoices) {
  for (const std::string text : {"int8:rounding=stochastic", "int4:rounding=stochastic,block=50",
                                 "randomk:ratio=0.07", "randomk:ratio=0.003"}) {
    const std::string codec = text + ",links=all";
    const Outputs wanted = outputs_under(codec, "256k");
    for (const char* tile : {"4k", "16k"}) {
      EXPECT_EQ(outputs_under(codec, tile), wanted) << codec << ", tiles of " << tile;
    }
  }
}

TEST(Machines, TheCachesDoNotChangeWhatTopKSelects) {
  const std::string codec = "topk:ratio=0.01,links=all";
  EXPECT_EQ(outputs_under(codec, "64k"), outputs_under(codec, "256k"));
}

}  // namespace
}  // namespace ringlet::test
