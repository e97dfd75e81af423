// The built-in codecs. The registry names them, and runs them in the default floating-point mode.
#pragma once

#include <ringlet/codec.hpp>

#include <cmath>

#include "base/error.hpp"

namespace ringlet {

/// A codec that implements both decode and decode_add by one function, `read`.
class BuiltInCodec : public Codec {
 public:
  using Bytes = std::span<const std::byte>;

  void decode(Bytes payload, std::span<float> values, std::uint64_t seed) const final {
    read(payload, values, seed, false);
  }
  void decode_add(Bytes payload, std::span<float> values, std::uint64_t seed) const final {
    read(payload, values, seed, true);
  }

 private:
  virtual void read(Bytes payload, std::span<float> values, std::uint64_t seed, bool add) const = 0;
};

template <class T>
std::span<T> block_at(std::span<T> values, std::size_t at, std::size_t block) {
  return values.subspan(at, std::min(block, values.size() - at));
}

inline std::size_t whole_number(CodecParameters& parameters, std::string_view key, double fallback,
                                double least, double most) {
  const double number = parameters.number(key, fallback, least, most);
  if (number != std::floor(number)) fail(ErrorCode::invalid_argument, "{} is no whole number", key);
  return static_cast<std::size_t>(number);
}

/// blocktopk selects within blocks of this many values.
inline constexpr std::size_t kTopBlock = 4096;
inline constexpr std::size_t kMostKept = 1024;

std::unique_ptr<Codec> make_int2(CodecParameters& parameters);
std::unique_ptr<Codec> with_rotation(std::unique_ptr<Codec> quantiser, CodecParameters& parameters);
std::unique_ptr<Codec> make_block_topk(std::size_t keep);
std::unique_ptr<TensorCodec> make_powersgd(CodecParameters& parameters);
std::unique_ptr<Codec> make_cast(DataType type);
std::unique_ptr<Codec> make_quantiser(int bits, CodecParameters& parameters);
std::unique_ptr<Codec> make_dynamic(CodecParameters& parameters);
std::unique_ptr<Codec> make_topk(CodecParameters& parameters);
std::unique_ptr<Codec> make_threshold(CodecParameters& parameters);
std::unique_ptr<Codec> make_randomk(CodecParameters& parameters);

[[noreturn]] inline void fail_payload(std::string_view why) {
  fail(ErrorCode::system, "a payload is damaged: {}", why);
}

inline void expect_bytes(std::span<const std::byte> payload, std::size_t bytes) {
  if (payload.size() == bytes) return;
  fail_payload(fmt::format("it has {} bytes, not {}", payload.size(), bytes));
}

}  // namespace ringlet
