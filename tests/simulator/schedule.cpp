#include "tests/simulator/schedule.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "tests/simulator/network.hpp"
#include "tests/simulator/trainer.hpp"

namespace ringlet::sim {
namespace {

using Path = Network::Path;

constexpr Time kForGood = 24h;

class Schedule {
 public:
  explicit Schedule(const Setup& setup)
      : world_(setup.seed),
        weather_(setup.weather.value_or(
            pick({Weather::passing, Weather::passing, Weather::kills, Weather::short_of_memory,
                  Weather::one_loss, Weather::storm, Weather::storm, Weather::damage}))),
        size_(setup.ranks.value_or(world_.one_in(50) ? 9 + below(12) : 2 + below(5))),
        host_count_(size_ > 20 ? size_ / 8 : 1 + below(std::min(size_, 4))),
        network_(world_, place_ranks()) {
    network_.latency = pick<Time>({50us, 50us, 1ms, 10ms});
    network_.reorders = world_.one_in(4);
    network_.takes_resets_for_deaths = setup.old_rule;
    workload_.seed = setup.seed;
    workload_.is_light = size_ > 20;
    workload_.most_items = world_.one_in(30) && size_ < 5 ? 30'000 : 600;
    workload_.checks_data = weather_ != Weather::damage;
    workload_.step_time = pick<Time>({0ms, 10ms, 100ms});
    workload_.codec_time = world_.one_in(6) ? 3 * timeout_ : 50ms;
    tile_ = workload_.most_items > 600 ? 64 << 10 : pick<std::size_t>({512, 1 << 10, 16 << 10});
    if (size_ > 8) tile_ = 16 << 10;
    majority_only_ = weather_ == Weather::storm && !setup.old_rule && world_.one_in(4);
    tell(fmt::format("weather {}, {} ranks, a peer timeout of {} ms{}", static_cast<int>(weather_),
                     size_, timeout_.count(), majority_only_ ? ", majorities only" : ""));
  }

  /// Returns false if the job hangs. This object must then not be destroyed.
  bool run(Result& result) {
    for (int rank = 0; rank < size_; ++rank) start(network_[rank]);
    world_.run_until([&] { return joined_ == size_; }, 1min);
    plan_faults();
    const bool ended = world_.run_until([&] { return std::ssize(gone_) == size_; }, 3min);
    ended ? judge() : void(ledger_.broken_promises.emplace_back("it hangs"));
    for (const Error& error :
         std::span(ledger_.errors).first(std::min<std::size_t>(ledger_.errors.size(), 8)))
      story_ += fmt::format("error: {}\n", error.what());
    if (size_ <= 20) {
      story_ += fmt::format("gone: {}; finished: {}; told unknown: {}\n", fmt::join(gone_, ","),
                            fmt::join(ledger_.finished, ","), fmt::join(ledger_.told_unknown, ","));
    }
    result = {ledger_.broken_promises, story_, world_.trace()};
    return ended && clear_up();
  }

 private:
  int below(int limit) { return static_cast<int>(world_.below(limit)); }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[world_.below(choices.size())];
  }
  void tell(const std::string& text) {
    story_ +=
        fmt::format("{:9.3f} s: {}\n", std::chrono::duration<double>(world_.now()).count(), text);
  }

  std::vector<int> place_ranks() {
    std::vector<int> hosts(size_);
    const bool in_blocks = size_ > 20 || world_.one_in(2);
    for (int rank = 0; rank < size_; ++rank)
      hosts[rank] = in_blocks ? rank * host_count_ / size_ : below(host_count_);
    if (size_ <= 20) story_ = fmt::format("hosts: {}\n", fmt::join(hosts, ","));
    return hosts;
  }

  void start(Node& node) {
    const auto configuration = configurations_.emplace_back(std::make_shared<Configuration>());
    Settings& settings = configuration->settings;
    settings.metrics = false;
    settings.majority_only = majority_only_;
    settings.peer_timeout = timeout_;
    if (weather_ == Weather::kills) settings.peer_timeout = 1h;
    if (weather_ == Weather::storm || weather_ == Weather::passing)
      settings.peer_timeout *= pick({1, 1, 1, 2, 6});
    settings.timeout = weather_ == Weather::damage ? 5s : 1h;
    settings.heartbeat = std::min<Duration>(1s, settings.peer_timeout / 4);
    if (world_.one_in(8)) configuration->while_waiting = [&node] { node.threads.sleep_for(10ms); };

    const std::lock_guard lock(data_mutex);
    GroupSpec spec{node.connect_all(tile_), "world", configuration};
    node.threads.start_thread("main", [this, &node, spec = std::move(spec)]() mutable {
      node.runtime.start_threads();
      std::unique_lock lock(data_mutex);
      Communicator world(node.runtime.add_first(std::move(spec)));
      lock.unlock();
      ++joined_;
      Trainer(std::move(world), workload_, ledger_, counts_[node.rank]).run();
      exit(node, true);
    });
    counts_[node.rank] = true;
  }

  void exit(Node& node, bool finishes) {
    counts_[node.rank] = false;
    const std::lock_guard lock(data_mutex);
    if (node.runtime.stopped()) return;
    node.runtime.stop(finishes);
    node.end();
    gone_.insert(node.rank);
  }

  void kill(Node& node) {
    if (!node.lives) return;
    tell(fmt::format("rank {} is killed", node.rank));
    victims_.insert(node.rank);
    gone_.insert(node.rank);
    counts_[node.rank] = false;
    frozen_.push_back(&node);
    node.threads.pause();
    node.end();
  }

  void make_exit(Node& node) {
    tell(fmt::format("rank {} exits", node.rank));
    victims_.insert(node.rank);
    node.threads.start_thread("signal", [this, &node] { exit(node, false); });
  }

  void pause(Node& node, Time time) {
    tell(fmt::format("rank {} is stopped for {} ms", node.rank, time / 1ms));
    node.threads.pause();
    world_.after(time, [&node] { node.threads.resume(); });
  }

  /// Cuts the hosts below a random one off from the rest. Returns that host.
  int cut(Time time, bool both_ways) {
    const int border = 1 + below(std::max(host_count_ - 1, 1));
    const Path how = world_.one_in(4) ? Path::rejects : Path::drops;
    const int ways = both_ways ? 3 : 1 + below(3);
    tell(fmt::format("the link {} host {} {} for {} ms (ways: {})", "below", border,
                     how == Path::drops ? "drops" : "rejects", time / 1ms, ways));
    const auto each_way = [=, this](const auto& change) {
      for (int low = 0; low < border; ++low) {
        for (int high = border; high < host_count_; ++high) {
          if (ways % 2 == 1) change(low, high);
          if (ways >= 2) change(high, low);
        }
      }
    };
    each_way([&](int from, int to) { network_.cut(from, to, how); });
    world_.after(time, [=, this] { each_way([&](int from, int to) { network_.mend(from, to); }); });
    return border;
  }

  /// Takes all of a rank's pool, under a cap.
  void starve(Node& node, Time time) {
    tell(fmt::format("rank {} has no memory for {} ms", node.rank, time / 1ms));
    BufferPool& pool = node.runtime.transport().buffers();
    pool.follow({.cap = std::max<std::size_t>(pool.held(), 1 << 20)});
    for (std::size_t bytes = 1 << 20; bytes >= std::size_t{64} << below(6);) {
      try {
        hoard_.push_back(pool.take(bytes));
      } catch (const OutOfMemory&) {
        bytes /= 2;
      }
    }
    world_.after(time, [this, &pool] {
      hoard_.clear();
      pool.follow({});
    });
  }

  Node& anybody() { return network_[below(size_)]; }

  void strike_in_passing(int faults_left) {
    Time time = world_.one_in(2) ? timeout_ - 1ms : world_.up_to(timeout_);
    switch (below(5)) {
      case 0: pause(anybody(), time); break;
      case 1:
      case 2: cut(time, false); break;
      case 3:
        tell("data connections are swallowed");
        network_.swallow(2);
        time = 10s;
        break;
      default:
        tell("connections are reset");
        network_.reset(pick({1, 3}));
        time = -timeout_ / 2;
    }
    // All streams are back by then, so that two short cuts do not make a long one. Like Liveness's
    // grace time, this allows for six round trips.
    if (faults_left > 1) {
      world_.after(time + timeout_ / 2 + 150ms + 12 * network_.latency + world_.up_to(100ms),
                   [=, this] { strike_in_passing(faults_left - 1); });
    }
  }

  void strike_in_a_storm() {
    const Time time = world_.one_in(4) ? kForGood : world_.up_to(4 * timeout_);
    switch (below(10)) {
      case 0: return kill(anybody());
      case 1: return make_exit(anybody());
      case 2: return pause(anybody(), world_.up_to(4 * timeout_));
      case 3: return starve(anybody(), world_.up_to(100ms));
      case 4: tell("connections are reset"); return network_.reset(pick({1, 3}));
      case 5: {
        const int host = anybody().host;
        for (int rank = 0; rank < size_; ++rank) {
          if (network_[rank].host == host) kill(network_[rank]);
        }
        return;
      }
      case 6:
        if (!majority_only_) return;
        tell("a proxy closes streams");
        network_.forge_ends(1);
        [[fallthrough]];
      default: cut(time, false);
    }
  }

  void lose_some() {
    if (host_count_ == 1 || world_.one_in(2)) {
      Node& sleeper = anybody();
      pause(sleeper, 4 * timeout_ + 2s);
      victims_.insert(sleeper.rank);
      if (size_ == 2 && sleeper.rank == 0) victims_.insert(1);
      return;
    }
    const int border = cut(kForGood, true);
    int weight = network_[0].host < border ? 1 : 0;
    for (int rank = 0; rank < size_; ++rank) weight += network_[rank].host < border ? 2 : 0;
    for (int rank = 0; rank < size_; ++rank) {
      if ((network_[rank].host < border) != (weight > size_)) victims_.insert(rank);
    }
  }

  void plan_faults() {
    const Time span = workload_.step_time + 10 * network_.latency + 10ms;
    const auto sometime = [&](std::function<void()> fault, Time more = {}) {
      world_.after(world_.up_to(span + more), std::move(fault));
    };
    switch (weather_) {
      case Weather::passing: return sometime([this] { strike_in_passing(1 + below(3)); });
      case Weather::short_of_memory:
        return sometime([this] { starve(anybody(), world_.up_to(200ms)); });
      case Weather::one_loss: return sometime([this] { lose_some(); });
      case Weather::damage:
        network_.damages_one_in = pick({5, 50});
        return sometime([this] { network_.damages_one_in = 0; }, span);
      case Weather::kills:
        for (int count = 1 + below(std::min(size_, 6)); count > 0; --count)
          sometime([this] { world_.one_in(4) ? make_exit(anybody()) : kill(anybody()); }, span);
        return;
      case Weather::storm:
        sometime([this] { strike_in_a_storm(); });
        for (int count = below(6); count > 0; --count)
          sometime([this] { strike_in_a_storm(); }, world_.one_in(2) ? Time() : 3 * timeout_);
    }
  }

  void judge() {
    const auto promise = [&](bool kept, const std::string& text) {
      if (!kept) ledger_.broken_promises.push_back(text);
    };
    if (weather_ == Weather::storm || weather_ == Weather::damage) return;
    for (int rank = 0; rank < size_; ++rank) {
      if (victims_.contains(rank)) continue;
      // The others may have finished just before the loss, and then owe the last rank nothing.
      const bool is_alone = weather_ == Weather::one_loss && !ledger_.finished.empty() &&
                            std::ranges::includes(victims_, ledger_.finished);
      promise(ledger_.finished.contains(rank) || is_alone,
              fmt::format("rank {} did not go on", rank));
      promise(!ledger_.blamed.contains(rank) || weather_ == Weather::one_loss,
              fmt::format("rank {} was taken for lost", rank));
    }
    promise(weather_ != Weather::passing || ledger_.errors.empty(), "a call failed");
    for (const Error& error : ledger_.errors) {
      const bool names_cap =
          std::string_view(error.what()).find("RINGLET_MEMORY") != std::string::npos;
      promise(
          weather_ != Weather::short_of_memory || names_cap || error.code() == ErrorCode::aborted,
          "an error does not name the cap");
    }
  }

  // Wakes the killed processes, which nobody can hear, so that they exit and free their memory.
  bool clear_up() {
    for (Node* node : frozen_) {
      configurations_[node->rank]->settings.timeout = 1s;
      node->threads.resume();
      node->threads.start_thread("ghost", [this, node] { exit(*node, false); });
    }
    int ended = 0;
    return world_.run_until(
        [&] {
          while (ended < size_ && network_[ended].threads.have_ended()) ++ended;
          return ended == size_;
        },
        3min);
  }

  std::string story_;
  World world_;
  const Weather weather_;
  const int size_;
  const int host_count_;
  const Duration timeout_ = pick<Duration>({500ms, 1s, 2s});
  Workload workload_;
  Ledger ledger_;
  Network network_;
  std::vector<std::shared_ptr<Configuration>> configurations_;
  std::vector<Buffer> hoard_;
  std::size_t tile_ = 0;
  bool majority_only_ = false;

  int joined_ = 0;
  std::map<int, bool> counts_;  // Whether what a rank's program sees still matters.
  std::set<int> victims_;
  std::set<int> gone_;
  std::vector<Node*> frozen_;
};

}  // namespace

Result simulate(const Setup& setup) {
  set_log_level(LogLevel::off);
  Result result;
  auto schedule = std::make_unique<Schedule>(setup);
  if (schedule->run(result)) return result;
  if (result.broken_promises.empty()) result.broken_promises.emplace_back("a thread never ends");
  static auto* const hanging = new std::vector<std::unique_ptr<Schedule>>;
  hanging->push_back(std::move(schedule));
  return result;
}

}  // namespace ringlet::sim
