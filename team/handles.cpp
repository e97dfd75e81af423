// The public handles of a team, and of the synchronisers on one.
#include "team/inputs.hpp"
#include "team/join.hpp"
#include "team/training/team_aggregator.hpp"
#include "team/training/team_local_steps.hpp"

namespace ringlet {

Team join_sized(SizedInput options) {
  auto program = team::start_joining(*Current<TeamOptions>(options), false);
  program->await_welcome();
  return Team(std::move(program));
}

const std::shared_ptr<team::Program>& Team::program() const {
  if (!program_) fail(ErrorCode::invalid_argument, "the handle is empty");
  return program_;
}

std::string Team::name() const { return program()->name(); }
std::vector<std::string> Team::members() const { return program()->roster().first; }
int Team::rank() const { return program()->roster().second; }
int Team::size() const { return static_cast<int>(members().size()); }
void Team::leave() { program()->leave(); }
void Team::require(const std::string& name, const std::string& value) {
  program()->require(name, value);
}

void Team::register_state(const std::string& name, Save save, Load load) {
  program()->register_state(name, std::move(save), std::move(load));
}

void Team::register_state(const std::string& name, std::span<std::byte> memory) {
  constexpr std::size_t kLargestBrief = 1024;
  const auto save = [memory](const Put& put, bool brief) {
    if (!brief || memory.size() <= kLargestBrief)
      put({reinterpret_cast<const char*>(memory.data()), memory.size()});
  };
  const auto load = [memory, name](std::span<const std::string_view> parts, bool brief) {
    if (brief && parts.empty()) return;
    if (parts.size() != 1 || parts[0].size() != memory.size())
      fail(ErrorCode::mismatch, "the state \"{}\" has {} bytes here, and another size in the team",
           name, memory.size());
    parts[0].copy(reinterpret_cast<char*>(memory.data()), memory.size());
  };
  register_state(name, save, load);
}

Aggregator::Aggregator(SizedInput gradients, SizedInput options, Team& team)
    : Synchroniser(std::make_unique<team::TeamAggregator>(
          team.program(), *CurrentSpan<Tensor>(gradients), *Current<AggregatorOptions>(options))) {}

LocalSteps::LocalSteps(SizedInput parameters, SizedInput options, Team& team)
    : Synchroniser(std::make_unique<team::TeamLocalSteps>(
          team.program(), *CurrentSpan<Tensor>(parameters), *Current<LocalOptions>(options))) {}

}  // namespace ringlet
