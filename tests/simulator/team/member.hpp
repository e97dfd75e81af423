// The program of a simulated member's process: a plain training loop on the public interface.
#pragma once

#include <set>

#include "team/training/program.hpp"
#include "tests/simulator/world.hpp"

namespace ringlet::sim {

/// How the team trains. It is the same for all members.
struct Training {
  enum class Method : std::uint8_t { diloco, streaming, scaffold, aggregator };
  Method method = Method::diloco;
  Time step_time = 20ms;
  std::string codec;
};

/// What the programs have seen.
struct TeamLedger {
  struct Job {
    std::uint64_t furthest = 0;
    int spells = 0;  ///< Runs of its rounds with no round of another job between them.
  };
  struct Controls {
    int members = 0;
    std::vector<double> excess;  ///< The sum of c_i - c.
  };

  std::vector<std::string> broken_promises;
  std::map<std::array<std::uint64_t, 3>, std::uint64_t>
      results;  ///< By job, round and index in the slice.
  std::map<std::uint64_t, Job> jobs;
  std::uint64_t latest_job = 0;
  std::map<std::array<std::uint64_t, 3>, Controls> controls;
};

class Learner {
 public:
  Learner(const Training& training, TeamLedger& ledger, const bool& lives)
      : training_(training), ledger_(ledger), lives_(lives) {}
  /// Until the team's calls fail.
  void run(const std::shared_ptr<team::Program>& program);

  Time hang{};  ///< Its next step takes so much longer.
  std::uint64_t job = 0;
  std::uint64_t round = 0;
  int size = 0;

 private:
  void run_local_steps(Team& team);
  void run_aggregator(Team& team);
  void compute();
  void record(std::uint64_t reached, std::uint64_t digest);
  void record_state(Synchroniser& sync);

  const Training& training_;
  TeamLedger& ledger_;
  const bool& lives_;
  team::Program* program_ = nullptr;
  std::array<float, 24> model_{}, gradient_{};
  std::uint64_t steps_ = 0;
};

}  // namespace ringlet::sim
