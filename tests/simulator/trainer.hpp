// The program of a simulated rank: steps of random calls, each followed by agree, and by shrink if
// it failed. It uses the public interface alone.
#pragma once

#include <map>
#include <set>

#include "tests/simulator/world.hpp"
#include "tests/support/trial.hpp"

namespace ringlet::sim {

/// What the steps are made of. All ranks have the same.
struct Workload {
  std::uint64_t seed = 0;
  int steps = 4;
  std::size_t most_items = 1000;
  Time step_time = 10ms;  ///< The most that a rank computes before a step.
  Time codec_time = 1ms;  ///< The most that an encoding takes.
  bool is_light = false;  ///< One allreduce a step, for very many ranks.
  bool checks_data = true;
};

/// What the ranks have seen. Ranks are numbered as in the first communicator.
struct Ledger {
  struct Agreement {
    bool operator==(const Agreement&) const = default;
    std::vector<int> members;
    bool verdict;
  };

  std::vector<std::string> broken_promises;
  std::map<int, Agreement> agreements;  ///< By number, as the first rank to get there saw each.
  std::vector<Error> errors;
  std::set<int> blamed;    ///< Ranks that were reported lost.
  std::set<int> finished;  ///< Ranks that have finished all steps.
  std::set<int> told_unknown;
};

class Trainer {
 public:
  /// Once `lives` is false, nothing that it sees counts.
  Trainer(Communicator world, const Workload& workload, Ledger& ledger, const bool& lives);
  void run();

 private:
  bool try_step(int step);
  void make_calls(std::mt19937_64& random);
  test::Case pick_case(std::mt19937_64& random);
  void repeat_a_short_call(std::mt19937_64& random);
  void exchange_messages(std::mt19937_64& random);
  void use_a_slow_codec(std::mt19937_64& random);
  void check(const test::Trial& trial);
  void note(const Error& error);
  void record(bool verdict);
  void complain(const std::string& text);

  Communicator world_;
  Communicator side_;  // For calls that overlap those of the world.
  const Workload& workload_;
  Ledger& ledger_;
  const bool& lives_;
  const int id_ = world_.rank();
  std::vector<int> ids_ = world_.parent_ranks();
  int agreements_ = 0;
};

}  // namespace ringlet::sim
