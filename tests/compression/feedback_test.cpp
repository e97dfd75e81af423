// Error feedback around collectives. Every rank of one job runs these.
#include "tests/compression/compressed_test.hpp"

namespace ringlet::test {
namespace {

class Feedback : public CompressedTest {
 protected:
  static constexpr std::size_t kCount = 1001;

  static std::vector<std::string> texts() {
    std::vector<std::string> texts = {"none"};
    for (const std::string text : {"int4", "int8:rounding=stochastic", "topk:ratio=0.05",
                                   "threshold:tau=1.5", "randomk:ratio=0.1"}) {
      texts.insert(texts.end(), {text, everywhere(text)});
    }
    return texts;
  }

  Floats gradient(int step, int of_rank) const { return gaussian(kCount, step * size + of_rank); }
  Floats take_step(int step, const std::string& text, ErrorFeedback& feedback) {
    return summed(gradient(step, rank), text, &feedback, step + 1);
  }

  /// A rank's block grows with its number, and the first is empty.
  std::vector<std::size_t> uneven_counts() const {
    std::vector<std::size_t> counts(size);
    for (int r = 0; r < size; ++r) counts[r] = r * kCount / size / size;
    counts.back() += kCount - std::reduce(counts.begin(), counts.end());
    return counts;
  }
};

TEST_F(Feedback, OutputsAndResidualsAddUpToTheInputs) {
  for (const std::string& text : texts()) {
    for (const Op op : {Op::sum, Op::average, Op::scaled_sum}) {
      const float factor = op == Op::sum ? 1 : (op == Op::average ? static_cast<float>(size) : -4);
      ErrorFeedback feedback;
      Floats inputs(kCount);
      Floats outputs(kCount);
      for (int step = 0; step < 4; ++step) {
        const Floats input = gradient(step, rank);
        Floats output(kCount);
        run(allreduce(input.data(), output.data(), kCount, DataType::f32, op,
                      op == Op::scaled_sum ? -0.25 : 1),
            text, &feedback);
        for (std::size_t i = 0; i < kCount; ++i) outputs[i] += factor * output[i];
        add_to(inputs, input);
      }
      EXPECT_TRUE(is_the_same_everywhere(outputs)) << text;
      add_to(outputs, summed(feedback.residual(), "none"));
      EXPECT_LT(largest_difference(outputs, summed(inputs, "none")), 1e-4)
          << text << ", " << name_of(op);
    }
  }
}

TEST_F(Feedback, AddsUpUnderEveryAlgorithmThatTakesACodec) {
  constexpr std::size_t kTiles = 9001;
  const Floats input = gaussian(kTiles, rank);
  const Floats exact = summed(input, "none");
  int taken = 0;
  for (const std::string_view algorithm : algorithms(Collective::allreduce)) {
    for (const char* text : {"int4", "int4:links=all", "int4:links=slices"}) {
      ErrorFeedback feedback;
      Floats output = input;
      Call call = allreduce(output.data(), output.data(), kTiles, DataType::f32);
      call.algorithm = algorithm;
      try {
        run(call, text, &feedback);
      } catch (const Error& error) {
        ASSERT_TRUE(matches({ErrorCode::invalid_argument, {std::string(algorithm)}}, error));
        continue;
      }
      ++taken;
      EXPECT_TRUE(is_the_same_everywhere(output)) << algorithm << ", " << text;
      add_to(output, summed(feedback.residual(), "none"));
      EXPECT_LT(largest_difference(output, exact), 1e-4) << algorithm << ", " << text;
    }
  }
  EXPECT_GT(taken, 12);
}

TEST_F(Feedback, AddsUpInAReduceScatterWithGapsToo) {
  const std::vector<std::size_t> counts = uneven_counts();
  std::vector<std::size_t> starts(size);
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), std::size_t{0});
  std::vector<std::size_t> offsets(size);
  for (int r = 0; r < size; ++r) offsets[r] = starts[r] + 3 * (r + 1);
  for (const std::string& text : texts()) {
    ErrorFeedback feedback;
    Floats inputs(kCount);
    Floats outputs(kCount);
    for (int step = 0; step < 3; ++step) {
      const Floats input = gradient(step, rank);
      Floats spread(kCount + 3 * size, FloatLimits::quiet_NaN());
      for (int r = 0; r < size; ++r) std::copy_n(&input[starts[r]], counts[r], &spread[offsets[r]]);
      Floats output(kCount);
      run(reduce_scatter_v(spread.data(), {counts, offsets}, &output[starts[rank]], DataType::f32),
          text, &feedback);
      add_to(inputs, input);
      add_to(outputs, output);
    }
    add_to(outputs, feedback.residual());
    EXPECT_LT(largest_difference(summed(outputs, "none"), summed(inputs, "none")), 1e-4) << text;
  }
}

TEST_F(Feedback, AStepThatIsNotFiniteShowsEverywhereAndIsAsIfSkipped) {
  for (const std::string& text : texts()) {
    ErrorFeedback hit;
    for (int step = 0; step < 5; ++step) take_step(step, text, hit);
    ErrorFeedback spared;
    spared.restore(hit.save());
    for (const float bad : {FloatLimits::infinity(), FloatLimits::quiet_NaN()}) {
      Floats input = gradient(5, rank);
      if (rank == size - 1) input[77] = bad;
      EXPECT_FALSE(is_finite(summed(input, text, &hit))) << text;

      const std::vector<std::size_t> counts = uneven_counts();
      Floats output(counts[rank]);
      run(reduce_scatter_v(input.data(), {counts}, output.data(), DataType::f32), text, &hit);
      EXPECT_TRUE(output.empty() || !is_finite(output)) << text;
    }
    hit.undo();  // The latest call changed nothing.
    EXPECT_TRUE(same_bits(take_step(6, text, hit), take_step(6, text, spared))) << text;
    EXPECT_TRUE(hit.save() == spared.save()) << text;
  }
}

TEST_F(Feedback, UndoLetsAStepBeRepeated) {
  for (const std::string& text : texts()) {
    ErrorFeedback feedback;
    for (int step = 0; step < 3; ++step) {
      const std::string before = feedback.save();
      Floats first = take_step(step, text, feedback);
      Call never_run = allreduce(first.data(), first.data(), kCount, DataType::f32);
      never_run.feedback = &feedback;
      world.prepare(never_run);
      feedback.undo();
      feedback.undo();
      EXPECT_TRUE(feedback.save() == before) << text;
      EXPECT_TRUE(same_bits(take_step(step, text, feedback), first)) << text;
    }
  }
}

TEST_F(Feedback, AFailedCallLeavesNothingToUndo) {
  Floats values = gradient(0, rank);
  ErrorFeedback feedback;
  Call call = allreduce(values.data(), values.data(), kCount, DataType::f32);
  call.feedback = &feedback;
  for (const char* text : {"topk:links=all", "int4:links=all"}) {
    for (const bool prepared : {false, true}) {
      call.codec = text;
      Communicator doomed = world.duplicate();
      Persistent persistent = doomed.prepare(call);
      const auto step = [&] { prepared ? persistent.run() : doomed.run(call); };
      step();
      const std::string before = feedback.save();
      world.run(barrier());
      doomed.abort("on purpose");
      EXPECT_TRUE(throws({ErrorCode::aborted}, step));
      feedback.undo();
      EXPECT_TRUE(feedback.save() == before) << text << ", prepared: " << prepared;
    }
  }
}

TEST_F(Feedback, WorksUnblockedAndPreparedAndMayEndFirst) {
  for (const std::string& text : texts()) {
    ErrorFeedback blocking;
    const Floats input = gradient(0, rank);
    summed(input, text, &blocking, 9);
    const Floats wanted = summed(input, text, &blocking, 9);

    Floats output(kCount);
    auto feedback = std::make_unique<ErrorFeedback>();
    Call call = allreduce(input.data(), output.data(), kCount, DataType::f32);
    call.codec = text;
    call.feedback = feedback.get();
    call.seed = 9;
    Persistent persistent = world.prepare(call);
    Request first = world.start(call);
    feedback.reset();
    persistent.run();
    first.wait();
    EXPECT_TRUE(same_bits(output, wanted)) << text;
  }
}

TEST_F(Feedback, SixteenBitTensorsAreSummedInF32) {
  for (const DataType type : {DataType::bf16, DataType::f16}) {
    const Codec& cast = codec_named(name_of(type));
    const auto averaged = [&](Floats values, const std::string& text, ErrorFeedback* feedback) {
      std::vector<std::byte> items(2 * values.size());
      cast.encode(values, items.data(), 0);
      run(allreduce(items.data(), items.data(), values.size(), type, Op::average), text, feedback);
      cast.decode(items, values, 0);
      return values;
    };
    const Floats large(kCount, 49152);
    for (const char* text : {"int8:links=all", "topk:ratio=1,links=all"}) {
      ErrorFeedback feedback;
      EXPECT_EQ(averaged(large, text, nullptr), large) << text;
      EXPECT_EQ(averaged(large, text, &feedback), large) << text;
    }
  }
}

TEST_F(Feedback, ASumThatOverflowsItsTypeIsNotKept) {
  std::vector<std::uint16_t> items(kCount, 0x7bff);  // The largest f16.
  ErrorFeedback feedback;
  run(allreduce(items.data(), items.data(), kCount, DataType::f16, Op::scaled_sum, 2),
      "topk:links=all", &feedback);
  EXPECT_EQ(items[0], 0x7c00);
  EXPECT_EQ(feedback.size(), 0);
}

TEST_F(Feedback, ASecondLengthIsRefusedWhileTheFirstCallIsUnderWay) {
  for (const std::string& text : texts()) {
    ErrorFeedback feedback;
    Floats values = gradient(0, rank);
    Floats other(7 * size);
    Call call = allreduce(values.data(), values.data(), kCount, DataType::f32);
    Call second = reduce_scatter(other.data(), &other[7 * rank], 7, DataType::f32);
    call.codec = second.codec = text;
    call.feedback = second.feedback = &feedback;
    Communicator gate = world.duplicate();
    if (rank != 0) gate.run(barrier());  // So rank 0's first call cannot have ended.
    Request first = world.start(call);
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"is for 1001 values"}}, [&] {
      world.start(second).wait();
    })) << text;
    if (rank == 0) gate.run(barrier());
    first.wait();
    EXPECT_EQ(feedback.size(), kCount) << text;
  }
}

TEST_F(Feedback, GetsNoLengthFromACallThatNeverRuns) {
  ErrorFeedback feedback;
  Floats values(kCount);
  const auto of_length = [&](std::size_t count) {
    Call call = allreduce(values.data(), values.data(), count, DataType::f32);
    call.feedback = &feedback;
    return call;
  };
  EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"is for 5 values, not 6"}}, [&] {
    world.run(std::vector{of_length(5), of_length(6)});
  }));
  {
    const Persistent dropped = world.prepare(of_length(7));
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"is for 7 values, not 8"}},
                       [&] { world.prepare(of_length(8)); }));
  }
  Communicator doomed = world.duplicate();
  Persistent failed = doomed.prepare(of_length(9));
  doomed.abort("on purpose");
  EXPECT_TRUE(throws({ErrorCode::aborted}, [&] { failed.run(); }));
  EXPECT_EQ(feedback.size(), 0);
  world.run(of_length(10));
  EXPECT_EQ(feedback.size(), 10);
}

TEST_F(Feedback, TakesANewLengthOnceItIsEmptyThoughOldRequestsAreKept) {
  ErrorFeedback feedback;
  Floats values(kCount);
  std::vector<Request> kept;
  for (const std::size_t count : {5, 6, 7}) {
    Call call = allreduce(values.data(), values.data(), count, DataType::f32);
    call.feedback = &feedback;
    kept.emplace_back(world.start(call)).wait();
    EXPECT_EQ(feedback.size(), count);
    count == 5 ? feedback.undo() : feedback.set_residual({});
  }
}

TEST_F(Feedback, IsRefusedByNameWhereItMakesNoSense) {
  Floats values(size * 8);
  float* x = values.data();
  ErrorFeedback feedback;
  const auto refused = [&](const Call& call, const char* codec, const char* word) {
    return throws({ErrorCode::invalid_argument, {word}}, [&] { run(call, codec, &feedback); });
  };
  EXPECT_TRUE(refused(broadcast(x, x, 8, DataType::f32, 0), "int8", "broadcast"));
  EXPECT_TRUE(refused(barrier(), "", "barrier"));
  EXPECT_TRUE(refused(allreduce(x, x, 8, DataType::f32, Op::max), "topk", "max"));
  EXPECT_TRUE(refused(allreduce(x, x, 8, DataType::i32), "", "i32"));
  EXPECT_TRUE(refused(allreduce(x, x, 8, DataType::f32), "int9", "int9"));
  run(allreduce(x, x, 8, DataType::f32), "int8", &feedback);
  EXPECT_TRUE(refused(allreduce(x, x, 7, DataType::f32), "int8", "is for 8 values, not 7"));
}

}  // namespace
}  // namespace ringlet::test
