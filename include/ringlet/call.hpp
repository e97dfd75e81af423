// A Call describes one operation. A Communicator runs it, starts it or prepares it.
#pragma once

#include <ringlet/sized.hpp>
#include <ringlet/types.hpp>

#include <span>

namespace ringlet {

inline constexpr int kAnySource = -1;
inline constexpr std::int64_t kAnyTag = -1;
inline constexpr int kNobody = -1;

class ErrorFeedback;

/// Where each rank's block lies in a buffer, in elements. No offsets means packed in rank order.
struct Layout {
  std::span<const std::size_t> counts = {};
  std::span<const std::size_t> offsets = {};
};

inline namespace RINGLET_INPUTS {

/// Make a Call with the functions below. Its spans and strings need only last until the call has
/// started.
///
/// A call is in place when a rank's own block has the same address in the input and the output. Any
/// other overlap is refused. A buffer that a rank does not use, or that is empty, may be null.
struct Call {
  Collective collective = Collective::barrier;
  const void* input = nullptr;
  void* output = nullptr;
  std::size_t count = 0;
  DataType type = DataType::byte;
  Op op = Op::sum;
  double scale = 1;  ///< The factor of Op::scaled_sum, the same on all ranks.
  int root = 0;      ///< For send and receive, the other rank.
  std::int64_t tag = 0;
  Layout input_layout = {};
  Layout output_layout = {};
  std::span<const int> destinations = {};
  std::string_view algorithm = {};  ///< One of algorithms(collective). Empty picks the cheapest.
  /// A codec such as "int8" or "topk:ratio=0.01"; see <ringlet/codec.hpp>. Empty is none.
  std::string_view codec = {};
  /// Keeps what the codec drops from this tensor, and adds it to the tensor's next call.
  ErrorFeedback* feedback = nullptr;
  /// Seeds a codec's random choices, and must be the same on all ranks. Zero derives a seed from
  /// the calls made so far.
  std::uint64_t seed = 0;
  /// Whose inputs an allreduce combines for this rank. `scan` and `exclusive_scan` set it.
  enum class Inputs : std::uint64_t { all, up_to_own, before_own };
  Inputs inputs = Inputs::all;
};

/// Completes once every rank has entered the barrier.
constexpr Call barrier() { return {}; }

/// Combines all ranks' inputs element by element. Every rank gets the result, with the same bits.
constexpr Call allreduce(const void* input, void* output, std::size_t count, DataType type,
                         Op op = Op::sum, double scale = 1) {
  return {Collective::allreduce, input, output, count, type, op, scale};
}

/// As allreduce, with an output on the root alone.
constexpr Call reduce(const void* input, void* output, std::size_t count, DataType type, int root,
                      Op op = Op::sum, double scale = 1) {
  return {Collective::reduce, input, output, count, type, op, scale, root};
}

/// Rank r gets the reduction of the inputs of ranks 0 to r. It takes no codec.
constexpr Call scan(const void* input, void* output, std::size_t count, DataType type,
                    Op op = Op::sum) {
  Call call = allreduce(input, output, count, type, op);
  call.inputs = Call::Inputs::up_to_own;
  return call;
}

/// As scan, without the rank's own input. Rank 0's output is left as it is.
constexpr Call exclusive_scan(const void* input, void* output, std::size_t count, DataType type,
                              Op op = Op::sum) {
  Call call = allreduce(input, output, count, type, op);
  call.inputs = Call::Inputs::before_own;
  return call;
}

/// Each input has one block of `count` elements for each rank. Rank r gets the reduction of all
/// inputs' block r.
constexpr Call reduce_scatter(const void* input, void* output, std::size_t count, DataType type,
                              Op op = Op::sum, double scale = 1) {
  return {Collective::reduce_scatter, input, output, count, type, op, scale};
}

/// As reduce_scatter, with a count for each block. All ranks pass the same counts.
constexpr Call reduce_scatter_v(const void* input, Layout blocks, void* output, DataType type,
                                Op op = Op::sum, double scale = 1) {
  return {.collective = Collective::reduce_scatter_v,
          .input = input,
          .output = output,
          .type = type,
          .op = op,
          .scale = scale,
          .input_layout = blocks};
}

// The calls from here on only move bytes. Ranks may describe the same bytes with different types.

/// Copies the root's input to every rank's output.
constexpr Call broadcast(const void* input, void* output, std::size_t count, DataType type,
                         int root) {
  return {.collective = Collective::broadcast,
          .input = input,
          .output = output,
          .count = count,
          .type = type,
          .root = root};
}

/// Rank r's `count` elements become block r of every output.
constexpr Call all_gather(const void* input, void* output, std::size_t count, DataType type) {
  return {Collective::all_gather, input, output, count, type};
}

/// As all_gather, with a count for each block. All ranks pass the same counts.
constexpr Call all_gather_v(const void* input, void* output, Layout blocks, DataType type) {
  return {.collective = Collective::all_gather_v,
          .input = input,
          .output = output,
          .type = type,
          .output_layout = blocks};
}

/// Block s of rank r's input becomes block r of rank s's output. A block has `count` elements.
constexpr Call all_to_all(const void* input, void* output, std::size_t count, DataType type) {
  return {Collective::all_to_all, input, output, count, type};
}

/// As all_to_all, with a count for each block. For a call in place, the two layouts must be equal.
constexpr Call all_to_all_v(const void* input, Layout sent, void* output, Layout received,
                            DataType type) {
  return {.collective = Collective::all_to_all_v,
          .input = input,
          .output = output,
          .type = type,
          .input_layout = sent,
          .output_layout = received};
}

/// Rank r's `count` elements become block r of the root's output.
constexpr Call gather(const void* input, void* output, std::size_t count, DataType type, int root) {
  return {.collective = Collective::gather,
          .input = input,
          .output = output,
          .count = count,
          .type = type,
          .root = root};
}

/// As gather, but each rank passes its own `count`. Only the root needs the layout.
constexpr Call gather_v(const void* input, std::size_t count, void* output, Layout blocks,
                        DataType type, int root) {
  return {.collective = Collective::gather_v,
          .input = input,
          .output = output,
          .count = count,
          .type = type,
          .root = root,
          .output_layout = blocks};
}

/// Block r of the root's input, of `count` elements, becomes rank r's output.
constexpr Call scatter(const void* input, void* output, std::size_t count, DataType type,
                       int root) {
  return {.collective = Collective::scatter,
          .input = input,
          .output = output,
          .count = count,
          .type = type,
          .root = root};
}

/// As scatter, but each rank passes its own `count`. Only the root needs the layout.
constexpr Call scatter_v(const void* input, Layout blocks, void* output, std::size_t count,
                         DataType type, int root) {
  return {.collective = Collective::scatter_v,
          .input = input,
          .output = output,
          .count = count,
          .type = type,
          .root = root,
          .input_layout = blocks};
}

/// Rank r's input becomes the output of rank destinations[r], which may be kNobody. All ranks pass
/// the same list. A rank that nobody sends to gets zeros.
constexpr Call permute(const void* input, void* output, std::size_t count, DataType type,
                       std::span<const int> destinations) {
  return {.collective = Collective::permute,
          .input = input,
          .output = output,
          .count = count,
          .type = type,
          .destinations = destinations};
}

/// Sends a message to rank `to`, with a tag >= 0. Messages from one rank match in the order sent.
///
/// A send of up to 16 kB (or one tile, if that is less) completes without its receive, until 4 MB
/// of such messages wait at the receiver. Any other send waits for its receive.
constexpr Call send(const void* input, std::size_t count, DataType type, int to,
                    std::int64_t tag = 0) {
  return {.collective = Collective::send,
          .input = input,
          .count = count,
          .type = type,
          .root = to,
          .tag = tag};
}

/// Receives a message. `source` may be kAnySource, and `tag` kAnyTag. The message may be shorter
/// than `count`; a longer one is an ErrorCode::mismatch.
constexpr Call receive(void* output, std::size_t count, DataType type, int source,
                       std::int64_t tag = 0) {
  return {.collective = Collective::receive,
          .output = output,
          .count = count,
          .type = type,
          .root = source,
          .tag = tag};
}

}  // namespace RINGLET_INPUTS
}  // namespace ringlet
