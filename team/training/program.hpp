// The program's side of a team, which a Team's handle and its synchroniser share.
#pragma once

#include "team/rounds/agent.hpp"
#include "team/training/checkpoints.hpp"
#include "team/training/registered.hpp"

namespace ringlet::team {

/// For one of the program's threads at a time, unless a function says otherwise.
class Program {
 public:
  /// Starts the team's threads.
  Program(std::unique_ptr<Platform> platform, Setup setup, const TeamOptions& options);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { leave(); }

  void await_welcome();
  // Any thread may call these two.
  void leave(std::optional<Time> patience = {});
  /// The members' names, and this member's rank.
  std::pair<std::vector<std::string>, int> roster() const;
  const std::string& name() const { return site.setup.card.name; }

  void register_state(const std::string& name, Team::Save save, Team::Load load);
  void require(const std::string& name, const std::string& value);
  /// May be called only once.
  void attach(std::shared_ptr<Method> method, aggregation::Terms terms);
  void expect_in_team() const;
  void send(Query query);
  /// Throws if this process is out of the team, or the time is up.
  Answer await_answer();
  void take_members(const Answer& answer);
  void tell_of_change();
  void serve(std::shared_ptr<const Capture> capture);
  /// In the background. `memory` is that of the arrays, whose copying began at `start`.
  void write_checkpoint(Time start, std::uint64_t turn, std::vector<Tensor> arrays,
                        std::shared_ptr<const void> memory);

  const std::optional<Checkpoints> checkpoints;
  const std::shared_ptr<Agent> agent;
  Site& site = *agent->site;
  Registered registered;
  std::uint64_t job = 0;  ///< As of the last answer.

 private:
  /// `others` is what it waits for while it is in a team.
  void await(const std::function<bool()>& done, std::string_view others);

  const std::function<void(const TeamChange&)> on_change_;
  const std::function<void()> while_waiting_;
  const pid_t process_ = getpid();
  aggregation::Terms required_;
  bool is_attached_ = false;
  bool needs_model_ = false;  // Its Aggregator has begun with no registered state.
  bool has_namesake_ = false;
  std::vector<std::string> told_;
  std::vector<std::string> members_;  // The site's lock guards these two.
  int rank_ = 0;
};

}  // namespace ringlet::team
