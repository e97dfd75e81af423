#include "transport/connect/rounds.hpp"

#include "topology/machine.hpp"

namespace ringlet {
namespace {

/// What every round carries. Its layout never changes, so that any two versions can refuse each
/// other.
struct Turn {
  std::string host_name;
  std::vector<Term> terms;
  std::string problem;
  std::string body;
  static void fields(auto& self, auto& visit) {
    visit(self.host_name, self.terms, self.problem, self.body);
  }
};

}  // namespace

std::vector<Term> terms_of(const Settings& settings) {
  std::vector<Term> terms = {{"Ringlet's version", std::string(version())}};
  for (const Setting& setting : all_settings()) {
    if (setting.shared_value != nullptr)
      terms.push_back({std::string(setting.name), setting.shared_value(settings)});
  }
  return terms;
}

std::vector<std::string> Rounds::exchange(std::vector<Term> terms,
                                          const std::function<std::string()>& make) {
  Turn mine{this_machine().name, std::move(terms), {}, {}};
  try {
    mine.body = make();
  } catch (const std::exception& error) {
    mine.problem = error.what();
  }
  std::vector<Turn> turns;
  {
    const Unlocked waiting(mutex);
    for (const std::string& bytes : bootstrap.exchange(pack(mine)))
      turns.push_back(unpack<Turn>(bytes));
  }
  if (is_exiting_) fail(ErrorCode::startup, "the process is exiting");
  host_names_.clear();
  for (const Turn& turn : turns) host_names_.push_back(turn.host_name);
  for (int rank = 0; rank < bootstrap.size; ++rank) {
    if (turns[rank].problem.empty()) continue;
    throw Error(ErrorCode::startup, who(rank) + " could not start: " + turns[rank].problem, {rank});
  }
  std::vector<std::string> bodies;
  for (int rank = 0; rank < bootstrap.size; ++rank) {
    bodies.push_back(std::move(turns[rank].body));
    const auto [first, other] =
        std::ranges::mismatch(turns[0].terms, turns[rank].terms, {}, &Term::value, &Term::value);
    if (first == turns[0].terms.end() || other == turns[rank].terms.end()) continue;
    throw Error(ErrorCode::startup,
                fmt::format("{} must be the same on all ranks: {} has '{}', {} has '{}'",
                            first->name, who(rank), other->value, who(0), first->value),
                {rank});
  }
  return bodies;
}

void refuse_to_start(const Bootstrap& bootstrap, const std::string& problem) {
  bootstrap.exchange(pack(Turn{this_machine().name, {}, problem, {}}));
  throw Error(ErrorCode::startup, problem, {bootstrap.rank});
}

}  // namespace ringlet
