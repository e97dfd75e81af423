// Inputs that depend on rank and index, and the results that they must give, bit for bit.
#pragma once

#include <ringlet/types.hpp>

#include <span>

namespace perf {

/// The factor for Op::scaled_sum.
constexpr double kScale = 0.25;

/// Sums of squares: of the differences from the right values, and of those values.
struct Deviation {
  double error = 0;
  double norm = 0;
};

/// An endless array. It repeats, so that a gigabyte is written or checked at the speed of a copy,
/// but after a prime number of elements, so that a misplaced tile shows.
class Pattern {
 public:
  /// For calls that only move data.
  static Pattern noise(int rank);
  /// Values whose reduction is the same in any order.
  static Pattern operand(ringlet::DataType type, ringlet::Op op, int rank, int ranks);
  static Pattern reduction(ringlet::DataType type, ringlet::Op op, int ranks);

  void write(std::span<std::byte> bytes) const;
  /// Whether `bytes` are the pattern's, from its byte `start` on.
  bool matches(std::span<const std::byte> bytes, std::size_t start) const;
  /// Like matches(), but adds up the deviation, for f32, bf16 or f16 that need not be exact.
  void add_deviation(std::span<const std::byte> bytes, std::size_t start, ringlet::DataType type,
                     Deviation& deviation) const;

 private:
  explicit Pattern(std::vector<std::byte> period) : period_(std::move(period)) {}
  std::vector<std::byte> period_;
};

}  // namespace perf
