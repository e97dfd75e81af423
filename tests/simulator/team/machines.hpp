// A team's platform on the simulated network: doors, lines between them, and init.
#pragma once

#include "team/membership/platform.hpp"
#include "tests/simulator/network.hpp"

namespace ringlet::sim {

class Machine;

/// Who listens at each address.
using Doors = std::map<std::string, Machine*>;

class Machine final : public team::Platform {
 public:
  Machine(Node& node, Doors& doors, team::Door door, const Settings& settings);
  ~Machine() override { Machine::close_door(); }
  /// The address of a host's process of that index.
  static std::string address_of(int host, int index);

  Scheduler& scheduler() override { return node.threads; }
  ProcessId process() const override { return node.id; }
  std::uint64_t random() override { return 1 + node.network.world.below(UINT64_MAX - 1); }
  Communicator connect(const Bootstrap& bootstrap) override;
  team::Door open_door(bool /*may_be_listed*/) override { return door_; }
  std::unique_ptr<team::Line> dial(const std::string& address) override;
  std::vector<std::unique_ptr<team::Line>> accept() override { return std::exchange(backlog, {}); }
  /// Also when the process is killed. Its lines end.
  void close_door() override;

  Node& node;
  std::vector<std::unique_ptr<team::Line>> backlog;
  std::list<std::weak_ptr<struct LineEnd>> ends;

 private:
  Doors& doors_;
  const team::Door door_;
  std::shared_ptr<Configuration> configuration_ = std::make_shared<Configuration>();
};

}  // namespace ringlet::sim
