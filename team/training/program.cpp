#include "team/training/program.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "collectives/observe/waiting.hpp"
#include "team/membership/team_metrics.hpp"

namespace ringlet::team {
namespace {

using namespace std::chrono_literals;

std::optional<Checkpoints> checkpoints_for(const Card& card, const TeamOptions& options) {
  if (options.checkpoints.empty()) return std::nullopt;
  return Checkpoints(options.checkpoints, card.name, card.index);
}

}  // namespace

Program::Program(std::unique_ptr<Platform> platform, Setup setup, const TeamOptions& options)
    : checkpoints(checkpoints_for(setup.card, options)),
      agent(Agent::start(std::move(platform), std::move(setup))),
      on_change_(options.on_change),
      while_waiting_(options.while_waiting) {}

void Program::await(const std::function<bool()>& done, std::string_view others) {
  const Duration timeout = site.setup.settings.timeout;
  const Time nap = while_waiting_ ? 50ms : 1s;
  // Time stands still while the process is stopped.
  for (Time waited{}; !site.condition.wait([&] { return done() || site.failure; }, nap);
       waited += nap) {
    if (while_waiting_) while_waiting_();
    if (timeout == 0s || waited + nap < timeout) continue;
    const std::string obstacle = site.condition.read([&] { return site.obstacle; });
    site.give_up({ErrorCode::timeout,
                  fmt::format("{} has waited for {} (its timeout, or RINGLET_TIMEOUT): {}", name(),
                              format_duration(timeout), obstacle.empty() ? others : obstacle)});
  }
  site.condition.read([&] {
    if (!done() && site.failure) throw Error(*site.failure);
  });
}

void Program::await_welcome() {
  await([&] { return agent->desk.welcome.has_value(); }, "the team has not taken it in");
  take_members(site.condition.read([&] { return agent->desk.welcome.value_or(Answer()); }));
  told_ = roster().first;
}

void Program::leave(std::optional<Time> patience) {
  if (getpid() != process_) return;  // The child of a fork has none of the threads.
  site.give_up({ErrorCode::aborted, fmt::format("{} has left the team", name())});
  site.condition.wait([&] { return agent->desk.has_ended; }, patience.value_or(site.pace.silence));
  site.condition.wait([&] { return !agent->desk.is_saving; }, 10min);
}

std::pair<std::vector<std::string>, int> Program::roster() const {
  return site.condition.read([&] { return std::pair(members_, rank_); });
}

void Program::register_state(const std::string& name, Team::Save save, Team::Load load) {
  if (!save || !load)
    fail(ErrorCode::invalid_argument,
         "the state \"{}\" needs a function to save it and one to load it", name);
  if (needs_model_)
    fail(ErrorCode::invalid_argument,
         "register the model before the Aggregator is made, so that all begin with the same");
  registered.add(name, std::move(save), std::move(load));
  site.condition.change([&] { agent->desk.registers = true, ++agent->desk.news; });
}

void Program::require(const std::string& name, const std::string& value) {
  if (is_attached_)
    fail(ErrorCode::invalid_argument, "require \"{}\" before the synchroniser is made", name);
  required_[name] = value;
}

void Program::attach(std::shared_ptr<Method> method, aggregation::Terms terms) {
  if (std::exchange(is_attached_, true))
    fail(ErrorCode::invalid_argument,
         "a team serves one synchroniser; call join again for another");
  needs_model_ = method->traits().replays && registered.empty();
  if (needs_model_)
    log(LogLevel::warning,
        "no model is registered with the team, so the members' models may differ");
  terms.merge(required_);
  terms["a slice's number of processes"] = std::to_string(site.setup.card.processes);
  site.condition.read([&] {
    agent->desk.method = std::move(method);
    agent->desk.terms = aggregation::pack_terms(terms);
  });
}

void Program::expect_in_team() const {
  site.condition.read([&] {
    if (site.failure) throw Error(*site.failure);
  });
}

void Program::send(Query query) {
  site.condition.change([&] { agent->desk.query = std::move(query), ++agent->desk.news; });
}

Answer Program::await_answer() {
  std::optional<Answer>& answer = agent->desk.answer;
  struct Noted {
    Noted() { observe::TeamWaits::of_process().begin(); }
    ~Noted() { observe::TeamWaits::of_process().end(); }
  } const waiting;
  await([&] { return answer.has_value(); },
        "other members have not come; a round deadline would leave them out");
  return site.condition.read(
      [&] { return std::exchange(answer, std::nullopt).value_or(Answer()); });
}

// In the order of their names, a member that comes back has its old rank again.
void Program::take_members(const Answer& answer) {
  team_metrics().members.set(static_cast<double>(answer.members.size()));
  observe::TeamWaits::of_process().name(name(), answer.members);
  job = answer.job;
  const auto namesakes =
      std::count(answer.members.begin(), answer.members.begin() + answer.rank, name());
  if (namesakes > 0 && answer.is_active && !std::exchange(has_namesake_, true))
    log(LogLevel::warning, "another member is named {} too", name());
  site.condition.read([&] {
    members_ = answer.members;
    std::ranges::sort(members_);
    rank_ =
        static_cast<int>(std::ranges::lower_bound(members_, name()) - members_.begin() + namesakes);
  });
}

void Program::tell_of_change() {
  TeamChange change{roster().first, {}, {}};
  const std::vector<std::string> before = std::exchange(told_, change.members);
  if (before == change.members || !on_change_) return;
  std::ranges::set_difference(change.members, before, std::back_inserter(change.joined));
  std::ranges::set_difference(before, change.members, std::back_inserter(change.left));
  on_change_(change);
}

void Program::serve(std::shared_ptr<const Capture> capture) {
  site.condition.change([&] { agent->desk.capture = std::move(capture), ++agent->desk.news; });
}

void Program::write_checkpoint(Time start, std::uint64_t turn, std::vector<Tensor> arrays,
                               std::shared_ptr<const void> memory) {
  if (!checkpoints) return;
  site.condition.scheduler.start_thread(
      "ringlet-saver", [start, turn, arrays = std::move(arrays), memory = std::move(memory),
                        agent = agent, folder = *checkpoints] {
        agent->site->condition.wait([&] { return agent->desk.is_saving; });
        try {
          folder.write(turn, arrays);
        } catch (const std::exception& error) {
          log(LogLevel::warning, "a checkpoint is missing: {}", error.what());
        }
        agent->site->condition.change([&] {
          agent->desk.is_saving = false;
          agent->desk.save_time = agent->site->now() - start;
          ++agent->desk.news;
        });
      });
  site.condition.change([&] { agent->desk.is_saving = true, ++agent->desk.news; });
}

}  // namespace ringlet::team
