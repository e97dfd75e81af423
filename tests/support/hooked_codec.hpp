#pragma once

#include <ringlet/codec.hpp>

#include <cstring>

#include "tests/support/trial.hpp"

namespace ringlet::test {

/// Registers "hooked", a codec that loses nothing and calls the hook before each encoding.
inline void register_hooked_codec(std::function<void()> hook) {
  struct Hooked final : Codec {
    explicit Hooked(std::function<void()> hook) : hook(std::move(hook)) {}
    CodecTraits traits() const override { return {}; }
    std::size_t max_bytes(std::size_t count) const override { return count * sizeof(float); }
    std::size_t encode(std::span<const float> values, std::byte* payload,
                       std::uint64_t /*seed*/) const override {
      hook();
      std::memcpy(payload, values.data(), values.size_bytes());
      return values.size_bytes();
    }
    void decode(std::span<const std::byte> payload, std::span<float> values,
                std::uint64_t /*seed*/) const override {
      std::memcpy(values.data(), payload.data(), values.size_bytes());
    }
    std::function<void()> hook;
  };
  register_codec("hooked", [hook = std::move(hook)](CodecParameters&) {
    return std::make_unique<Hooked>(hook);
  });
}

inline Call hooked(const Trial& trial) {
  Call call = trial.call();
  call.codec = "hooked:links=all";
  return call;
}

}  // namespace ringlet::test
