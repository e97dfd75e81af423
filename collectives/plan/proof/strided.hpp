// The plans of 4096 ranks have up to 200 million steps, but most steps repeat an earlier one with a
// stride. So they are kept as the few numbers that break such a pattern.
#pragma once

#include "collectives/plan/plan.hpp"

namespace ringlet {

/// Holds a plan's steps, and gives them back in order.
class StridedSteps {
 public:
  explicit StridedSteps(std::span<const Step> steps);

  /// False after the last, and then it begins again.
  bool read(Step& step);

 private:
  /// Word i is word i-lag plus the stride that led to that one, but for the exceptions.
  struct Chunk {
    int words = 0;
    int lag = 0;
    std::vector<std::pair<int, int>> exceptions;  // Index and word.
  };
  static Chunk pack(const std::vector<int>& words);
  void unpack(const Chunk& chunk);

  std::vector<Chunk> chunks_;
  std::size_t next_chunk_ = 0;
  std::vector<int> words_;  // The unpacked words of the chunk before next_chunk_.
  std::size_t next_word_ = 0;
};

}  // namespace ringlet
