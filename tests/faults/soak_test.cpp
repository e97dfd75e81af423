// Random collectives, codecs and communicators for TEST_SECONDS, as every rank of one job. Results
// must be right, and memory, descriptors and threads flat. TEST_SEED chooses the calls, and
// TEST_SCALE multiplies their sizes.
#include <malloc.h>

#include <deque>

#include "tests/compression/samples.hpp"
#include "tests/faults/footprint.hpp"
#include "tests/support/random_case.hpp"
#include "tests/support/ranks.hpp"

namespace ringlet::test {
namespace {

using Random = std::mt19937_64;

struct Lossy {
  const char* text;
  double coarseness;  ///< The most that one encoding moves a value, as a share of the largest.
};
constexpr Lossy kQuantiserBounds[] = {
    {"bf16:", 0x1p-8},    {"f16:", 0x1p-11},  {"int16:", 0x1p-15},
    {"int8:", 0.5 / 127}, {"int4:", 0.5 / 7}, {"int8:rounding=stochastic,", 1.0 / 127},
    {"dynamic:", 0x1p-13}};

/// Below 2^bits times TEST_SCALE, with each order of magnitude equally likely.
std::size_t any_count(Random& random, int bits) {
  const std::size_t most = knob("TEST_SCALE", 1) << random() % (bits + 1);
  return random() % most;
}

std::string any_links(Random& random) { return random() % 2 == 0 ? "links=hosts" : "links=all"; }

Floats exact_sum(Communicator& communicator, Floats values) {
  communicator.run(allreduce(values.data(), values.data(), values.size(), DataType::f32));
  return values;
}

void expect_same_everywhere(Communicator& communicator, const Floats& values) {
  Floats first = values;
  communicator.run(broadcast(first.data(), first.data(), first.size(), DataType::f32, 0));
  EXPECT_TRUE(same_bits(first, values));
}

/// A quantised call is near to the same call with no codec.
void try_quantiser(Communicator& communicator, Random& random) {
  const Lossy codec = kQuantiserBounds[random() % std::size(kQuantiserBounds)];
  const std::string text = codec.text + any_links(random);
  const int size = communicator.size();
  const std::size_t count = 1 + any_count(random, 14);
  const Floats input = gaussian(count * size, random() + communicator.rank());
  const float* in = input.data();
  Floats output(input.size());
  float* out = output.data();
  const Call calls[] = {
      allreduce(in, out, count, DataType::f32), broadcast(in, out, count, DataType::f32, size - 1),
      all_gather(in, out, count, DataType::f32), reduce_scatter(in, out, count, DataType::f32),
      all_to_all(in, out, count, DataType::f32)};
  const std::size_t pick = random() % std::size(calls);
  Call call = calls[pick];
  SCOPED_TRACE(testing::Message() << name_of(call.collective) << ", " << count << ", " << text);
  communicator.run(call);
  const Floats exact = std::exchange(output, Floats(input.size()));
  call.output = output.data();
  call.codec = text;
  communicator.run(call);
  // No partial sum passes the sum of the ranks' peaks, and no value is encoded more than twice.
  const float peaks = exact_sum(communicator, {static_cast<float>(peak_of(input))})[0];
  EXPECT_LE(largest_difference(output, exact),
            2.2 * codec.coarseness * std::max(peaks, 1.0F * static_cast<float>(size)));
  if (pick < 3) expect_same_everywhere(communicator, output);
}

/// Under any codec, the outputs and all ranks' residuals add up to the inputs.
void try_feedback(Communicator& communicator, Random& random) {
  const std::vector<std::string> codecs = all_codecs();
  std::string text = codecs[random() % codecs.size()];
  text += (text.find(':') == text.npos ? ':' : ',') + any_links(random);
  const std::size_t count = 1 + any_count(random, 15);
  SCOPED_TRACE(testing::Message() << "feedback, " << count << ", " << text);
  ErrorFeedback feedback;
  Floats inputs(count), outputs(count);
  for (int round = 0; round < 2; ++round) {
    Floats values = gaussian(count, random() + communicator.rank());
    add_to(inputs, values);
    Call call = allreduce(values.data(), values.data(), count, DataType::f32);
    call.codec = text;
    call.feedback = &feedback;
    communicator.run(call);
    add_to(outputs, values);
  }
  expect_same_everywhere(communicator, outputs);
  Floats residual = feedback.residual();
  residual.resize(count);
  add_to(outputs, exact_sum(communicator, residual));
  EXPECT_LE(largest_difference(outputs, exact_sum(communicator, inputs)), 1e-4);
}

void try_messages(Communicator& communicator, Random& random) {
  const int size = communicator.size(), rank = communicator.rank();
  const int distance = static_cast<int>(random() % size), from = (rank + size - distance) % size;
  const std::size_t count = any_count(random, 16), seed = random();
  const Floats mine = gaussian(count, seed + rank);
  Floats theirs(count);
  const Call calls[] = {receive(theirs.data(), count, DataType::f32, from),
                        send(mine.data(), count, DataType::f32, (rank + distance) % size)};
  communicator.run(calls);
  EXPECT_TRUE(same_bits(theirs, gaussian(count, seed + from)));
}

void try_vote(Communicator& communicator, Random& random) {
  const auto objector = static_cast<int>(random() % (2UL * communicator.size()));
  EXPECT_EQ(communicator.agree(communicator.rank() != objector), objector >= communicator.size());
}

/// Each field is the maximum over the ranks.
struct Footprint {
  std::uint64_t heap_kilobytes;
  std::uint64_t private_kilobytes;
  std::uint64_t shared_kilobytes;
  std::uint64_t descriptors;
  std::uint64_t threads;
};

class Soak : public RanksTest {
 protected:
  /// Ranks draw the same numbers, also for the communicators that they are not in.
  void step() {
    Communicator& communicator = pool_[shared_() % pool_.size()];
    Random random(shared_());
    const std::size_t kind = random() % 20;
    ++steps_;
    if (kind == 0) return replace(communicator, random);
    if (kind == 8) return try_collective(world, random);
    if (!communicator) return;
    if (kind <= 3) return try_quantiser(communicator, random);
    if (kind <= 5) return try_feedback(communicator, random);
    if (kind == 6) return try_messages(communicator, random);
    if (kind == 7) return try_vote(communicator, random);
    try_collective(communicator, random);
  }

  void run_for(Clock::duration time) {
    const Clock::time_point end = Clock::now() + time;
    do {
      for (int i = 0; i < 50; ++i) step();
    } while (world.agree(Clock::now() < end && !HasFailure()));
  }

  std::vector<Footprint> footprints() {
    finish_pending(0);
    for (Communicator& communicator : pool_) communicator = world.duplicate();
    world.run(barrier());
    sleep_for(200ms);  // For the communicators that close in the background.
    trim_memory();
    malloc_trim(0);
    const struct mallinfo2 heap = mallinfo2();
    const Footprint mine{(heap.uordblks + heap.hblkhd) >> 10, status_kilobytes("RssAnon:"),
                         status_kilobytes("RssShmem:"), open_descriptors(), running_threads()};
    std::vector<Footprint> all(size);
    world.run(all_gather(&mine, all.data(), sizeof mine, DataType::byte));
    return all;
  }

  std::size_t steps_ = 0;
  std::size_t made_ = 0;

 private:
  struct Pending {
    Trial trial;
    Request request = {};
  };

  // Each rank decides for itself whether to block, and when to wait.
  void try_collective(Communicator& communicator, Random& random) {
    Trial trial(communicator, random_case(random, communicator.size()));
    if (own_() % 2 == 0) {
      communicator.run(trial.call());
      EXPECT_TRUE(trial.is_right());
    } else {
      pending_.push_back({std::move(trial)});
      pending_.back().request = communicator.start(pending_.back().trial.call());
    }
    finish_pending(own_() % 8);
  }

  void finish_pending(std::size_t keep) {
    for (; pending_.size() > keep; pending_.pop_front()) {
      pending_.front().request.wait();
      EXPECT_TRUE(pending_.front().trial.is_right());
    }
  }

  void replace(Communicator& communicator, Random& random) {
    if (random() % 2 == 0 && communicator) communicator.close();
    communicator = make(random);
    ++made_;
  }

  Communicator make(Random& random) {
    std::vector<int> order = world.parent_ranks();
    std::shuffle(order.begin(), order.end(), random);
    switch (random() % 4) {
      case 0: return world.duplicate();
      case 1: return world.split(order[rank] % 2, order[rank]);
      case 2:
        order.resize(1 + random() % size);
        return std::ranges::count(order, rank) != 0 ? world.subset(order) : Communicator();
      default:
        Communicator doomed = world.duplicate();
        if (rank == order[0]) doomed.abort("to be shrunk");
        return doomed.shrink();
    }
  }

  Random shared_{knob("TEST_SEED", 1)};
  Random own_{noise(knob("TEST_SEED", 1), rank, 0)};
  std::array<Communicator, 5> pool_;
  std::deque<Pending> pending_;
};

TEST_F(Soak, GivesRightResultsAndAFlatFootprint) {
  constexpr int kPeriods = 10;
  const std::chrono::milliseconds period(knob("TEST_SECONDS", 60) * 1000 / kPeriods);
  // The library remembers its last 4096 closed communicators.
  for (int i = 0; i < 4096; ++i) world.duplicate().close();

  std::vector<std::vector<Footprint>> history;
  if (rank == 0)
    std::puts("steps  communicators  heap kB  private kB  shared kB  descriptors  threads");
  for (int done = 0; done < kPeriods; ++done) {
    run_for(period);
    ASSERT_TRUE(world.agree(!HasFailure()));
    const std::vector<Footprint>& all = history.emplace_back(footprints());
    const auto most = [&](auto field) { return std::ranges::max(all, {}, field).*field; };
    if (rank != 0) continue;
    std::cout << steps_ << '\t' << made_ << '\t' << most(&Footprint::heap_kilobytes) << '\t'
              << most(&Footprint::private_kilobytes) << '\t' << most(&Footprint::shared_kilobytes)
              << '\t' << most(&Footprint::descriptors) << '\t' << most(&Footprint::threads)
              << std::endl;
  }

  // Caches and UCX's pools fill in the first half.
  const Footprint& half = history[kPeriods / 2 - 1][rank];
  const Footprint& end = history.back()[rank];
  constexpr std::size_t kSlackKilobytes = 2048;
  EXPECT_LE(end.heap_kilobytes, half.heap_kilobytes + kSlackKilobytes);
  EXPECT_LE(end.private_kilobytes, half.private_kilobytes + kSlackKilobytes);
  EXPECT_LE(end.shared_kilobytes, half.shared_kilobytes + kSlackKilobytes);
  EXPECT_LE(end.descriptors, half.descriptors);
  EXPECT_EQ(end.threads, half.threads);
}

}  // namespace
}  // namespace ringlet::test
