// Members that a test starts, stops and kills one by one, each in a process of its own.
#pragma once

#include <ringlet/team.hpp>

#include <csignal>
#include <set>

#include "tests/support/job.hpp"

namespace ringlet::test {

inline const Environment kImpatient = {{"RINGLET_PEER_TIMEOUT", "500ms"}};

/// What the members show the test, in shared memory. A member is known by its number.
struct Board {
  static constexpr int kMembers = 6;
  static constexpr std::uint64_t kRounds = 1 << 14;

  /// Fails the test if another member has had another result.
  void record(int member, std::uint64_t round, int size, std::span<const float> model) {
    const std::uint64_t digest = std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(model.data()), model.size_bytes()});
    std::uint64_t first = 0;
    if (!results.at(round).compare_exchange_strong(first, digest) && first != digest) ++conflicts;
    rounds[member] = round;
    sizes[member] = size;
  }

  std::array<std::atomic<std::uint64_t>, kRounds> results{};
  std::array<std::atomic<std::uint64_t>, kMembers> rounds{};
  std::array<std::atomic<int>, kMembers> sizes{};
  std::array<std::atomic<bool>, kMembers>
      hangs{};  ///< A member hangs in its own code for as long as this is set.
  std::atomic<int> conflicts = 0;
  std::atomic<bool> stops = false;
};

/// Pulls its model towards a point that differs between members.
struct Model {
  explicit Model(int member, std::size_t count = 3000)
      : member(member), w(count, static_cast<float>(member)), g(count) {}
  std::array<Tensor, 1> parameters() { return {{{"w", w.data(), DataType::f32, {w.size()}}}}; }
  std::array<Tensor, 1> gradients() { return {{{"w", g.data(), DataType::f32, {g.size()}}}}; }
  void compute() {
    for (std::size_t i = 0; i < w.size(); ++i)
      g[i] = w[i] - static_cast<float>((i * 7 + member * 13 + steps) % 17);
  }
  void descend() {
    for (std::size_t i = 0; i < w.size(); ++i) w[i] -= kRate * g[i];
    ++steps;
  }
  bool step(LocalSteps& sync) {
    compute();
    sync.correct(gradients());
    descend();
    return sync.step(kRate);
  }

  static constexpr float kRate = 0.0625;
  int member;
  std::vector<float> w, g;
  std::uint64_t steps = 0;
};

class TeamTest : public testing::Test {
 protected:
  using Program = std::function<void(int member)>;

  void TearDown() override { EXPECT_EQ(board->conflicts, 0) << "a round has two results"; }

  void list(int count) {
    options.addresses.clear();
    for (std::set<int> ports; std::ssize(ports) < count;) {
      if (const int port = free_port(); ports.insert(port).second)
        options.addresses += "127.0.0.1:" + std::to_string(port) + ",";
    }
  }
  Team join_as(int member) const {
    TeamOptions own = options;
    own.name = std::to_string(member);
    return join(own);
  }
  void start(int member, const Program& program) {
    board->sizes[member] = 0;
    jobs[member].reset();
    jobs[member].emplace(JobShape{1, environment}, [&](int) { program(member); });
  }
  void start_all(int count, const Program& program) {
    for (int member = 0; member < count; ++member) start(member, program);
  }
  void signal(int member, int number) { jobs[member].value().signal(0, number); }
  void finish(int member) { jobs[member].value().finish(); }
  void stop(std::initializer_list<int> members) {
    board->stops = true;
    for (const int member : members) finish(member);
  }

  /// Trains until the board says to stop.
  void train(int member, Team& team, const LocalOptions& method) const {
    Model model(member);
    team.register_state("steps", std::as_writable_bytes(std::span(&model.steps, 1)));
    LocalSteps sync(team, model.parameters(), method);
    while (!board->stops) {
      do sleep_for(2ms);
      while (board->hangs[member]);
      if (model.step(sync)) board->record(member, sync.rounds(), team.size(), model.w);
    }
  }
  Program trains(const LocalOptions& method = diloco(2)) const {
    return [this, method](int member) {
      Team team = join_as(member);
      train(member, team, method);
    };
  }

  /// Waits until exactly these members have had three more rounds together.
  AssertionResult train_together(const std::vector<int>& members) const {
    const auto all = [&](const auto& test) {
      return eventually([&] { return std::ranges::all_of(members, test); });
    };
    if (!all([&](int member) { return board->sizes[member] == std::ssize(members); }))
      return AssertionFailure() << "they never met";
    const std::uint64_t goal = board->rounds[members[0]] + 3;
    return all([&](int member) {
      return board->rounds[member] >= goal && board->sizes[member] == std::ssize(members);
    })
               ? AssertionSuccess()
               : AssertionFailure() << "they stand still";
  }

  const std::shared_ptr<Board> board = make_shared_by_processes<Board>();
  Environment environment = kImpatient;
  TeamOptions options;
  std::array<std::optional<Job>, Board::kMembers> jobs;
};

inline std::vector<float> array_named(Synchroniser& sync, const std::string& name) {
  const std::vector<Tensor> arrays = sync.arrays();
  const Tensor& array = *std::ranges::find(arrays, name, &Tensor::name);
  const auto* const values = static_cast<const float*>(array.data);
  return {values, values + array.count()};
}

}  // namespace ringlet::test
