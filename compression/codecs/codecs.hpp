// The built-in codecs. The registry names them, and runs them in the default floating-point mode.
#pragma once

#include <ringlet/codec.hpp>

#include "base/error.hpp"

namespace ringlet {

/// Decodes and adds by one function.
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
