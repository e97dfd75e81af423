// Tagged sends and receives. Each rank sends to the next, which alone is itself.
#include <numeric>

#include "tests/support/ranks.hpp"

namespace ringlet::test {
namespace {

using enum DataType;

class Messages : public RanksTest {
 protected:
  /// Passes `bytes` into a buffer with `room` for them.
  void pass(std::size_t bytes, std::size_t room, int to, int from) {
    const Inputs inputs{.seed = bytes};
    const Bytes sent = inputs.of(rank, 0, bytes);
    Buffer received(room, 0);
    received.expect(0, inputs.of(from, 0, bytes));
    const Call calls[] = {send(sent.data(), bytes, byte, to, 5),
                          receive(received.data(), room, byte, from, 5)};
    const Status status = world.run(calls);
    EXPECT_EQ(status.source, from);
    EXPECT_EQ(status.tag, 5);
    EXPECT_EQ(status.bytes, bytes);
    EXPECT_TRUE(received.is_as_expected());
  }

  /// Starts a send of each value to the next rank. The values must outlive the requests.
  std::vector<Request> send_each(const std::vector<int>& values,
                                 const std::function<std::int64_t(int index)>& tag_of) {
    std::vector<Request> requests;
    requests.reserve(values.size());
    for (int i = 0; i < std::ssize(values); ++i) {
      requests.push_back(world.start(send(&values[i], 1, i32, next, tag_of(i))));
    }
    return requests;
  }

  int take(std::int64_t tag) {
    int value = -1;
    world.run(receive(&value, 1, i32, previous, tag));
    return value;
  }

  /// Counts up from a start that is the rank's own.
  static std::vector<int> numbers(int owner, int count) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), owner * 100'000);
    return values;
  }
};

constexpr std::size_t kSizes[] = {0, 1, 32, 33, 224, 225, 1024, 1025, 65'537, (3 << 20) + 1};

TEST_F(Messages, ArriveWholeAtAnySize) {
  for (const std::size_t bytes : kSizes) pass(bytes, bytes, next, previous);
}

TEST_F(Messages, CanBeSentToOneself) {
  for (const std::size_t bytes : kSizes) pass(bytes, bytes, rank, rank);
}

TEST_F(Messages, MayBeShorterThanTheirReceive) {
  for (const std::size_t bytes : kSizes) pass(bytes, 2 * bytes + 7, next, previous);
}

TEST_F(Messages, MatchByTagInAnyOrder) {
  const auto tag_of = [](int i) { return std::int64_t{i} << 40; };
  const std::vector<int> mine = numbers(rank, 5);
  const auto sends = send_each(mine, tag_of);
  for (const int i : {3, 0, 4, 2, 1}) EXPECT_EQ(take(tag_of(i)), numbers(previous, 5)[i]);
}

TEST_F(Messages, ALargeOneDoesNotHoldUpALaterTag) {
  const Bytes large = Inputs{}.of(rank, 0, 2 << 20);
  Bytes received(large.size());
  const Request first = world.start(send(large.data(), large.size(), byte, next, 1));
  const Request second = world.start(send(&rank, 1, i32, next, 2));
  EXPECT_EQ(take(2), previous);
  world.run(receive(received.data(), received.size(), byte, previous, 1));
  EXPECT_TRUE(received == Inputs{}.of(previous, 0, large.size()));
}

TEST_F(Messages, AnyTagTakesThemInTheOrderSent) {
  const std::vector<int> mine = numbers(rank, 20);
  const auto sends = send_each(mine, [](int i) { return 100 - i; });
  for (int i = 0; i < 20; ++i) {
    int value = -1;
    EXPECT_EQ(world.run(receive(&value, 1, i32, previous, kAnyTag)).tag, 100 - i);
    EXPECT_EQ(value, numbers(previous, 20)[i]);
  }
}

TEST_F(Messages, AnySourceHearsEveryRankOnce) {
  const Request mine = world.start(send(&rank, 1, i32, 0, rank));
  if (rank != 0) return;
  std::vector<int> heard(size);
  for (int i = 0; i < size; ++i) {
    int value = -1;
    const Status status = world.run(receive(&value, 1, i32, kAnySource, kAnyTag));
    EXPECT_EQ(status.source, value);
    EXPECT_EQ(status.tag, value);
    ++heard.at(value);
  }
  EXPECT_EQ(heard, std::vector(size, 1));
}

TEST_F(Messages, ThousandsMayWaitForTheirReceives) {
  constexpr int kCount = 3000;
  const std::vector<int> mine = numbers(rank, kCount), theirs = numbers(previous, kCount);
  const auto sends = send_each(mine, [](int i) { return i % 3; });
  EXPECT_TRUE(runs_right(world));
  for (const int tag : {2, 0, 1}) {
    for (int i = tag; i < kCount; i += 3) EXPECT_EQ(take(tag), theirs[i]);
  }
}

// A linear search of the waiting messages would take 10 billion steps, and the test would time out.
TEST_F(Messages, ManyMatchInReverseOrder) {
  const int count = size == 2 ? 100'000 : 1000;
  std::vector<int> values(count), received(count);
  std::iota(values.begin(), values.end(), 0);
  for (const bool receives_first : {true, false}) {
    std::vector<Call> sends, receives;
    for (int i = 0; i < count; ++i) {
      sends.push_back(send(&values[count - 1 - i], 1, i32, next, count - 1 - i));
      receives.push_back(receive(&received[i], 1, i32, i % 2 == 0 ? previous : kAnySource, i));
    }
    std::ranges::fill(received, -1);
    Request first = world.start(receives_first ? receives : sends);
    world.run(barrier());
    world.run(receives_first ? sends : receives);
    first.wait();
    EXPECT_EQ(received, values);
  }
}

TEST_F(Messages, ADroppedReceiveIsWithdrawn) {
  int untouched = -1;
  {
    Request dropped = world.start(receive(&untouched, 1, i32, previous, 7));
    EXPECT_FALSE(dropped.wait_for(5ms));
  }
  world.run(barrier());
  const Request mine = world.start(send(&rank, 1, i32, next, 7));
  EXPECT_EQ(take(7), previous);
  EXPECT_EQ(untouched, -1);
}

TEST_F(Messages, StayWithinTheirCommunicator) {
  Communicator other = world.duplicate();
  const int stray = -5;
  int received = 0;
  const Request first = other.start(send(&stray, 1, i32, next));
  const Request second = world.start(send(&rank, 1, i32, next));
  EXPECT_EQ(take(kAnyTag), previous);
  other.run(receive(&received, 1, i32, previous));
  EXPECT_EQ(received, stray);
}

}  // namespace
}  // namespace ringlet::test
