// The C interface: users' codecs, and error feedback.
#include <ringlet/codec.h>

#include <algorithm>

#include "bindings/c/arguments.hpp"
#include "bindings/c/errors.hpp"
#include "bindings/c/feedback.hpp"

struct ringlet_codec_parameters {
  ringlet::CodecParameters& value;
  std::exception_ptr failure = nullptr;
};

namespace ringlet::c {
namespace {

void check(const char* function, int status) {
  if (status != 0) fail(ErrorCode::system, "its {} returned {}", function, status);
}

class CodecInC final : public Codec {
 public:
  explicit CodecInC(const ringlet_codec& codec) : c_(codec) {
    required(c_.max_bytes, "function max_bytes");
    required(c_.encode, "function encode");
    required(c_.decode, "function decode");
  }

  CodecTraits traits() const override {
    CodecTraits traits{.sparse = c_.sparse};
    if (c_.ratio != 0) traits.ratio = c_.ratio;
    if (c_.encode_picoseconds != 0) traits.encode_picoseconds = c_.encode_picoseconds;
    if (c_.decode_picoseconds != 0) traits.decode_picoseconds = c_.decode_picoseconds;
    if (c_.block != 0) traits.block = c_.block;
    return traits;
  }
  std::size_t max_bytes(std::size_t count) const override { return c_.max_bytes(c_.state, count); }

  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t seed) const override {
    std::size_t bytes = 0;
    check("encode", c_.encode(c_.state, values.data(), values.size(), payload, &bytes, seed));
    return bytes;
  }
  void decode(std::span<const std::byte> payload, std::span<float> values,
              std::uint64_t seed) const override {
    check("decode",
          c_.decode(c_.state, payload.data(), payload.size(), values.data(), values.size(), seed));
  }
  void decode_add(std::span<const std::byte> payload, std::span<float> values,
                  std::uint64_t seed) const override {
    if (c_.decode_add == nullptr) return Codec::decode_add(payload, values, seed);
    check("decode_add", c_.decode_add(c_.state, payload.data(), payload.size(), values.data(),
                                      values.size(), seed));
  }

 private:
  ringlet_codec c_;
};

class TensorCodecInC final : public TensorCodec {
 public:
  explicit TensorCodecInC(const ringlet_tensor_codec& codec) : c_(codec) {
    required(c_.sizes, "function sizes");
    required(c_.advance, "function advance");
  }

  Sizes sizes(std::span<const std::size_t> shape) const override {
    Sizes sizes;
    c_.sizes(c_.user, shape.data(), shape.size(), &sizes.message, &sizes.state, &sizes.scratch);
    return sizes;
  }
  std::size_t advance(const TensorStage& t) const override {
    const ringlet_tensor_stage stage{
        t.stage,        t.shape.size(),   t.shape.data(),
        t.seed,         t.values.data(),  t.dropped.empty() ? nullptr : t.dropped.data(),
        t.state.data(), t.message.data(), t.scratch.data()};
    std::size_t count = 0;
    check("advance", c_.advance(c_.user, &stage, &count));
    return count;
  }

 private:
  ringlet_tensor_codec c_;
};

/// A factory for C++, which wraps the struct that the C factory fills in.
template <class Wrapper, class Struct>
auto factory_from(int (*factory)(void*, ringlet_codec_parameters*, Struct*), void* user,
                  std::size_t size) {
  required(factory, "factory");
  check_size<Struct>(size);
  return [=](CodecParameters& given) {
    ringlet_codec_parameters parameters{given};
    std::vector<Struct> room = room_for<Struct>(size);
    const int status = factory(user, &parameters, room.data());
    if (parameters.failure) std::rethrow_exception(parameters.failure);
    check("factory", status);
    return std::make_unique<Wrapper>(read_sized(room.data(), size));
  };
}

/// Keeps a failure, so that it counts even if the factory ignores it.
template <class Read>
ringlet_code read_parameter(ringlet_codec_parameters* parameters, const Read& read) {
  return guarded([&] {
    required(parameters, "list of parameters");
    try {
      read(parameters->value);
    } catch (...) {
      parameters->failure = std::current_exception();
      throw;
    }
  });
}

template <class Items>
void copy_out(const Items& items, typename Items::value_type* place, std::size_t room,
              std::size_t* length) {
  *required(length, "place for the length") = items.size();
  if (place == nullptr) return;
  if (room < items.size()) {
    fail(ErrorCode::invalid_argument, "there is room for {}, but the length is {}", room,
         items.size());
  }
  std::ranges::copy(items, place);
}

auto& feedback_in(auto* handle) { return required(handle, "error feedback")->value; }

}  // namespace
}  // namespace ringlet::c

using namespace ringlet;
using namespace ringlet::c;

ringlet_code ringlet_register_codec_sized(const char* name, ringlet_codec_factory factory,
                                          void* user, size_t codec_size) {
  return guarded([&] {
    register_codec(required(name, "codec's name"),
                   factory_from<CodecInC>(factory, user, codec_size));
  });
}

ringlet_code ringlet_register_tensor_codec_sized(const char* name,
                                                 ringlet_tensor_codec_factory factory, void* user,
                                                 size_t codec_size) {
  return guarded([&] {
    register_tensor_codec(required(name, "codec's name"),
                          factory_from<TensorCodecInC>(factory, user, codec_size));
  });
}

ringlet_code ringlet_codec_number(ringlet_codec_parameters* parameters, const char* key,
                                  double fallback, double least, double most, double* number) {
  return read_parameter(parameters, [&](CodecParameters& given) {
    *required(number, "place for the number") =
        given.number(required(key, "key"), fallback, least, most);
  });
}

ringlet_code ringlet_codec_choice(ringlet_codec_parameters* parameters, const char* key,
                                  const char* const* choices, size_t count, size_t* index) {
  return read_parameter(parameters, [&](CodecParameters& given) {
    std::vector<std::string_view> names(count);
    for (std::size_t i = 0; i < count; ++i) {
      names[i] = required(required(choices, "list of choices")[i], "choice");
    }
    *required(index, "place for the index") = given.choice(required(key, "key"), names);
  });
}

ringlet_code ringlet_feedback_create(ringlet_feedback** feedback) {
  return guarded([&] { hand_out(feedback, [] { return ErrorFeedback(); }); });
}

void ringlet_feedback_free(ringlet_feedback* feedback) { delete feedback; }

ringlet_code ringlet_feedback_undo(ringlet_feedback* feedback) {
  return guarded([&] { feedback_in(feedback).undo(); });
}

ringlet_code ringlet_feedback_residual(const ringlet_feedback* feedback, float* values, size_t room,
                                       size_t* count) {
  return guarded([&] { copy_out(feedback_in(feedback).residual(), values, room, count); });
}

ringlet_code ringlet_feedback_save(const ringlet_feedback* feedback, void* saved, size_t room,
                                   size_t* bytes) {
  return guarded(
      [&] { copy_out(feedback_in(feedback).save(), static_cast<char*>(saved), room, bytes); });
}

ringlet_code ringlet_feedback_set_residual(ringlet_feedback* feedback, const float* values,
                                           size_t count) {
  return guarded([&] {
    if (count > 0) required(values, "residual");
    feedback_in(feedback).set_residual({values, count});
  });
}

ringlet_code ringlet_feedback_restore(ringlet_feedback* feedback, const void* saved, size_t bytes) {
  return guarded([&] {
    feedback_in(feedback).restore({static_cast<const char*>(required(saved, "state")), bytes});
  });
}
