// Compression inside the collectives. A call names its codec by a short text:
//
//   ringlet::Call call = ringlet::allreduce(x, x, n, ringlet::DataType::f32);
//   call.codec = "topk:ratio=0.01";
//   call.feedback = &feedback;
//
// Built in: none, lossless, bf16, f16, int16, int8, int4, int2, dynamic, topk, blocktopk, threshold
// and randomk; for an Aggregator powersgd; and for that and local steps auto. Every codec
// takes `links=hosts` (the default), `links=slices` or `links=all`: the links that it compresses.
#pragma once

#include <ringlet/types.hpp>

#include <functional>
#include <memory>
#include <span>

namespace ringlet {

/// Fixed numbers, not measurements: all ranks must price a call alike.
struct CodecTraits {
  /// It keeps few values and decodes the others as zero. An allreduce shows it the whole tensor.
  bool sparse = false;
  double ratio = 1;  ///< Typical bytes out for each byte in.
  /// For each byte of f32, on one core.
  std::uint32_t encode_picoseconds = 250;
  std::uint32_t decode_picoseconds = 250;
  std::size_t block = 1;  ///< Tensors are best cut at multiples of so many values.
};

/// Turns f32 values into bytes and back. Any thread may call, several at once. A payload has any
/// alignment, and is decoded with the count and the seed that it was encoded with. It must decode
/// to the same bits on every rank, and a value that is not finite must leave one that is not.
class RINGLET_EXPORT Codec {
 public:
  virtual ~Codec() = default;

  virtual CodecTraits traits() const = 0;
  /// Never less for a greater count.
  virtual std::size_t max_bytes(std::size_t count) const = 0;
  /// Returns the bytes written. There is room for max_bytes.
  virtual std::size_t encode(std::span<const float> values, std::byte* payload,
                             std::uint64_t seed) const = 0;
  /// Throws if the payload cannot be an encoding of so many values.
  virtual void decode(std::span<const std::byte> payload, std::span<float> values,
                      std::uint64_t seed) const = 0;
  /// Adds what decode would give. Override it to save a pass over memory.
  virtual void decode_add(std::span<const std::byte> payload, std::span<float> values,
                          std::uint64_t seed) const;
};

/// One tensor of an Aggregator, on its way through a TensorCodec. Later versions may add fields.
struct TensorStage {
  int stage;  ///< From 0 in each round.
  std::span<const std::size_t> shape;
  std::uint64_t seed;  ///< The tensor's own. It is the same on all ranks, and in all rounds.
  /// This rank's, with its residual. The last stage replaces them by the sum over the ranks.
  std::span<float> values;
  /// Zeros, for what the sum lacks of this rank's values. Empty without error feedback.
  std::span<float> dropped;
  /// As the last round that succeeded left it, and at first zeros. It must end alike on all ranks.
  std::span<float> state;
  std::span<float> message;  ///< Between two stages, its beginning is summed over the ranks.
  std::span<float> scratch;  ///< It lasts for the round.
};

/// A codec that knows a tensor's shape and keeps a state, for an Aggregator. That keeps the state
/// only if the round succeeds with a finite result, saves it, and gives it to new ranks. Any thread
/// may call, several at once. All ranks must get the same bits, and a value that is not finite must
/// leave one that is not.
class RINGLET_EXPORT TensorCodec {
 public:
  /// In values. With no message, the tensor travels as it is.
  struct Sizes {
    std::size_t message = 0;
    std::size_t state = 0;
    std::size_t scratch = 0;
  };

  virtual ~TensorCodec() = default;
  virtual Sizes sizes(std::span<const std::size_t> shape) const = 0;
  /// Returns how many values of the message to sum before the next stage, or 0 after the last.
  /// That must be the same on all ranks. An exception fails the round.
  virtual std::size_t advance(const TensorStage& tensor) const = 0;
};

/// What follows the colon in "name:key=value,key=value". A key that is never asked for is an error.
class RINGLET_EXPORT CodecParameters {
 public:
  /// With a NaN for `fallback`, the key is required.
  virtual double number(std::string_view key, double fallback, double least, double most) = 0;
  /// An index into `choices`. The first is the default.
  virtual std::size_t choice(std::string_view key, std::span<const std::string_view> choices) = 0;

 protected:
  ~CodecParameters() = default;
};

using CodecFactory = std::function<std::unique_ptr<Codec>(CodecParameters&)>;

/// For the whole process, and on every rank that will use it. A name has lower-case letters, digits
/// and underscores, and is given once.
RINGLET_EXPORT void register_codec(std::string_view name, CodecFactory factory);

using TensorCodecFactory = std::function<std::unique_ptr<TensorCodec>(CodecParameters&)>;
/// As register_codec. The two kinds share their names.
RINGLET_EXPORT void register_tensor_codec(std::string_view name, TensorCodecFactory factory);

/// The codec that Call::codec would use for this text. It lasts as long as the process.
RINGLET_EXPORT const Codec& codec_named(std::string_view text);

/// What codecs have dropped from one tensor on this rank, to be sent with its next call. Over any
/// run, the outputs and all ranks' residuals add up to the inputs. A call that fails, or whose
/// result is not finite, leaves it as it was. It moves, and it may end before its calls do.
class RINGLET_EXPORT ErrorFeedback {
 public:
  /// Empty, which stands for zeros. The first call gives it its length.
  ErrorFeedback();
  ErrorFeedback(ErrorFeedback&& other) noexcept = default;
  ErrorFeedback& operator=(ErrorFeedback&& other) noexcept = default;
  ~ErrorFeedback() = default;

  std::size_t size() const;
  /// In the units of the input, whatever the operator.
  std::vector<float> residual() const;
  /// Takes finite values, of any length. None makes it as new.
  void set_residual(std::span<const float> values);

  /// Goes back to the state before the latest call, so that a step can be repeated. It does nothing
  /// if that call changed nothing, or the second time.
  void undo();

  /// Bytes with a version and a checksum. If restore refuses them, the state is as it was.
  std::string save() const;
  void restore(std::string_view bytes);

 private:
  friend class Residual;
  std::shared_ptr<class Residual> residual_;
};

}  // namespace ringlet
