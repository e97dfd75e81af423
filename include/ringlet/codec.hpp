// Compression inside the collectives. A call names its codec by a short text:
//
//   ringlet::Call call = ringlet::allreduce(x, x, n, ringlet::DataType::f32);
//   call.codec = "topk:ratio=0.01";
//   call.feedback = &feedback;
//
// docs/codecs.md lists the built-in codecs and their defaults. Every codec takes `links=hosts` (the
// default), `links=slices` or `links=all`: the links that it compresses. A call that uses none of
// those links is exact. Ranks that differ in codec, seed or use of feedback get a mismatch error.
//
// Lossy reductions are summed in f32. A result is encoded once, and its owner keeps the decoded
// copy too, so a broadcast also rounds the root's output. Random choices depend on the seed, the
// rank and the value's index. Payloads have no checksum, but an impossible one fails the call.
//
// Details of the built-in codecs:
// - bf16 and f16 round to nearest even.
// - int16, int8 and int4 send multiples of a step, which is the block's largest magnitude over
//   32767, 127 or 7. Rounding to nearest errs by at most half a step. Stochastic is unbiased.
// - int2's `block` is at most 4096. With `rotation=hadamard`, it must be a power of two up to 4096,
//   as must int4's.
// - dynamic sends each block in 4, 8, 16 or 32 bits a value. `error` bounds one encoding.
// - topk keeps ceil(ratio · n) values. Ties go to the lower index.
// - blocktopk's `keep` is at most 1024. Each kept value's index takes about 8 bits.
// - threshold never sends more than the dense tensor and 4 bytes.
// - randomk sends k of n values and no indices. `scaling=auto` multiplies them by n/k, which is
//   unbiased, unless the call has error feedback.
// - lossless never lengthens a message. Ranks must pass the same type even if they only move data.
// - powersgd's `rank` is at most 1024. A tensor's first axis gives the matrix's rows; in JAX, the
//   last axis gives the columns. Vectors travel whole, as do matrices whose bytes would not halve.
// - auto picks the codec that the cost model finds quickest, or none unless one saves a tenth of
//   the time. All ranks choose alike, and again when the members change. `error` bounds how far one
//   encoding may move a block, relative to its Euclidean norm; a sum is encoded twice. For any
//   data, int16 needs an `error` of 0.00018, bf16 0.004, int8 0.045, int4 0.81 and int2 1.
//
// An allreduce with a sparse codec ignores Call::algorithm, and selects from the whole tensor,
// which must have fewer than 2^32 values. Ranks with no compressed link between them first sum
// densely onto a leader. With topk, the result is the top k of the sum of the p leaders' top k, and
// a rank sends under 5k words if k >= 100p. Rarely, a hash gives one leader far more than its share
// of those k indices, and the next largest sums then stand in for some. In other collectives, topk
// and your own codecs select within each tile, and randomk within runs of about max(100, 1 / ratio)
// values.
#pragma once

#include <ringlet/types.hpp>

#include <functional>
#include <memory>
#include <span>

namespace ringlet {

/// What the cost model assumes of a codec. Give constants, not measurements, because all ranks must
/// price a call alike.
struct CodecTraits {
  /// True if the codec keeps few values and decodes the others as zero. An allreduce then encodes
  /// the whole tensor at once, and does not select again from the sum.
  bool sparse = false;
  double ratio = 1;  ///< Typical bytes out for each byte in.
  /// The time on one core, for each byte of f32 values.
  std::uint32_t encode_picoseconds = 250;
  std::uint32_t decode_picoseconds = 250;
  /// Tiles are cut at multiples of this many values. The results do not depend on the tiles' size
  /// unless the codec uses its seed or looks beyond a block.
  std::size_t block = 1;
};

/// Turns f32 values into bytes and back. Several threads may call it at once. A payload has any
/// alignment, and is decoded with the count and the seed that it was encoded with. It must decode
/// to the same bits on every rank. If any input is an infinity or a NaN, some output must be too.
class RINGLET_EXPORT Codec {
 public:
  virtual ~Codec() = default;

  virtual CodecTraits traits() const = 0;
  /// The longest payload for `count` values. It must not decrease as `count` grows.
  virtual std::size_t max_bytes(std::size_t count) const = 0;
  /// Returns the bytes written. `payload` has room for max_bytes(values.size()).
  virtual std::size_t encode(std::span<const float> values, std::byte* payload,
                             std::uint64_t seed) const = 0;
  /// Throws if the payload cannot be an encoding of values.size() values.
  virtual void decode(std::span<const std::byte> payload, std::span<float> values,
                      std::uint64_t seed) const = 0;
  /// Adds the decoded payload to `values`. Override it to save a pass over memory.
  virtual void decode_add(std::span<const std::byte> payload, std::span<float> values,
                          std::uint64_t seed) const;
};

/// One tensor of an Aggregator, on its way through a TensorCodec. Later versions may add fields.
struct TensorStage {
  int stage;  ///< From 0 in each round.
  std::span<const std::size_t> shape;
  std::uint64_t seed;  ///< Differs between tensors, but not between ranks or rounds.
  /// This rank's values plus its residual. The last stage replaces them by the sum over the ranks.
  std::span<float> values;
  /// Starts as zeros. Write here the part of this rank's values that the sum lacks, which becomes
  /// the residual. Empty without error feedback.
  std::span<float> dropped;
  /// The codec's state from the last successful round, or zeros at first. All ranks must end the
  /// round with the same state.
  std::span<float> state;
  /// Between two stages, Ringlet sums the start of this array over the ranks.
  std::span<float> message;
  std::span<float> scratch;  ///< Keeps its contents until the round ends.
};

/// A codec that knows a tensor's shape and keeps a state, such as PowerSGD. Only an Aggregator can
/// use one. The Aggregator keeps the new state only if the round succeeds with a finite result,
/// saves it under "own/codec/", and gives it to new ranks. Several threads may call the codec at
/// once. All ranks must get the same bits. A NaN or an infinity must reach some output.
class RINGLET_EXPORT TensorCodec {
 public:
  /// The lengths of TensorStage's arrays, in values. If `message` is 0, the tensor is sent whole.
  struct Sizes {
    std::size_t message = 0;
    std::size_t state = 0;
    std::size_t scratch = 0;
  };

  virtual ~TensorCodec() = default;
  virtual Sizes sizes(std::span<const std::size_t> shape) const = 0;
  /// Runs one stage. Returns how many values of the message to sum before the next stage, or 0
  /// after the last. All ranks must return the same number. An exception fails the round.
  virtual std::size_t advance(const TensorStage& tensor) const = 0;
};

/// The parameters in "name:key=value,key=value". A key that the factory never asks for is an error.
class RINGLET_EXPORT CodecParameters {
 public:
  /// The key's value, or `fallback` if the key is absent. A NaN `fallback` makes the key required.
  virtual double number(std::string_view key, double fallback, double least, double most) = 0;
  /// The index of the key's value in `choices`. The first choice is the default.
  virtual std::size_t choice(std::string_view key, std::span<const std::string_view> choices) = 0;

 protected:
  ~CodecParameters() = default;
};

using CodecFactory = std::function<std::unique_ptr<Codec>(CodecParameters&)>;

/// Registers a codec for the whole process. Call it on every rank that will use the codec. A name
/// has lower-case letters, digits and underscores, and can be registered once. Of the built-in
/// codecs, only lossless, int2, blocktopk, powersgd and auto can be replaced.
RINGLET_EXPORT void register_codec(std::string_view name, CodecFactory factory);

using TensorCodecFactory = std::function<std::unique_ptr<TensorCodec>(CodecParameters&)>;
/// As register_codec. A Codec and a TensorCodec cannot have the same name.
RINGLET_EXPORT void register_tensor_codec(std::string_view name, TensorCodecFactory factory);

/// The codec that Call::codec would use for this text. Each distinct text, here or in a call, is
/// kept until the process ends, so let a schedule of parameters reuse a limited number.
RINGLET_EXPORT const Codec& codec_named(std::string_view text);

/// Holds one tensor's residual on this rank: what codecs have dropped, to be sent with the tensor's
/// next allreduce or reduce-scatter. Over any run, the outputs and all ranks' residuals add up to
/// the inputs, but for rounding to the output's type.
///
/// A call that fails, or whose result is not finite, leaves the residual as it was. If any block of
/// a reduce-scatter is not finite, the other ranks get NaN, so that all skip the step.
///
/// Calls that share the object must use one communicator, or not overlap. The object may be moved
/// or destroyed while its calls are under way.
class RINGLET_EXPORT ErrorFeedback {
 public:
  /// Starts empty, which stands for zeros. The first call that is started or prepared reserves the
  /// length, and a call of another length is then an `invalid_argument`. The reservation ends if
  /// that call fails or its handle is dropped, and with set_residual, restore or undo.
  ErrorFeedback();
  ErrorFeedback(ErrorFeedback&& other) noexcept = default;
  ErrorFeedback& operator=(ErrorFeedback&& other) noexcept = default;
  ~ErrorFeedback() = default;

  std::size_t size() const;
  /// A copy of the residual, in the units of the input whatever the operator.
  std::vector<float> residual() const;
  /// Replaces the residual by finite values, or empties it. Do not change the length while a call
  /// is under way, or is prepared and will run again.
  void set_residual(std::span<const float> values);

  /// Goes back to the state before the latest call, so that a step can be repeated. Does nothing if
  /// that call changed nothing or has been undone already.
  void undo();

  /// The residual as bytes, with a version and a checksum. `restore` refuses damaged bytes, and
  /// then changes nothing.
  std::string save() const;
  void restore(std::string_view bytes);

 private:
  friend class Residual;
  std::shared_ptr<class Residual> residual_;
};

}  // namespace ringlet
