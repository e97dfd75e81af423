// none, bf16 and f16: the payload is an array of that type.
#include "compression/codecs/codecs.hpp"
#include "compression/convert.hpp"

namespace ringlet {
namespace {

class CastCodec final : public BuiltInCodec {
 public:
  explicit CastCodec(DataType type) : type_(type) {}

  CodecTraits traits() const override {
    return {.ratio = type_ == DataType::f32 ? 1 : 0.5,
            .encode_picoseconds = 25,
            .decode_picoseconds = 20};
  }
  std::size_t max_bytes(std::size_t count) const override { return count * size_of(type_); }

  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t /*seed*/) const override {
    narrow(values, type_, payload);
    return max_bytes(values.size());
  }

 private:
  void read(Bytes payload, std::span<float> values, std::uint64_t /*seed*/,
            bool add) const override {
    expect_bytes(payload, max_bytes(values.size()));
    add ? widen_add(payload.data(), type_, values) : widen(payload.data(), type_, values);
  }

  DataType type_;
};

}  // namespace

std::unique_ptr<Codec> make_cast(DataType type) { return std::make_unique<CastCodec>(type); }

}  // namespace ringlet
