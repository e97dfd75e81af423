// The fixture for collectives under codecs.
#pragma once

#include <ringlet/cluster.hpp>

#include "tests/compression/samples.hpp"
#include "tests/support/ranks.hpp"

namespace ringlet::test {

class CompressedTest : public RanksTest {
 protected:
  static std::string everywhere(const std::string& text) {
    return text + (text.find(':') == std::string::npos ? ':' : ',') + "links=all";
  }

  void run(Call call, std::string_view codec, ErrorFeedback* feedback = nullptr,
           std::uint64_t seed = 0) {
    call.codec = codec;
    call.feedback = feedback;
    call.seed = seed;
    world.run(call);
  }

  Floats summed(Floats values, std::string_view codec, ErrorFeedback* feedback = nullptr,
                std::uint64_t seed = 0) {
    run(allreduce(values.data(), values.data(), values.size(), DataType::f32), codec, feedback,
        seed);
    return values;
  }

  /// Worked out locally.
  Floats sum_over_ranks(const std::function<Floats(int rank)>& term) const {
    Floats sum = term(0);
    for (int r = 1; r < size; ++r) add_to(sum, term(r));
    return sum;
  }

  bool is_the_same_everywhere(const Floats& values) {
    Floats first = values;
    world.run(broadcast(first.data(), first.data(), first.size(), DataType::f32, 0));
    return same_bits(first, values);
  }

  /// The groups of ranks that have no compressed link among them, for this value of `links`.
  std::vector<std::vector<int>> groups(std::string_view links) const {
    const Cluster cluster(world);
    std::vector<std::vector<int>> ranks(size);
    for (int r = 0; r < size; ++r) {
      const int place = links == "hosts" ? cluster.host_of(r) : cluster.slice_of(r);
      ranks[links == "all" ? r : place].push_back(r);
    }
    std::erase(ranks, std::vector<int>());
    return ranks;
  }
};

}  // namespace ringlet::test
