// Every rank's inputs, and their reduction by a serial loop that shares no code with the library.
#pragma once

#include "tests/support/buffer.hpp"

namespace ringlet::test {

/// The factor of every Op::scaled_sum.
inline constexpr double kScale = 0.375;

/// Random bits that all ranks compute alike.
constexpr std::uint64_t noise(std::uint64_t seed, std::uint64_t a, std::uint64_t b) {
  std::uint64_t x = (seed * 0x9e3779b97f4a7c15) + (a << 40) + b + 1;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// An endless array for each rank. Floating-point elements are chosen so that up to 15 ranks'
/// combine exactly in f32, and the result's bits do not depend on the order.
struct Inputs {
  DataType type = DataType::byte;
  Op op = Op::sum;
  std::uint64_t seed = 0;

  Bytes of(int rank, std::size_t first, std::size_t count) const;
  Bytes reduced(int ranks, std::size_t first, std::size_t count) const;
};

/// The operators that a type must have.
std::vector<Op> operators_of(DataType type);

}  // namespace ringlet::test
