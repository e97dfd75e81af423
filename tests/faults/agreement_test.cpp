// The agreement's state machine, on a simulated network.
#include "collectives/control/agreement.hpp"

#include <random>

#include "tests/support/checks.hpp"

namespace ringlet::test {
namespace {

struct Hazards {
  int crashes = 0;           ///< The most in a run.
  int false_suspicions = 0;  ///< The most in a run.
  bool partition = false;
  bool proofs = true;  ///< Otherwise some crashes show only as silence.
};

/// Ranks that hold three agreements and leave. Messages arrive in any order, and some twice.
class Simulation {
 public:
  static constexpr std::uint64_t kAgreements = 3;

  Simulation(std::uint64_t seed, int size, Hazards hazards) : random_(seed), left_(hazards) {
    for (int rank = 0; rank < size; ++rank) nodes_.push_back({Agreement(rank, size)});
    pace_ = 5 << pick(5);
  }

  void cut_off(int rank) { nodes_[rank].side = 1; }
  bool finished(int rank) const { return vote_state(rank).decided == kAgreements; }
  bool crashed(int rank) const { return nodes_[rank].crashed; }
  std::size_t messages() const { return messages_; }

  void run() {
    const auto is_over = [&](const Node& node) {
      return node.crashed || node.agreement.vote_state().vote == Vote::gone;
    };
    for (int step = 0; !std::ranges::all_of(nodes_, is_over); ++step) {
      ASSERT_LT(step, 2'000'000) << "it hangs";
      const int rank = pick(size());
      if (pick(pace_) == 0) strike(rank);
      if (pick(2) == 0 && !flying_.empty()) {
        deliver();
      } else if (!crashed(rank)) {
        act(rank);
        send(rank);
      }
    }
  }

 private:
  struct Node {
    Agreement agreement;
    std::vector<Vote> votes = {};
    std::uint64_t checked = 0;
    int side = 0;
    bool crashed = false;
  };
  struct Letter {
    int from;
    int to;
    VoteState vote_state;
  };

  int size() const { return static_cast<int>(nodes_.size()); }
  int pick(std::size_t count) { return static_cast<int>(random_() % count); }
  const VoteState& vote_state(int rank) const { return nodes_[rank].agreement.vote_state(); }
  bool voted_yes(int rank, std::size_t number) const {
    return nodes_[rank].votes.size() > number && nodes_[rank].votes[number] == Vote::yes;
  }
  bool all_voted_yes(std::size_t number) const {
    return std::ranges::all_of(LostRanks(size()).present(),
                               [&](int r) { return voted_yes(r, number); });
  }

  void strike(int rank) {
    const int kind = pick(3);
    if (kind == 0 && left_.crashes-- > 0) nodes_[rank].crashed = true;
    if (kind == 1 && !crashed(rank) && left_.false_suspicions-- > 0)
      nodes_[rank].agreement.lose({pick(size()), PeerStatus::silent});
    if (kind == 2 && std::exchange(left_.partition, false)) {
      for (Node& node : nodes_) node.side = pick(2);
    }
  }

  void act(int rank) {
    Node& node = nodes_[rank];
    const std::uint64_t number = vote_state(rank).decided;
    if (vote_state(rank).vote == Vote::gone) return;
    if (vote_state(rank).is_voting()) {
      for (const int other : node.agreement.awaited()) watch(rank, other);
      if (!node.agreement.lost_ranks().has_quorum()) node.agreement.leave();
    } else if (finished(rank)) {
      node.agreement.leave();
    } else if (node.votes.size() == number) {
      node.votes.push_back(pick(4 * nodes_.size()) > 1 ? Vote::yes
                           : pick(2)                   ? Vote::no
                                                       : Vote::shrink);
    } else if (all_voted_yes(number) && pick(2) == 0 &&
               std::ranges::count(nodes_, node.side, &Node::side) == size()) {
      node.agreement.pass();
    } else if (pick(4) == 0) {
      node.agreement.vote(node.votes.back());
    }
  }

  // A death is never proven to a rank that the dead one had expelled.
  void watch(int rank, int other) {
    const bool apart = nodes_[rank].side != nodes_[other].side;
    if ((!apart && !crashed(other)) || pick(4) != 0) return;
    const bool proven = !apart && nodes_[other].agreement.lost_ranks().is_present(rank) &&
                        (left_.proofs || pick(2) == 0);
    nodes_[rank].agreement.lose({other, proven ? PeerStatus::dead : PeerStatus::silent});
  }

  void deliver() {
    std::swap(flying_[pick(flying_.size())], flying_.back());
    const Letter letter = flying_.back();
    if (pick(10) != 0) flying_.pop_back();
    const bool gone_with_sender = crashed(letter.from) && pick(2) == 0;
    const bool cut = nodes_[letter.from].side != nodes_[letter.to].side;
    if (crashed(letter.to) || gone_with_sender || cut) return;
    nodes_[letter.to].agreement.receive(letter.from, letter.vote_state);
    if (pick(2) == 0) send(letter.to);
  }

  void send(int rank) {
    check(rank);
    for (const int to : nodes_[rank].agreement.advance()) {
      flying_.push_back({rank, to, vote_state(rank)});
      ++messages_;
    }
    check(rank);
  }

  void check(int rank) {
    const Outcome& outcome = vote_state(rank).last;
    if (nodes_[rank].checked == vote_state(rank).decided) return;
    const std::size_t number = nodes_[rank].checked++;
    EXPECT_EQ(std::ranges::count(outcome.lost, rank), 0);
    bool yes = true;
    for (int voter = 0; voter < size(); ++voter) {
      if (std::ranges::count(outcome.lost, voter) == 0) yes &= voted_yes(voter, number);
    }
    EXPECT_EQ(outcome.verdict, yes) << "agreement " << number;
    // Agreement::pass records such an outcome without the protocol, so it lists no losses.
    if (outcome == Outcome{} && all_voted_yes(number)) return;
    EXPECT_TRUE(outcomes_.try_emplace(number, outcome).first->second == outcome)
        << "agreement " << number << " has two outcomes";
  }

  std::mt19937_64 random_;
  Hazards left_;
  int pace_ = 0;
  std::vector<Node> nodes_;
  std::vector<Letter> flying_;
  std::map<std::size_t, Outcome> outcomes_;
  std::size_t messages_ = 0;
};

void for_many_seeds(const std::function<void(std::uint64_t seed, int size)>& body) {
  const std::uint64_t first = knob("TEST_SEED", 1) << 32;
  for (std::uint64_t run = 0; run < knob("TEST_RUNS", 2000) && !testing::Test::HasFailure();
       ++run) {
    SCOPED_TRACE(run);
    body(first + run, static_cast<int>(1 + run % 7));
  }
}

TEST(SimulatedAgreement, IsFinishedByAllSurvivorsOfAnyNumberOfCrashes) {
  for_many_seeds([](std::uint64_t seed, int size) {
    Simulation simulation(seed, size, {.crashes = size});
    simulation.run();
    for (int rank = 0; rank < size; ++rank)
      EXPECT_TRUE(simulation.finished(rank) || simulation.crashed(rank));
  });
}

TEST(SimulatedAgreement, IsFinishedByTheLargerSideOrTheHalfWithTheLowestRank) {
  for_many_seeds([](std::uint64_t seed, int size) {
    Simulation simulation(seed, size, {});
    const auto side = [&](int rank) { return (seed / 7 >> rank & 1) != 0; };
    std::array<int, 2> weights{};
    for (int rank = 0; rank < size; ++rank) {
      if (side(rank)) simulation.cut_off(rank);
      weights[side(rank)] += rank == 0 ? 3 : 2;
    }
    simulation.run();
    for (int rank = 0; rank < size; ++rank)
      EXPECT_EQ(simulation.finished(rank), weights[side(rank)] > weights[!side(rank)]);
  });
}

TEST(SimulatedAgreement, HasOneOutcomeUnderCrashesFalseSuspicionsAndPartitions) {
  for_many_seeds([](std::uint64_t seed, int size) {
    Simulation(seed, size, {2, 0, true, false}).run();
    Simulation(seed, size, {0, 3, false, true}).run();
    Simulation(seed, size, {3, 2, true, true}).run();
  });
}

TEST(SimulatedAgreement, TakesAFewMessagesARank) {
  constexpr int kSize = 200;
  Simulation simulation(1, kSize, {});
  simulation.run();
  EXPECT_LT(simulation.messages(), 8 * kSize * Simulation::kAgreements);
}

TEST(Quorum, LeavesOutTheDeadButNotTheSilent) {
  const auto quorum = [](int size, std::initializer_list<Loss> losses) {
    LostRanks roll(size);
    for (const Loss& loss : losses) roll.lose(loss);
    return roll.has_quorum();
  };
  using enum PeerStatus;
  EXPECT_TRUE(quorum(3, {{0, silent}}));
  EXPECT_FALSE(quorum(3, {{1, silent}, {2, unreachable}}));
  EXPECT_TRUE(quorum(3, {{0, dead}, {1, dead}}));
  EXPECT_TRUE(quorum(4, {{1, silent}, {2, silent}}));
  EXPECT_FALSE(quorum(4, {{0, silent}, {3, silent}}));
  EXPECT_TRUE(quorum(3, {{0, dead}, {2, silent}}));
  EXPECT_FALSE(quorum(3, {{0, dead}, {1, silent}}));
  EXPECT_TRUE(quorum(2, {{0, silent}, {0, dead}, {0, silent}}));
}

}  // namespace
}  // namespace ringlet::test
