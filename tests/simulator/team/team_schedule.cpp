#include "tests/simulator/team/team_schedule.hpp"

#include "base/log.hpp"
#include "tests/simulator/team/machines.hpp"
#include "tests/simulator/team/member.hpp"

namespace ringlet::sim {
namespace {

class TeamSchedule {
 public:
  explicit TeamSchedule(const TeamSetup& setup)
      : world_(setup.seed),
        weather_(setup.weather.value_or(static_cast<TeamWeather>(below(3)))),
        trainers_(setup.members.value_or(2 + below(world_.one_in(20) ? 7 : 3))),
        hosts_(trainers_ +
               (trainers_ == 2 && (weather_ == TeamWeather::one_at_a_time || world_.one_in(2))
                    ? 1
                    : 0)),
        listed_(std::min(hosts_, world_.one_in(4) ? 5 : 3)),
        processes_(trainers_ < 4 && world_.one_in(4) ? 2 : 1) {
    network_.latency = world_.one_in(4) ? 2ms : 100us;
    network_.reorders = world_.one_in(4);
    training_ = {static_cast<Training::Method>(below(4)), 30ms + world_.up_to(30ms),
                 world_.one_in(4) ? "int8" : ""};
    settings_.metrics = false;
    settings_.for_team = true;
    settings_.peer_timeout = trainers_ > 20 ? 1s : 200ms;
    settings_.heartbeat = settings_.peer_timeout / 4;
    settings_.timeout = weather_ == TeamWeather::storm ? 3s : 1h;
    settings_.majority_only = weather_ == TeamWeather::storm && world_.one_in(3);
    if (world_.one_in(2)) deadline_ = 100ms;
    tell(fmt::format(
        "weather {}, method {}, {} members of {} on {} hosts, {} listed, a deadline of {} ms{}",
        static_cast<int>(weather_), static_cast<int>(training_.method), trainers_, processes_,
        hosts_, listed_, deadline_.count(), settings_.majority_only ? ", majorities only" : ""));
  }

  /// Returns false if the team hangs. This object must then not be destroyed.
  bool run(Result& result) {
    for (int host = 0; host < hosts_; ++host)
      start_later(host, world_.up_to(world_.one_in(4) ? 400ms : 50ms));
    bool is_well = true;
    if (weather_ == TeamWeather::one_at_a_time) {
      for (int faults = trainers_ > 20 ? 2 : 1 + below(2); faults > 0 && is_well; --faults)
        is_well = all_train() && strike_one();
    } else {
      is_well = world_.one_in(4) || all_train();
      for (int faults = 1 + below(5); faults > 0; --faults)
        world_.after(world_.up_to(world_.one_in(2) ? 30ms : 700ms), [this] { strike_any(); });
      pass(700ms);
      world_.run_until([&] { return outages_ == 0; }, 1min);
    }
    if (is_well && all_train()) judge();
    result = {ledger_.broken_promises, story_, world_.trace()};
    return clear_up();
  }

 private:
  struct Process {
    Node& node;
    Learner learner;
    Machine* machine = nullptr;
    std::weak_ptr<team::Site> site = {};
    bool is_frozen = false;
  };

  int below(int limit) { return static_cast<int>(world_.below(limit)); }
  void tell(const std::string& text) {
    const std::string line =
        fmt::format("{:9.3f} s: {}", std::chrono::duration<double>(world_.now()).count(), text);
    log(LogLevel::info, "{}", line);
    story_ += line + '\n';
  }
  void pass(Time time) {
    const auto has_passed = std::make_shared<bool>(false);
    world_.after(time, [has_passed] { *has_passed = true; });
    world_.run_until([&] { return *has_passed; }, time);
  }

  void start_later(int host, Time delay) {
    ++outages_;
    world_.after(delay, [=, this] {
      --outages_;
      if (!is_over_) start(host);
    });
  }

  void start(int host) {
    if (trainers_ <= 20) tell(fmt::format("host {} starts", host));
    team::Setup setup{settings_, {}, {}};
    for (int other = 0; other < listed_; ++other)
      setup.addresses.push_back(Machine::address_of(other, 0));
    team::Card& card = setup.card;
    card.member = 1 + world_.below(UINT64_MAX - 1);
    card.name = Machine::address_of(host, 0);
    card.is_witness = host == trainers_;
    if (deadline_ > 0s && !card.is_witness) card.round_deadline = deadline_;
    card.processes = card.is_witness ? 1 : processes_;
    for (int index = 0; index < card.processes && card.processes > 1; ++index)
      setup.mates.push_back(Machine::address_of(host, index));
    running_[host].clear();
    for (card.index = 0; card.index < card.processes; ++card.index) {
      Node& node = network_.add(host);
      Process& process = all_.emplace_back(Process{node, {training_, ledger_, node.lives}});
      running_[host].push_back(&process);
      process.learner.hang = world_.one_in(4) ? 150ms : 0ms;  // It compiles.
      card.process = node.id;
      card.door = Machine::address_of(host, card.index);
      card.address = host < listed_ && card.index == 0 ? team::digest_of_address(card.door) : 0;
      node.threads.start_thread("main", [this, &process, setup] { live(process, setup); });
    }
  }

  void live(Process& process, const team::Setup& setup) {
    Node& node = process.node;
    if (!node.lives) return;
    node.runtime.start_threads();
    auto machine = std::make_unique<Machine>(
        node, doors_, team::Door{setup.card.door, setup.card.address != 0}, settings_);
    process.machine = machine.get();
    auto program = std::make_shared<team::Program>(std::move(machine), setup, TeamOptions());
    process.site = program->agent->site;
    try {
      setup.card.is_witness
          ? void(program->site.condition.wait([&] { return program->site.failure.has_value(); }))
          : process.learner.run(program);
    } catch (const Error& error) {
      const bool has_left = leavers_.contains(setup.card.member);
      if (node.lives && !is_over_ && !has_left)
        tell(fmt::format("host {} fails: {}", node.host, error.what()));
      errors_ += node.lives && !is_over_ && !has_left ? 1 : 0;
    }
    program.reset();
    stop(node);
    const std::vector<Process*>& slice = running_[node.host];
    if (!is_over_ && slice[0] == &process)
      start_later(node.host, world_.up_to(100ms)), kill_rest(node.host);
  }

  static void stop(Node& node) {
    const std::lock_guard lock(data_mutex);
    node.runtime.stop(false);
    node.end();
  }

  /// False if none was alive.
  bool kill_rest(int host) {
    bool any = false;
    for (Process* process : running_[host]) {
      if (!process->node.lives) continue;
      any = process->is_frozen = true;
      process->node.threads.pause();
      process->node.end();
      if (const auto site = process->site.lock()) process->machine->close_door();
    }
    return any;
  }

  void kill(int host, Time time) {
    if (running_[host].empty() || !running_[host][0]->node.lives) return;
    tell(fmt::format("host {} is killed", host));
    kill_rest(host);
    start_later(host, time);
  }

  void leave(int host, int index) {
    const auto site = running_[host].empty()
                          ? nullptr
                          : running_[host][index % running_[host].size()]->site.lock();
    if (!site || !running_[host][0]->node.lives) return;
    tell(fmt::format("host {} leaves", host));
    leavers_.insert(site->setup.card.member);
    running_[host][index % running_[host].size()]->node.threads.start_thread("signal", [site] {
      site->give_up({ErrorCode::aborted, "it has left"});
    });
  }

  void for_a_while(Time time, std::function<void()> undo) {
    ++outages_;
    world_.after(time, [this, undo = std::move(undo)] { undo(), --outages_; });
  }

  void pause(int host, Time time) {
    tell(fmt::format("host {} is stopped for {} ms", host, time / 1ms));
    for (Process* process : running_[host]) {
      process->node.threads.pause();
      for_a_while(time, [process] { process->node.threads.resume(); });
    }
  }

  /// Cuts a range of hosts off from the rest.
  void cut(int first, int end, Time time, int ways = 3) {
    const auto how = world_.one_in(4) ? Network::Path::rejects : Network::Path::drops;
    tell(fmt::format("hosts {} to {} are cut off for {} ms (ways: {}, how: {})", first, end - 1,
                     time / 1ms, ways, static_cast<int>(how)));
    const auto each_way = [=, this](const auto& change) {
      for (int inside = first; inside < end; ++inside) {
        for (int outside = 0; outside < hosts_; ++outside) {
          if (outside >= first && outside < end) continue;
          if (ways % 2 == 1) change(inside, outside);
          if (ways >= 2) change(outside, inside);
        }
      }
    };
    each_way([&](int from, int to) { network_.cut(from, to, how); });
    for_a_while(time, [=, this] { each_way([&](int from, int to) { network_.mend(from, to); }); });
  }

  /// Gives one member a fault. Returns true if the others go on before the fault is over.
  bool strike_one() {
    pass(world_.up_to(3 * training_.step_time));
    const int host = below(hosts_), kind = below(deadline_ > 0s && host < trainers_ ? 6 : 5);
    const Time time = 2 * settings_.peer_timeout + 900ms + 4ms * trainers_;
    if (host == trainers_) struck_witness_ = witness_nonce();
    if (kind == 0 || kind == 1) kind == 0 ? pause(host, time) : cut(host, host + 1, time);
    if (kind == 2) cut(host, host + 1, time), kill(host, time);
    if (kind == 3) kill(host, world_.up_to(300ms));
    if (kind == 4) leave(host, below(2));
    if (kind == 5)
      tell(fmt::format("host {} hangs", host)), running_[host].back()->learner.hang = time;
    const Learner& other = running_[host == 0 ? 1 : 0][0]->learner;
    const std::uint64_t goal = other.round + 2;
    if (!world_.run_until([&] { return other.round >= goal; }, time))
      return fail("the others do not go on");
    return world_.run_until([&] { return outages_ == 0; }, 1min);
  }

  void strike_any() {
    const int host = below(hosts_);
    const Time time = world_.up_to(6 * settings_.peer_timeout);
    switch (below(weather_ == TeamWeather::storm ? 9 : 5)) {
      case 0: return pause(host, time);
      case 1: return cut(host, host + 1, time);
      case 2:
      case 3: return cut(host, host + 1 + below(hosts_ - host), time, 1 + below(3));
      case 4: tell("connections are reset"); return network_.reset(2);
      case 5: return leave(host, below(2));
      case 6:
        for (int other = 0; other < hosts_; ++other) {
          if (!world_.one_in(4)) kill(other, world_.up_to(time));
        }
        return;
      default: kill(host, time);
    }
  }

  bool fail(const std::string& text) {
    tell(text);
    ledger_.broken_promises.push_back(text);
    return false;
  }

  /// Runs until all have had two rounds together.
  bool all_train() {
    std::optional<std::pair<std::uint64_t, std::uint64_t>> goal;
    for (const Time end = world_.now() + 30s; world_.now() < end; pass(20ms)) {
      if (outages_ > 0) continue;
      const Learner& first = running_[0][0]->learner;
      const auto everybody = [&](const auto& test) {
        return std::ranges::all_of(running_, [&](const auto& entry) {
          const auto passes = [&](const Process* one) {
            return one->node.lives && test(one->learner);
          };
          return entry.first == trainers_ || std::ranges::all_of(entry.second, passes);
        });
      };
      if (!everybody(
              [&](const Learner& one) { return one.size == trainers_ && one.job == first.job; }))
        goal.reset();
      else if (!goal || goal->first != first.job)
        goal = {first.job, first.round + 2};
      else if (everybody([&](const Learner& one) { return one.round >= goal->second; }) &&
               has_witness())
        return last_ = *goal, true;
    }
    return fail("it hangs");
  }

  /// The nonce of the epoch that the witness believes it is in, or zero.
  std::uint64_t witness_nonce() {
    const auto site = running_[trainers_][0]->site.lock();
    if (!site || !running_[trainers_][0]->node.lives) return 0;
    const team::Status status = site->lobby.status();
    return status.state == team::Status::State::in_team ? status.card.nonce : 0;
  }

  bool has_witness() {
    return hosts_ == trainers_ || (witness_nonce() != 0 && witness_nonce() != struck_witness_);
  }

  void judge() {
    if (weather_ != TeamWeather::storm && errors_ > 0) fail("a program has had an error");
    if (weather_ != TeamWeather::storm && ledger_.jobs.size() > 1)
      fail("the job was founded again");
    // A job may finish a few rounds as another begins, or go on once that one has stopped.
    for (const auto& [id, job] : ledger_.jobs) {
      if (settings_.majority_only && job.spells > 4) fail("two jobs have run at once");
    }
    const auto controls = ledger_.controls.find({last_.first, last_.second, 0});
    if (controls == ledger_.controls.end() || controls->second.members != trainers_) return;
    if (std::ranges::any_of(controls->second.excess,
                            [&](double sum) { return !(std::abs(sum) < 1e-3 * trainers_); }))
      fail("c is not the mean of the c_i");
  }

  // Wakes the killed processes, which nobody can hear, so that they exit and free their memory.
  bool clear_up() {
    is_over_ = true;
    for (Process& process : all_) {
      if (process.is_frozen) process.node.threads.resume();
      process.node.threads.start_thread("signal", [&process] {
        if (const auto site = process.site.lock())
          site->give_up({ErrorCode::aborted, "it is over"});
        process.node.end();
        stop(process.node);
      });
    }
    auto next = all_.begin();
    return world_.run_until(
        [&] {
          while (next != all_.end() && next->node.threads.have_ended()) ++next;
          return next == all_.end();
        },
        3min);
  }

  std::string story_;
  World world_;
  const TeamWeather weather_;
  const int trainers_;
  const int hosts_;  // One more if there is a witness.
  const int listed_;
  const int processes_;
  Settings settings_;
  Duration deadline_{};
  Training training_;
  TeamLedger ledger_;
  Doors doors_;
  Network network_{world_, {}};
  std::list<Process> all_;
  std::map<int, std::vector<Process*>> running_;  // By host.
  std::set<team::MemberId> leavers_;
  std::pair<std::uint64_t, std::uint64_t> last_;  // A job, and a round that all have had.
  // The witness's nonce when a fault last struck it. It learns late that it has been expelled.
  std::uint64_t struck_witness_ = 0;
  int outages_ = 0;
  int errors_ = 0;
  bool is_over_ = false;
};

}  // namespace

Result simulate_team(const TeamSetup& setup) {
  Result result;
  auto schedule = std::make_unique<TeamSchedule>(setup);
  if (schedule->run(result)) return result;
  if (result.broken_promises.empty()) result.broken_promises.emplace_back("a thread never ends");
  static auto* const hanging = new std::vector<std::unique_ptr<TeamSchedule>>;
  hanging->push_back(std::move(schedule));
  return result;
}

}  // namespace ringlet::sim
