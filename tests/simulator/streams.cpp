// Simulated control streams.
#include "tests/simulator/network.hpp"

namespace ringlet::sim {

using Path = Network::Path;
using State = Stream::State;

/// A TCP connection on which only the side that dialled writes.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Node& from, Node& to, Duration patience) : from(from), to(to), patience_(patience) {}

  void send_syn(Time backoff) {
    if (!from.lives || dialler != State::connecting) return;
    const Path there = network_.path(from, to), back = network_.path(to, from);
    if (there == Path::drops || (there == Path::open && back != Path::open))
      return later(backoff, [this, backoff] { send_syn(2 * backoff); });
    later(2 * network_.delay(), [this, there] {
      if (dialler != State::connecting) return;
      if (there == Path::rejects || !to.lives || from.believed_dead.contains(to.rank))
        return see_reset(true, State::refused);
      dialler = acceptor = State::open;
      to.backlog.push_back(shared_from_this());
      from.wake_control();
      to.wake_control();
    });
  }

  std::size_t write(std::string_view bytes) {
    constexpr std::size_t kSendBuffer = 200;  // Tiny, so that it fills during a cut.
    if (dialler != State::open) return 0;
    if (stuck_since_) bytes = bytes.substr(0, kSendBuffer - std::min(kSendBuffer, unsent_.size()));
    unsent_ += bytes;
    if (!stuck_since_) transmit(200ms);
    return bytes.size();
  }

  /// The dialler closes it, or its process ends.
  void close(bool in_good_order) {
    closes_ = in_good_order && dialler == State::open;
    if (closes_) return stuck_since_ ? void() : transmit(200ms);
    dialler = State::broken;
    if (network_.path(from, to) == Path::open) in_order([this] { see_reset(false); });
  }
  void close_accepted() {
    acceptor = State::broken;
    if (network_.path(to, from) == Path::open) later(network_.delay(), [this] { see_reset(true); });
  }

  void see_reset(bool at_dialler, State state = State::broken) {
    State& seen = at_dialler ? dialler : acceptor;
    if (seen > State::open) return;
    seen = state;
    Node& node = at_dialler ? from : to;
    node.wake_control();
    if (!network_.takes_resets_for_deaths || !at_dialler) return;
    from.believed_dead.insert(to.rank);
    for (const auto& other : network_.connections) {
      const auto back = other.lock();
      if (back && &back->from == &to && &back->to == &from) back->acceptor = State::ended;
    }
  }

  Node& from;
  Node& to;
  State dialler = State::connecting;
  State acceptor = State::connecting;
  std::string received;
  bool is_vouched_for = false;

 private:
  void later(Time delay, std::function<void()> action) {
    network_.world.after(delay,
                         [self = shared_from_this(), action = std::move(action)] { action(); });
  }
  void in_order(std::function<void()> action) {
    last_arrival_ =
        std::max(last_arrival_, network_.world.now() + network_.delay() + network_.control_lag);
    later(last_arrival_ - network_.world.now(), std::move(action));
  }

  // Packets get through a cut that only stops their acknowledgements.
  void transmit(Time backoff) {
    if (dialler != State::open) return;
    const Path there = network_.path(from, to), back = network_.path(to, from);
    if (there == Path::rejects) return later(network_.delay(), [this] { see_reset(true); });
    if (there == Path::open) {
      in_order([this, bytes = std::exchange(unsent_, {}), closes = closes_] {
        if (acceptor != State::open) return close_accepted();
        received += bytes;
        if (closes) acceptor = State::ended;
        to.wake_control();
      });
    }
    if (there == Path::open && back == Path::open) return stuck_since_.reset();
    if (!stuck_since_) stuck_since_ = network_.world.now();
    const Time left = *stuck_since_ + patience_ - network_.world.now();
    if (left > 0s)
      return later(std::min(backoff, left), [this, backoff] { transmit(2 * backoff); });
    dialler = State::broken;
    from.wake_control();
  }

  Network& network_ = from.network;
  Duration patience_;
  std::string unsent_;
  bool closes_ = false;
  std::optional<Time> stuck_since_;
  Time last_arrival_{};
};

namespace {

class TcpEnd final : public Stream {
 public:
  TcpEnd(std::shared_ptr<Connection> connection, bool dialled)
      : connection_(std::move(connection)), dialled_(dialled) {}
  ~TcpEnd() override {
    if (owner().lives) dialled_ ? connection_->close(false) : connection_->close_accepted();
  }

  std::size_t write(std::string_view bytes) override {
    return owner().lives ? connection_->write(bytes) : bytes.size();
  }
  State read(std::string& bytes, bool /*thorough*/) override {
    if (dialled_) return connection_->dialler;
    bytes += std::exchange(connection_->received, {});
    return connection_->acceptor;
  }
  Microseconds round_trip() const override {
    return std::chrono::floor<Microseconds>(2 * owner().network.latency);
  }
  void vouch(bool is_complete) override { connection_->is_vouched_for = is_complete; }

 private:
  const Node& owner() const { return dialled_ ? connection_->from : connection_->to; }

  std::shared_ptr<Connection> connection_;
  bool dialled_;
};

class SharedStream final : public Stream {
 public:
  SharedStream(Node& self, Node& other) : self_(self), other_(other) {}

  std::size_t write(std::string_view bytes) override {
    if (!self_.lives) return bytes.size();
    bytes = bytes.substr(0, ByteRing::kBytes - out_.control.size());
    out_.control += bytes;
    other_.threads.ring(other_.bell());
    return bytes.size();
  }
  State read(std::string& bytes, bool thorough) override {
    bytes += std::exchange(in_.control, {});
    return !thorough || other_.lives ? State::open
           : in_.is_complete         ? State::ended
                                     : State::refused;
  }
  void vouch(bool is_complete) override {
    if (self_.lives) out_.is_complete = is_complete;
  }

 private:
  Node& self_;
  Node& other_;
  SharedQueue& out_ = self_.queues[other_.rank];
  SharedQueue& in_ = other_.queues[self_.rank];
};

template <class Action>
void for_connections(Network& network, int one_in, Action action) {
  network.connections.remove_if([](const auto& connection) { return connection.expired(); });
  for (const auto& connection : network.connections) {
    if (network.world.one_in(one_in)) action(*connection.lock());
  }
}

}  // namespace

std::unique_ptr<Stream> dial(Node& from, Node& to, Duration patience) {
  const auto connection = std::make_shared<Connection>(from, to, patience);
  from.network.connections.push_back(connection);
  connection->send_syn(1s);
  return std::make_unique<TcpEnd>(connection, true);
}

std::unique_ptr<Stream> shared_stream(Node& from, Node& to) {
  return std::make_unique<SharedStream>(from, to);
}

std::unique_ptr<Stream> Node::accept() {
  if (backlog.empty()) return nullptr;
  auto stream = std::make_unique<TcpEnd>(std::move(backlog.front()), false);
  backlog.pop_front();
  return stream;
}

// A reset may reach either side, or both.
void reset_streams(Network& network, int one_in) {
  for_connections(network, one_in, [&](Connection& connection) {
    if (connection.dialler != State::open) return;
    const std::uint64_t sides = 1 + network.world.below(3);
    if (sides % 2 == 1) connection.see_reset(true);
    if (sides >= 2) connection.see_reset(false);
  });
}

void Network::forge_ends(int one_in) {
  for_connections(*this, one_in, [](Connection& connection) {
    if (connection.acceptor == State::open) connection.see_reset(false, State::ended);
  });
}

void close_streams(Node& node) {
  for_connections(node.network, 1, [&](Connection& connection) {
    if (&connection.from == &node) connection.close(connection.is_vouched_for);
    if (&connection.to == &node && connection.acceptor == State::open) connection.close_accepted();
  });
}

}  // namespace ringlet::sim
