#include "compression/registry.hpp"

#include <ringlet/codec.h>

#include <fstream>

#include "tests/compression/samples.hpp"

namespace ringlet::test {
namespace {

AssertionResult is_refused(const std::string& text, const std::string& words) {
  return throws({ErrorCode::invalid_argument, {text, words}}, [&] { codec_named(text); });
}

TEST(CodecTexts, AgreeHoweverTheyAreWritten) {
  const Compression& written = compression_named(" topk: links=ALL , ratio=5e-2");
  EXPECT_EQ(written.text, "topk:links=all,ratio=0.05");
  EXPECT_EQ(written.digest, compression_named(written.text).digest);
  EXPECT_EQ(compression_named("int8:block=128,links=hosts").text, "int8");
  EXPECT_NE(compression_named("int8").digest, compression_named("int8:block=64").digest);
  EXPECT_EQ(compression_named("").codec, nullptr);
  EXPECT_EQ(compression_named("none:links=all").digest, 0);
  EXPECT_EQ(with_feedback(compression_named("randomk:ratio=0.5")).text,
            "randomk:ratio=0.5,scaling=off");
}

TEST(CodecTexts, BadOnesAreRefusedWithTheReason) {
  EXPECT_TRUE(is_refused("int7", "int8"));
  EXPECT_TRUE(is_refused(":ratio=1", "unknown name"));
  EXPECT_TRUE(is_refused("topk:0.01", "not key=value"));
  EXPECT_TRUE(is_refused("topk:ratio=", "not key=value"));
  EXPECT_TRUE(is_refused("topk:ratio=0", "not a number from"));
  EXPECT_TRUE(is_refused("topk:ratio=nan", "not a number from"));
  EXPECT_TRUE(is_refused("topk:ratio=1%", "not a number from"));
  EXPECT_TRUE(is_refused("topk:ratio=0.1,ratio=0.2", "twice"));
  EXPECT_TRUE(is_refused("topk:k=3", "topk takes links, ratio"));
  EXPECT_TRUE(is_refused("int8:block=2.5", "whole"));
  EXPECT_TRUE(is_refused("int8:links=racks", "hosts, slices, all"));
}

TEST(UsersCodecs, NeedANewAndPlainName) {
  const CodecFactory nothing = [](CodecParameters&) { return nullptr; };
  EXPECT_TRUE(
      throws({ErrorCode::invalid_argument, {"already"}}, [&] { register_codec("int8", nothing); }));
  EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"cannot name"}},
                     [&] { register_codec("a:b", nothing); }));
  register_codec("nothing", nothing);
  EXPECT_TRUE(is_refused("nothing", "made nothing"));
}

/// It claims too many bytes for more than one value, and decodes only one.
int make_faulty(void* /*user*/, ringlet_codec_parameters* parameters, ringlet_codec* codec) {
  const char* const moods[] = {"willing", "unwilling", "lazy"};
  std::size_t mood = 0;
  ringlet_codec_choice(parameters, "mood", moods, 3, &mood);
  if (mood != 0) return mood == 1 ? 5 : 0;
  codec->max_bytes = [](void*, size_t) -> size_t { return 1; };
  codec->encode = [](void*, const float*, size_t count, void*, size_t* bytes, uint64_t) {
    *bytes = count;
    return 0;
  };
  codec->decode = [](void*, const void*, size_t, float* values, size_t count, uint64_t) {
    values[0] = 3;
    return count == 1 ? 0 : 9;
  };
  return 0;
}

TEST(UsersCodecs, FaultsInCBecomeErrors) {
  ASSERT_EQ(ringlet_register_codec("faulty", make_faulty, nullptr), RINGLET_OK);
  EXPECT_EQ(ringlet_register_codec("absent", nullptr, nullptr), RINGLET_ERROR_INVALID_ARGUMENT);
  EXPECT_TRUE(is_refused("faulty:mood=odd", "unknown mood"));
  EXPECT_TRUE(is_refused("faulty:mood=unwilling", "returned 5"));
  EXPECT_TRUE(is_refused("faulty:mood=lazy", "max_bytes is null"));
  const Codec& codec = codec_named("faulty");
  Floats values = {1, 2};
  std::byte payload[2];
  EXPECT_TRUE(throws({ErrorCode::system, {"faulty", "exceed max_bytes"}},
                     [&] { codec.encode(values, payload, 0); }));
  EXPECT_TRUE(throws({ErrorCode::system, {"faulty", "decode returned 9"}},
                     [&] { codec.decode({}, values, 0); }));
  codec.decode_add({}, std::span(values).last(1), 0);
  EXPECT_EQ(values[1], 5);
}

const Floats kSavedResidual = {0.5F, -3, 0, 1e-40F, 7};

std::string saved_sample() {
  std::ifstream file(RINGLET_SOURCE "/tests/compression/feedback-v1.bin", std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST(SavedFeedback, VersionOneIsReadAndWritten) {
  ErrorFeedback feedback;
  feedback.restore(saved_sample());
  EXPECT_EQ(feedback.residual(), kSavedResidual);
  EXPECT_EQ(feedback.save(), saved_sample());
  feedback.restore(ErrorFeedback().save());
  EXPECT_EQ(feedback.size(), 0);
}

TEST(SavedFeedback, AnyDamageIsRefusedAndChangesNothing) {
  const std::string saved = saved_sample();
  ErrorFeedback feedback;
  feedback.set_residual(Floats{1});
  const auto refuses = [&](const std::string& bytes, const std::string& words) {
    return throws({ErrorCode::invalid_argument, {words}}, [&] { feedback.restore(bytes); });
  };
  for (std::size_t at = 0; at < saved.size(); ++at) {
    std::string changed = saved;
    changed[at] ^= 2;
    EXPECT_TRUE(refuses(changed, at == 12 ? "format is 3" : "cannot restore"));
    EXPECT_TRUE(refuses(saved.substr(0, at), at < 12 ? "did not come from save" : "cut short"));
  }
  EXPECT_TRUE(refuses(saved + '\0', "damaged"));
  EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"finite"}},
                     [&] { feedback.set_residual(Floats{FloatLimits::infinity()}); }));
  EXPECT_EQ(feedback.residual(), Floats{1});
}

TEST(SavedFeedback, WorksFromC) {
  ringlet_feedback* feedback = nullptr;
  ASSERT_EQ(ringlet_feedback_create(&feedback), RINGLET_OK);
  EXPECT_EQ(ringlet_feedback_set_residual(feedback, kSavedResidual.data(), 5), RINGLET_OK);
  std::size_t length = 0;
  EXPECT_EQ(ringlet_feedback_save(feedback, nullptr, 0, &length), RINGLET_OK);
  std::string saved(length, ' ');
  EXPECT_EQ(ringlet_feedback_save(feedback, saved.data(), 3, &length),
            RINGLET_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(ringlet_feedback_save(feedback, saved.data(), length, &length), RINGLET_OK);
  EXPECT_EQ(saved, saved_sample());
  EXPECT_EQ(ringlet_feedback_set_residual(feedback, nullptr, 0), RINGLET_OK);
  EXPECT_EQ(ringlet_feedback_restore(feedback, saved.data(), saved.size()), RINGLET_OK);
  EXPECT_EQ(ringlet_feedback_undo(feedback), RINGLET_OK);
  Floats values(5);
  EXPECT_EQ(ringlet_feedback_residual(feedback, values.data(), 5, &length), RINGLET_OK);
  EXPECT_EQ(values, kSavedResidual);
  EXPECT_EQ(ringlet_feedback_undo(nullptr), RINGLET_ERROR_INVALID_ARGUMENT);
  ringlet_feedback_free(feedback);
}

}  // namespace
}  // namespace ringlet::test
