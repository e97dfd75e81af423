// Simulated data links, and the nodes that own them.
#include "tests/simulator/network.hpp"

#include <cstring>

namespace ringlet::sim {
namespace {

/// Changes a header's field or a byte. The header's length stays right, as on a real link.
void maybe_damage(Network& network, Header& header, std::string& bytes) {
  World& world = network.world;
  if (network.damages_one_in == 0 || !world.one_in(network.damages_one_in)) return;
  const auto small = [&] { return world.one_in(4) ? world.below(1 << 16) : world.below(4); };
  switch (world.below(8)) {
    case 0: header.kind = static_cast<Kind>(world.below(8)); break;
    case 1: header.credits = small(); break;
    case 2: header.label += small(); break;
    case 3: bytes.resize(world.one_in(2) ? bytes.size() / 2 : bytes.size() * 2); break;
    case 4:
    case 5:
      if (!bytes.empty())  // The first frame lies here.
        bytes[world.below(std::min<std::size_t>(bytes.size(), 16))] = static_cast<char>(small());
      break;
    default: header.terms = small();
  }
  header.length = bytes.size();
}

std::string bytes_of(const Header& header, const Region& region) {
  return {reinterpret_cast<const char*>(region.data), header.length};
}

/// As ShmLink: few cells, few slots that readers may share, and loans.
class NeighbourLink final : public Link {
 public:
  NeighbourLink(Node& self, Node& other) : self_(self), other_(other) {}

  Region acquire(std::size_t /*bytes*/) override {
    const auto free = std::ranges::find_if(
        self_.slots, [](const auto& slot) { return slot.second.others() == 0; });
    self_.is_dry = free == self_.slots.end();
    if (self_.is_dry) return {};
    return {free->first.data(), static_cast<int>(free - self_.slots.begin()), free->second};
  }
  bool send(const Header& header, const Region& region, Stamp /*stamp*/) override {
    if (!self_.lives) return true;
    if (out_.cells.size() == Queue::kCells) return false;
    Message& cell = out_.cells.emplace_back();
    cell.header = header;
    if (header.kind == Kind::loan) {
      std::memcpy(cell.small.data(), &region.data, sizeof region.data);
    } else if (region.slot >= 0) {
      cell.region = {region.data, region.slot};
      out_.slots.emplace(region.slot, region.owner);
    } else {
      std::copy_n(region.data, header.length, cell.small.data());
    }
    other_.threads.ring(other_.bell());
    return true;
  }
  bool receive(Message& message) override {
    if (in_.cells.empty()) return false;
    message = in_.cells.front();
    in_.cells.pop_front();
    other_.threads.ring(other_.bell());
    return true;
  }
  bool release(const Message& message) override {
    if (message.header.kind == Kind::loan) return fetch(message, nullptr) != nullptr;
    if (message.region.slot < 0) return true;
    if (!in_.is_evicted) in_.slots.erase(in_.slots.find(message.region.slot));
    other_.threads.ring(other_.bell());
    return !in_.is_evicted;
  }
  void cancel() override {
    out_.is_evicted = true;
    out_.slots.clear();
  }
  LinkState poll() override { return {0, other_.is_dry, {}}; }
  bool can_lend(const std::byte* /*data*/, bool /*summed*/) const override { return self_.lends; }
  const std::byte* fetch(const Message& loan, std::byte* /*spare*/) const override {
    const std::byte* data = nullptr;
    std::memcpy(&data, loan.small.data(), sizeof data);
    return other_.revoked.contains(communicator_of(loan.header.channel)) ? nullptr : data;
  }

 private:
  Node& self_;
  Node& other_;
  SharedQueue& out_ = self_.queues[other_.rank];
  SharedQueue& in_ = other_.queues[self_.rank];
};

}  // namespace

/// As UcxLink: it tells of a reset, but not of a cut, and may reorder messages.
class RemoteLink final : public Link {
 public:
  RemoteLink(Node& self, Node& other, int generation, RemoteLink*& known)
      : self_(self), other_(other), generation_(generation), known_(known) {
    known_ = this;
  }
  ~RemoteLink() override {
    if (wire_) wire_->stuck.clear();  // Their memory is the pool's.
    known_ = nullptr;
    network_.remote_links.erase(ranks_);
  }

  Region acquire(std::size_t bytes) override {
    return Region::from(self_.runtime.transport().buffers(), bytes);
  }
  bool send(const Header& header, const Region& region, Stamp stamp) override {
    if (!wire_) {
      wire_ = std::make_shared<Wire>();
      wire_->generation = generation_;
      network_.remote_links[ranks_] = this;
    }
    if (wire_->is_down) return false;
    if (!self_.lives) return true;
    wire_->stuck.push_back({header, stamp, region.owner ? "" : bytes_of(header, region), region});
    if (wire_->stuck.size() == 1) transmit(self_, other_, wire_, 200ms);
    return true;
  }
  bool receive(Message& message) override {
    if (arrived.empty()) return false;
    message = std::move(arrived.front());
    arrived.pop_front();
    return true;
  }
  void cancel() override {
    if (!wire_) return;
    wire_->stuck.clear();
    std::exchange(wire_, nullptr)->is_down = true;
  }
  LinkState poll() override {
    if (!wire_) return {};
    return {wire_->stuck.size(), false, wire_->is_down ? "reset" : ""};
  }

  void reset() {
    if (wire_) wire_->is_down = true;
  }
  void swallow() {
    if (wire_) wire_->is_swallowed = true;
  }

  std::list<Message> arrived;

 private:
  struct Packet {
    Header header;
    Stamp stamp;
    std::string bytes;
    Region region;  ///< If it has an owner, it is read only as the packet leaves.
  };
  /// One connection. What is on its way when it goes down may be lost.
  struct Wire {
    std::vector<Packet> stuck;
    int generation = 0;
    Time last_arrival{};
    bool is_down = false;
    bool is_swallowed = false;
  };

  static void transmit(Node& from, Node& to, const std::shared_ptr<Wire>& wire, Time backoff) {
    Network& network = from.network;
    World& world = network.world;
    const Network::Path path = network.path(from, to);
    wire->is_down |= path == Network::Path::rejects || (path == Network::Path::open && !to.lives);
    if (wire->is_down || !from.lives) return;
    if (path == Network::Path::drops)
      return world.after(backoff,
                         [&from, &to, wire, backoff] { transmit(from, to, wire, 2 * backoff); });
    for (Packet& packet : std::exchange(wire->stuck, {})) {
      if (packet.region.owner)
        packet.bytes = bytes_of(packet.header, std::exchange(packet.region, {}));
      maybe_damage(network, packet.header, packet.bytes);
      wire->last_arrival =
          std::max(network.reorders ? Time() : wire->last_arrival, world.now() + network.delay());
      world.after(wire->last_arrival - world.now(), [&from, &to, wire, packet = std::move(packet)] {
        if (!wire->is_swallowed && (!wire->is_down || to.network.world.one_in(2)))
          to.receive({from.rank, wire->generation}, packet.header, packet.stamp, packet.bytes);
      });
    }
    from.wake_data();
  }

  Node& self_;
  Node& other_;
  Network& network_ = self_.network;
  const int generation_;
  const std::array<int, 3> ranks_{self_.rank, other_.rank, generation_};
  RemoteLink*& known_;
  std::shared_ptr<Wire> wire_;
};

Network::Network(World& world, const std::vector<int>& hosts) : world(world) {
  for (const int host : hosts) add(host);
}

Node& Network::add(int host) {
  return *nodes_.emplace_back(std::make_unique<Node>(*this, size(), host));
}

Network::~Network() = default;

Network::Path Network::path(const Node& from, const Node& to) const {
  return path(from.host, to.host);
}

Network::Path Network::path(int from, int to) const {
  const auto cut = cuts_.find({from, to});
  return cut == cuts_.end() || cut->second.empty() ? Path::open : cut->second.back();
}

void Network::reset(int one_in) {
  for (const auto& [ranks, link] : remote_links) {
    if (world.one_in(one_in)) link->reset();
  }
  reset_streams(*this, one_in);
}

void Network::swallow(int one_in) {
  for (const auto& [ranks, link] : remote_links) {
    if (world.one_in(one_in)) link->swallow();
  }
}

Node::Node(Network& network, int rank, int host)
    : network(network),
      rank(rank),
      host(host),
      id(process_in(network.world.below(UINT64_MAX))),
      threads(network.world) {}

Roster Node::connect_all(std::size_t tile) {
  static const auto fabric = std::make_shared<const Fabric>();
  for (auto count = 2 + network.world.below(8); count > 0; --count)
    slots.emplace_back(tile, Share::of());
  lends = network.world.one_in(2);
  const std::size_t workers = network.world.one_in(4) ? 1 + network.world.below(5) : 0;
  Roster roster{network[0].id, rank, {}};
  for (int number = 0; number < network.size(); ++number) {
    Node& other = network[number];
    roster.members.push_back({nullptr, {.host = other.host}, fabric, 1, tile, workers});
    if (number != rank) roster.members.back().flow = connect(other, 0, other.host == host);
  }
  return roster;
}

std::shared_ptr<Flow> Node::connect(Node& other, int generation, bool near) {
  const ProcessId peer = with_generation(other.id, generation);
  if (auto known = runtime.transport().find(peer)) return known;
  runtime.introduce(peer, near, [this, &other, near](Duration patience) {
    return near ? shared_stream(*this, other) : dial(*this, other, patience);
  });
  return runtime.transport().add(
      peer, "host" + std::to_string(other.host), near,
      near ? std::unique_ptr<Link>(std::make_unique<NeighbourLink>(*this, other))
           : std::make_unique<RemoteLink>(*this, other, generation,
                                          remote_links_[{other.rank, generation}]));
}

void Node::end() {
  if (std::exchange(lives, false)) close_streams(*this);
}

void Node::receive(Sender from, const Header& header, Stamp stamp, std::string bytes) {
  if (!lives) return;
  socket_.push_back({from, header, stamp, std::move(bytes)});
  wake_data();
}

bool Node::progress(bool /*thorough*/) {
  const bool any = !socket_.empty();
  for (; !socket_.empty(); socket_.pop_front()) {
    const auto& [from, header, stamp, bytes] = socket_.front();
    RemoteLink* link = remote_links_[from];
    if (link == nullptr) continue;
    std::byte* const place = link->on_arrival(header, stamp).data;
    Message& message = link->arrived.emplace_back();
    message.header = header;
    message.stamp = stamp;
    try {
      if (bytes.size() > kInlineBytes)
        message.region = place != nullptr
                             ? Region{place}
                             : Region::from(runtime.transport().buffers(), bytes.size());
      std::memcpy(const_cast<std::byte*>(message.data()), bytes.data(), bytes.size());
    } catch (const OutOfMemory&) {
      message.flaw = Flaw::no_memory;
    }
  }
  return any;
}

void Node::wait(Duration time) {
  if (!has_control_event_) threads.sleep(control_bell_, control_bell_.arm(), time);
  has_control_event_ = false;
}

}  // namespace ringlet::sim
