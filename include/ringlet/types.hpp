// The vocabulary of Ringlet: element types, operators and errors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#define RINGLET_EXPORT __attribute__((visibility("default")))

namespace ringlet {

/// `byte` is opaque: it can be moved, and combined bitwise. c64 and c128 are pairs of f32 and f64.
enum class DataType : std::uint8_t {
  byte,
  boolean,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128
};

/// Each type takes these operators:
///
///   integers             all but scaled_sum
///   f16, bf16, f32, f64  sum, product, min, max, average, scaled_sum
///   c64, c128            sum, product, average, scaled_sum
///   boolean              logical and bitwise; sum and max mean "or", product and min mean "and"
///   byte                 bitwise
///
/// Integer sums and products wrap. An integer average is exact, then rounded toward zero.
/// `scaled_sum` multiplies a floating-point sum by Call::scale. Logical operators give 0 or 1.
///
/// f16 and bf16 are reduced in f32, also on the wire, and rounded once to nearest even. NaN
/// survives every operator, min and max included. Results do not depend on the CPU's instruction
/// set, the number of threads or their floating-point mode.
enum class Op : std::uint8_t {
  sum,
  product,
  min,
  max,
  average,
  scaled_sum,
  logical_and,
  logical_or,
  logical_xor,
  bit_and,
  bit_or,
  bit_xor
};

enum class Collective : std::uint8_t {
  barrier,
  allreduce,
  reduce,
  broadcast,
  all_gather,
  all_gather_v,
  reduce_scatter,
  reduce_scatter_v,
  all_to_all,
  all_to_all_v,
  gather,
  gather_v,
  scatter,
  scatter_v,
  permute,
  send,
  receive
};

/// Bytes per element.
constexpr std::size_t size_of(DataType type) {
  using enum DataType;
  switch (type) {
    case i16:
    case u16:
    case f16:
    case bf16: return 2;
    case i32:
    case u32:
    case f32: return 4;
    case i64:
    case u64:
    case f64:
    case c64: return 8;
    case c128: return 16;
    default: return 1;
  }
}

/// Names are the enumerators', except for "bool" and "avg".
RINGLET_EXPORT std::string_view name_of(DataType type);
RINGLET_EXPORT std::string_view name_of(Op op);
RINGLET_EXPORT std::string_view name_of(Collective collective);

/// The inverses of name_of. An unknown name is an Error that lists the known ones.
RINGLET_EXPORT DataType data_type_named(std::string_view name);
RINGLET_EXPORT Op op_named(std::string_view name);
RINGLET_EXPORT Collective collective_named(std::string_view name);

/// After `invalid_argument` nothing has happened. Any other error fails the communicator: outputs
/// are undefined, the buffers are no longer touched, and later calls repeat the error.
enum class ErrorCode : std::uint8_t {
  invalid_argument = 1,
  startup,    ///< A bad setting, or the ranks could not find each other.
  mismatch,   ///< Ranks disagree about a call.
  peer_lost,  ///< A rank died, left or fell silent.
  timeout,    ///< The call passed its deadline though no rank was lost.
  aborted,    ///< A rank called abort, or its wait was interrupted.
  system,     ///< The operating system or UCX refused.
  /// From agree and shrink: this rank was expelled, or is cut off from a quorum. Others may go on.
  outcome_unknown,
};

class RINGLET_EXPORT Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::vector<int> ranks = {})
      : std::runtime_error(message), code_(code), ranks_(std::move(ranks)) {}

  ErrorCode code() const { return code_; }
  /// The ranks at fault, where they are known.
  const std::vector<int>& ranks() const { return ranks_; }

 private:
  ErrorCode code_;
  std::vector<int> ranks_;
};

enum class LogLevel : std::uint8_t { off, warning, info, debug };

}  // namespace ringlet
