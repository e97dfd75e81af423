#include "compression/registry.hpp"

#include <array>
#include <mutex>
#include <set>
#include <variant>

#include "base/error.hpp"
#include "compression/checksum.hpp"
#include "compression/codecs/codecs.hpp"
#include "compression/codecs/sparsifier.hpp"
#include "compression/convert.hpp"
#include "compression/default_mode.hpp"
#include "compression/parameters.hpp"
#include "compression/planes.hpp"

namespace ringlet {
namespace {

/// Wraps any codec, a user's too, to enforce what Compression::codec promises.
class GuardedCodec final : public Codec {
 public:
  GuardedCodec(std::unique_ptr<Codec> inner, std::string text)
      : inner_(std::move(inner)), text_(std::move(text)), traits_(inner_->traits()) {
    if (!(traits_.ratio > 0 && traits_.ratio <= 16) || traits_.block == 0) {
      fail(ErrorCode::invalid_argument, "its traits need a ratio in (0, 16] and a block above 0");
    }
  }

  CodecTraits traits() const override { return traits_; }
  std::size_t max_bytes(std::size_t count) const override {
    return guard([&] { return inner_->max_bytes(count); });
  }
  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t seed) const override {
    return guard([&] {
      const std::size_t bytes = inner_->encode(values, payload, seed);
      if (bytes > inner_->max_bytes(values.size())) {
        fail(ErrorCode::system, "{} bytes for {} values exceed max_bytes", bytes, values.size());
      }
      return bytes;
    });
  }
  void decode(std::span<const std::byte> payload, std::span<float> values,
              std::uint64_t seed) const override {
    guard([&] { inner_->decode(payload, values, seed); });
  }
  void decode_add(std::span<const std::byte> payload, std::span<float> values,
                  std::uint64_t seed) const override {
    guard([&] { inner_->decode_add(payload, values, seed); });
  }

 private:
  template <class Work>
  auto guard(const Work& work) const -> decltype(work()) {
    const DefaultFloatMode mode;
    try {
      return work();
    } catch (const std::exception& error) {
      fail(ErrorCode::system, "codec '{}': {}", text_, error.what());
    } catch (...) {
      fail(ErrorCode::system, "codec '{}' threw something that is no std::exception", text_);
    }
  }

  std::unique_ptr<Codec> inner_;
  std::string text_;
  CodecTraits traits_;
};

constexpr std::array<std::string_view, 3> kLinkNames{"hosts", "slices", "all"};

/// A monostate stands for auto.
using Factory = std::variant<CodecFactory, TensorCodecFactory, std::monostate>;

struct NamedCodec {
  std::unique_ptr<Codec> codec;
  std::unique_ptr<Codec> for_tiles;  ///< If there is one, an Operation uses it instead.
  std::unique_ptr<TensorCodec> for_tensors;
  Compression compression;
};

class CodecRegistry {
 public:
  /// Never destroyed: calls may still run while the process exits.
  static CodecRegistry& instance() {
    static auto* const registry = new CodecRegistry;
    return *registry;
  }

  template <class Function>
  void add(std::string_view name, Function factory) {
    if (name.empty() ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string_view::npos) {
      fail(ErrorCode::invalid_argument,
           "'{}' cannot name a codec: use lower-case letters, digits and underscores", name);
    }
    if (!factory) fail(ErrorCode::invalid_argument, "the factory of codec '{}' is empty", name);
    const std::lock_guard lock(mutex_);
    if (factories_.contains(name) && replaceable_.erase(name) == 0)
      fail(ErrorCode::invalid_argument, "there is already a codec named '{}'", name);
    factories_[std::string(name)] = std::move(factory);
  }

  const NamedCodec& find(std::string_view text) {
    if (text.empty()) text = "none";
    std::unique_lock lock(mutex_);
    if (const auto found = made_.find(text); found != made_.end()) return found->second;
    lock.unlock();  // A factory may build on another codec.
    try {
      NamedCodec named = make(text);
      lock.lock();
      return made_.emplace(text, std::move(named)).first->second;
    } catch (const std::exception& error) {
      fail(ErrorCode::invalid_argument, "codec '{}': {}", text, error.what());
    }
  }

 private:
  Factory factory_of(const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (const auto found = factories_.find(name); found != factories_.end()) return found->second;
    std::vector<std::string_view> names;
    names.reserve(factories_.size());
    for (const auto& factory : factories_) names.push_back(factory.first);
    fail(ErrorCode::invalid_argument, "unknown name; choose from {}", fmt::join(names, ", "));
  }

  NamedCodec make(std::string_view text) {
    const DefaultFloatMode mode;
    ParsedParameters parameters(text);
    const Factory factory = factory_of(parameters.name());
    NamedCodec named;
    Compression& made = named.compression;
    if (const auto* plain = std::get_if<CodecFactory>(&factory)) named.codec = (*plain)(parameters);
    if (const auto* shaped = std::get_if<TensorCodecFactory>(&factory))
      made.for_tensors = (named.for_tensors = (*shaped)(parameters)).get();
    if (std::holds_alternative<std::monostate>(factory))
      made.allowed_error = parameters.number("error", 0.05, 0, 1);
    if (!named.codec && !made.is_lossy())
      fail(ErrorCode::invalid_argument, "its factory made nothing");
    made.links = static_cast<Compression::Links>(parameters.choice("links", kLinkNames));
    made.text = parameters.canonical();
    made.digest = checksum_of(made.text) | 1;
    if (!named.codec) return named;

    made.is_lossless = dynamic_cast<const LosslessCodec*>(named.codec.get()) != nullptr;
    made.sparsifier = dynamic_cast<const Sparsifier*>(named.codec.get());
    named.codec = std::make_unique<GuardedCodec>(std::move(named.codec), made.text);
    if (auto tiled = made.sparsifier != nullptr ? made.sparsifier->for_tiles() : nullptr)
      named.for_tiles = std::make_unique<GuardedCodec>(std::move(tiled), made.text);
    if (!made.is_lossless) made.codec = (named.for_tiles ? named.for_tiles : named.codec).get();
    if (parameters.name() == "none") made = {};
    return named;
  }

  std::mutex mutex_;
  std::map<std::string, Factory, std::less<>> factories_{
      {"none", [](CodecParameters&) { return make_cast(DataType::f32); }},
      {"bf16", [](CodecParameters&) { return make_cast(DataType::bf16); }},
      {"f16", [](CodecParameters&) { return make_cast(DataType::f16); }},
      {"int16", [](CodecParameters& parameters) { return make_quantiser(16, parameters); }},
      {"int8", [](CodecParameters& parameters) { return make_quantiser(8, parameters); }},
      {"int4",
       [](CodecParameters& parameters) {
         return with_rotation(make_quantiser(4, parameters), parameters);
       }},
      {"int2",
       [](CodecParameters& parameters) {
         return with_rotation(make_int2(parameters), parameters);
       }},
      {"lossless", [](CodecParameters&) { return std::make_unique<LosslessCodec>(); }},
      {"blocktopk",
       [](CodecParameters& parameters) {
         return make_block_topk(whole_number(parameters, "keep", 64, 1, kMostKept));
       }},
      {"powersgd", make_powersgd},
      {"auto", std::monostate()},
      {"dynamic", make_dynamic},
      {"topk", make_topk},
      {"threshold", make_threshold},
      {"randomk", make_randomk},
  };
  // Programs may register codecs of their own under these built-in names, for compatibility.
  std::set<std::string_view> replaceable_{"auto", "blocktopk", "int2", "lossless", "powersgd"};
  std::map<std::string, NamedCodec, std::less<>> made_;
};

}  // namespace

void Codec::decode_add(std::span<const std::byte> payload, std::span<float> values,
                       std::uint64_t seed) const {
  std::vector<float> decoded(values.size());
  decode(payload, decoded, seed);
  widen_add(reinterpret_cast<const std::byte*>(decoded.data()), DataType::f32, values);
}

void register_codec(std::string_view name, CodecFactory factory) {
  CodecRegistry::instance().add(name, std::move(factory));
}

void register_tensor_codec(std::string_view name, TensorCodecFactory factory) {
  CodecRegistry::instance().add(name, std::move(factory));
}

const Codec& codec_named(std::string_view text) {
  const NamedCodec& named = CodecRegistry::instance().find(text);
  if (!named.codec) named.compression.refuse_outside_aggregation();
  return *named.codec;
}

std::string_view name_of(Compression::Links links) { return kLinkNames[static_cast<int>(links)]; }

void Compression::refuse_outside_aggregation() const {
  fail(ErrorCode::invalid_argument, "codec '{}' is for {}", text,
       allowed_error ? "an Aggregator or local steps"
                     : "an Aggregator, which knows the tensors' shapes");
}

const Compression& compression_named(std::string_view text) {
  return CodecRegistry::instance().find(text).compression;
}

const Compression& with_feedback(const Compression& compression) {
  const std::string& text = compression.text;
  if (ParsedParameters(text).name() != "randomk" || text.ends_with("scaling=off")) {
    return compression;
  }
  return compression_named(text + (text == "randomk" ? ':' : ',') + "scaling=off");
}

}  // namespace ringlet
