// Making communicators, and using several at once.
#include <deque>

#include "tests/support/ranks.hpp"

namespace ringlet::test {
namespace {

class Communicators : public RanksTest {
 protected:
  /// The members' ranks in the world, in their order.
  std::vector<int> members_of(Communicator& communicator) const {
    std::vector<int> members(communicator.size());
    communicator.run(all_gather(&rank, members.data(), 1, DataType::i32));
    return members;
  }

  /// From the last rank down.
  std::vector<int> ranks_of_my_parity() const {
    std::vector<int> members;
    for (int r = size - 1; r >= 0; --r) {
      if (r % 2 == rank % 2) members.push_back(r);
    }
    return members;
  }
};

TEST_F(Communicators, HostsAreThoseOfThePlacement) {
  const char* placement = std::getenv("TEST_PLACEMENT");
  if (placement == nullptr) GTEST_SKIP() << "needs test hosts";
  ASSERT_EQ(size, std::ssize(std::string_view(placement)));
  std::string seen;
  for (int r = 0; r < size; ++r) {
    if (seen.find(placement[r]) == seen.npos) seen += placement[r];
    EXPECT_EQ(world.host_of(r), static_cast<int>(seen.find(placement[r]))) << "of rank " << r;
  }
}

TEST_F(Communicators, SplitOrdersEachColourByKey) {
  Communicator half = world.split(rank % 2, -rank);
  EXPECT_EQ(members_of(half), ranks_of_my_parity());
  EXPECT_TRUE(works(half));
}

TEST_F(Communicators, SplitKeepsTheOrderOfEqualKeysAndLeavesOutNegativeColours) {
  Communicator rest = world.split(rank == 0 ? -1 : 7);
  ASSERT_EQ(static_cast<bool>(rest), rank != 0);
  if (!rest) return;
  EXPECT_EQ(rest.rank(), rank - 1);
  EXPECT_EQ(rest.size(), size - 1);
  EXPECT_TRUE(runs_right(rest));
}

TEST_F(Communicators, AChildOutlivesItsParent) {
  Communicator parent = world.split(0, -rank);
  Communicator child = parent.split(world.host_of(rank));
  parent.close();
  EXPECT_FALSE(parent);
  EXPECT_EQ(child.host_of(child.size() - 1), 0);
  EXPECT_TRUE(runs_right(child));
}

TEST_F(Communicators, ASubsetNeedsItsMembersAlone) {
  if (rank % 2 == 1) return;
  Communicator even = world.subset(ranks_of_my_parity());
  EXPECT_EQ(members_of(even), ranks_of_my_parity());
  EXPECT_TRUE(runs_right(even));
}

TEST_F(Communicators, SubsetsPairUpByTagWhateverTheOrderMade) {
  Communicator by_tag[2];
  const int first = rank / 2 % 2;
  for (const int tag : {first, 1 - first}) by_tag[tag] = world.subset(ranks_of_my_parity(), tag);
  EXPECT_TRUE(runs_right(by_tag[0], {.count = 5}));
  EXPECT_TRUE(runs_right(by_tag[1], {.count = 6}));
}

TEST_F(Communicators, DuplicatesKeepTheirCallsApart) {
  Communicator twins[] = {world.duplicate(), world.duplicate()};
  const Trial trials[] = {{twins[0], {.seed = 1}}, {twins[1], {.seed = 2}}};
  const int first = rank % 2;
  Request request = twins[first].start(trials[first].call());
  twins[1 - first].run(trials[1 - first].call());
  request.wait();
  for (const Trial& trial : trials) EXPECT_TRUE(trial.is_right());
}

TEST_F(Communicators, HundredsMayComeAndGo) {
  for (std::uint64_t round = 0; round < 300; ++round) {
    Communicator brief = world.duplicate();
    ASSERT_TRUE(runs_right(brief, {.count = round, .seed = round}));
  }
}

TEST_F(Communicators, AStalledOneDoesNotBlockAnother) {
  Communicator stalled = world.duplicate();
  std::deque<Trial> trials;
  std::deque<Request> requests;
  // Many that fit in a message, to use up the sender's slots, and then some that do not.
  for (std::uint64_t i = 0; i < 204; ++i) {
    const std::size_t count = i < 200 ? 2'000 : 300'000;
    trials.emplace_back(
        stalled,
        Case{
            .collective = Collective::broadcast, .count = count, .type = DataType::u64, .seed = i});
  }
  const auto start_all = [&] {
    for (const Trial& trial : trials) requests.push_back(stalled.start(trial.call()));
  };
  if (rank == 0) start_all();
  EXPECT_TRUE(works(world));
  if (rank != 0) start_all();
  for (Request& request : requests) request.wait();
  for (const Trial& trial : trials) EXPECT_TRUE(trial.is_right());
}

TEST_F(Communicators, FourThreadsUseTheirOwnInAnyOrder) {
  Communicator own[] = {world.duplicate(), world.duplicate(), world.split(0, -rank),
                        world.split(rank % 2)};
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&communicator = own[(rank + i) % 4]] {
      for (const std::size_t count : {1, 50, 5000, 2}) {
        for (const Collective collective : kCollectives) {
          EXPECT_TRUE(runs_right(communicator, {collective, count}));
        }
      }
    });
    sleep_for(5ms);
  }
}

TEST_F(Communicators, AllRanksChooseTheSameKnownAlgorithm) {
  const std::vector<std::string_view> names = algorithms(Collective::allreduce);
  for (std::size_t count = 1; count < (1 << 28); count *= 16) {
    const auto name = world.algorithm_for(allreduce(nullptr, nullptr, count, DataType::f32));
    const std::int64_t mine = std::ranges::find(names, name) - names.begin();
    std::int64_t first = -1;
    world.run(broadcast(&mine, &first, 1, DataType::i64, 0));
    EXPECT_LT(mine, std::ssize(names)) << name;
    EXPECT_EQ(mine, first);
  }
}

}  // namespace
}  // namespace ringlet::test
