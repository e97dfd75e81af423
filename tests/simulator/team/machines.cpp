#include "tests/simulator/team/machines.hpp"

namespace ringlet::sim {

using LineState = team::Line::State;

/// What is sent during a cut arrives after it, as TCP would have it.
struct LineEnd : std::enable_shared_from_this<LineEnd> {
  explicit LineEnd(Machine& owner) : machine(&owner), node(owner.node) {}

  void note(LineState news) {
    if (state <= LineState::open) state = news;
    if (machine != nullptr) node.threads.ring(machine->bell);
  }
  void close() {
    machine = nullptr;
    state = LineState::closed;
    transmit();
  }
  void transmit(Time backoff = 200ms) {
    const std::shared_ptr<LineEnd> to = other.lock();
    if (!to || is_stuck) return;
    Network& network = node.network;
    const Network::Path path = network.path(node.host, to->node.host);
    if (path == Network::Path::rejects) return note(LineState::closed);
    if (path == Network::Path::drops) {
      is_stuck = true;
      return network.world.after(backoff, [self = shared_from_this(), backoff] {
        self->is_stuck = false;
        self->transmit(2 * backoff);
      });
    }
    last_arrival = std::max(last_arrival, network.world.now() + network.delay());
    network.world.after(last_arrival - network.world.now(),
                        [to, bytes = std::exchange(unsent, {}), ends = state == LineState::closed] {
                          to->received += bytes;
                          to->note(ends ? LineState::closed : LineState::open);
                        });
  }

  Machine* machine;
  Node& node;
  std::weak_ptr<LineEnd> other;
  LineState state = LineState::connecting;
  std::string unsent, received;
  Time last_arrival{};
  bool is_stuck = false;
};

namespace {

class SimulatedLine final : public team::Line {
 public:
  explicit SimulatedLine(Machine& machine) : end(std::make_shared<LineEnd>(machine)) {
    machine.ends.remove_if([](const auto& old) { return old.expired(); });
    machine.ends.push_back(end);
  }
  ~SimulatedLine() override { end->close(); }

  State move(std::string& outbox, std::string& inbox) override {
    if (end->state == State::open && !outbox.empty()) {
      end->unsent += std::exchange(outbox, {});
      end->transmit();
    }
    inbox += std::exchange(end->received, {});
    return end->state;
  }

  const std::shared_ptr<LineEnd> end;
};

struct Arrival {
  int node = 0;
  std::uint64_t nonce = 0;
  Identity identity;
  static void fields(auto& self, auto& visit) { visit(self.node, self.nonce, self.identity); }
};

}  // namespace

Machine::Machine(Node& node, Doors& doors, team::Door door, const Settings& settings)
    : node(node), doors_(doors), door_(std::move(door)) {
  configuration_->settings = settings;
  configuration_->settings.timeout = {};
  doors_[door_.address] = this;
}

std::string Machine::address_of(int host, int index) {
  return fmt::format("{:03}:{}", host, index);
}

std::unique_ptr<team::Line> Machine::dial(const std::string& address) {
  auto line = std::make_unique<SimulatedLine>(*this);
  Network& network = node.network;
  const int host = std::stoi(address);
  const Network::Path there = network.path(node.host, host), back = network.path(host, node.host);
  if (!node.lives || there == Network::Path::drops ||
      (there == Network::Path::open && back != there))
    return line;
  network.world.after(2 * network.delay(), [&doors = doors_, end = line->end, address, there] {
    const auto found = doors.find(address);
    if (there == Network::Path::rejects || found == doors.end() || end->machine == nullptr)
      return end->note(LineState::closed);
    auto accepted = std::make_unique<SimulatedLine>(*found->second);
    accepted->end->other = end;
    end->other = accepted->end;
    end->note(LineState::open);
    accepted->end->note(LineState::open);
    found->second->backlog.push_back(std::move(accepted));
  });
  return line;
}

void Machine::close_door() {
  if (const auto own = doors_.find(door_.address); own != doors_.end() && own->second == this)
    doors_.erase(own);
  backlog.clear();
  for (const auto& known : std::exchange(ends, {})) {
    if (const auto end = known.lock()) end->close();
  }
}

// Like the real handshake, it exchanges identities again if one has changed meanwhile.
Communicator Machine::connect(const Bootstrap& bootstrap) {
  static const auto fabric = std::make_shared<const Fabric>();
  Runtime& runtime = node.runtime;
  std::vector<Arrival> arrivals;
  for (bool is_outdated = true; is_outdated;) {
    const Arrival own{node.rank, random(), {node.id, runtime.expelled()}};
    arrivals.clear();
    for (const std::string& bytes : bootstrap.exchange(pack(own)))
      arrivals.push_back(unpack<Arrival>(bytes));
    is_outdated =
        std::ranges::count(
            bootstrap.exchange(runtime.expelled() == own.identity.expelled ? "" : "!"), "!") > 0;
  }
  Roster roster{arrivals[0].nonce, bootstrap.rank, {}};
  for (int rank = 0; rank < bootstrap.size; ++rank) {
    const std::lock_guard lock(data_mutex);
    const Identity& identity = arrivals[rank].identity;
    const int generation = generation_of(arrivals[bootstrap.rank].identity, identity);
    roster.members.push_back(
        {rank == bootstrap.rank
             ? nullptr
             : node.connect(node.network[arrivals[rank].node], generation, false),
         {.host = rank},
         fabric,
         1,
         64 << 10,
         0,
         identity});
  }
  bootstrap.exchange("");
  const std::lock_guard lock(data_mutex);
  return Communicator(runtime.add_first({std::move(roster), "team", configuration_}));
}

}  // namespace ringlet::sim
