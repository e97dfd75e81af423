// A team's door and lines, on the process's switchboard.
#include <future>

#include "base/wire.hpp"
#include "collectives/api/init.hpp"
#include "collectives/api/process.hpp"
#include "team/membership/platform.hpp"
#include "topology/machine.hpp"
#include "transport/connect/bootstrap/venue.hpp"

namespace ringlet::team {
namespace {

using namespace std::chrono_literals;
using Lookup = std::shared_future<HostAndPort::Found>;

class SystemLine final : public Line {
 public:
  SystemLine(Switchboard& switchboard, Lookup lookup)
      : switchboard_(switchboard), lookup_(std::move(lookup)) {}
  SystemLine(Switchboard& switchboard, std::unique_ptr<Connection> accepted)
      : switchboard_(switchboard), connection_(std::move(accepted)) {
    connection_->resets_when_destroyed = false;
  }

  State move(std::string& outbox, std::string& inbox) override {
    if (!connection_) {
      if (const State state = connect(); state != State::open) return state;
    }
    auto lock = switchboard_.lock();
    const bool has_event = switchboard_.take_event(*connection_);
    lock.unlock();
    if (!outbox.empty()) connection_->write(std::exchange(outbox, {}));
    connection_->advance();
    if (has_event) connection_->fill(inbox, inbox.size() + kMostAtOnce);
    if (has_event && inbox.size() >= kMostAtOnce) watch_again();
    if (!connection_->is_over()) return State::open;
    return connection_->state() == Connection::State::rejected ? State::rejected : State::closed;
  }

 private:
  static constexpr std::size_t kMostAtOnce = 1 << 20;

  void watch_again() {
    const auto lock = switchboard_.lock();
    switchboard_.watch(*connection_);
    connection_->resets_when_destroyed = false;
  }

  /// A name's addresses are tried side by side.
  State connect() {
    if (lookup_.valid()) {
      if (lookup_.wait_for(0s) != std::future_status::ready) return State::connecting;
      const auto lock = switchboard_.lock();
      for (const SocketAddress& address : lookup_.get().addresses)
        attempts_.push_back(switchboard_.connect(address));
      lookup_ = {};
    }
    State best = State::lost;
    for (auto& attempt : attempts_) {
      const Connection::State state = attempt->advance();
      if (state == Connection::State::open) {
        connection_ = std::move(attempt);
        attempts_.clear();
        connection_->write(pack(Greeting{Purpose::door, 0, 0}));
        watch_again();
        return State::open;
      }
      if (state == Connection::State::rejected) return State::rejected;
      if (!attempt->is_over()) best = State::connecting;
      const bool has_answered =
          state != Connection::State::broken || attempt->error() == ECONNRESET;
      if (attempt->is_over() && has_answered && best == State::lost) best = State::closed;
    }
    return best;
  }

  Switchboard& switchboard_;
  Lookup lookup_;
  std::vector<std::unique_ptr<Connection>> attempts_;
  std::unique_ptr<Connection> connection_;
};

/// This host's address on the way to another. Nothing is sent.
std::optional<SocketAddress> address_towards(const SocketAddress& other) {
  sockaddr_storage raw = other.raw();
  socklen_t length = sizeof raw;
  auto* const address = reinterpret_cast<sockaddr*>(&raw);
  const Descriptor probe(socket(raw.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (::connect(probe.get(), address, length) != 0 ||
      getsockname(probe.get(), address, &length) != 0)
    return std::nullopt;
  return SocketAddress::of(address);
}

class SystemPlatform final : public Platform {
 public:
  SystemPlatform(Settings settings, std::vector<std::string> addresses)
      : settings_(std::move(settings)), addresses_(std::move(addresses)) {
    settings_.timeout = {};
    const auto lock = switchboard_.lock();
    if (switchboard_.door != nullptr)
      fail(ErrorCode::invalid_argument, "this process is in a team already; leave that one first");
    switchboard_.use_key(settings_.key);
    switchboard_.door = &bell;
  }
  ~SystemPlatform() override { SystemPlatform::close_door(); }

  Scheduler& scheduler() override { return system_scheduler(); }
  ProcessId process() const override { return links_.id; }
  std::uint64_t random() override { return random_id(); }
  Communicator connect(const Bootstrap& bootstrap) override {
    return init_with({.name = "team"}, [&](Settings& settings) {
      settings = settings_;
      return bootstrap;
    });
  }

  Door open_door(bool may_be_listed) override {
    std::optional<SocketAddress> own;
    std::set<SocketAddress> listed;
    for (const std::string& address : addresses_) {
      const HostAndPort name = parse(address);
      const std::vector<SocketAddress> found = name.resolve().addresses;
      if (may_be_listed && claim(name, found)) return {address, true, address};
      listed.insert(found.begin(), found.end());
      if (!own && !found.empty()) own = address_towards(found[0]);
    }
    if (!own) return {.name = this_machine().name};
    const int first = settings_.port.value_or(parse(addresses_[0]).port);
    for (int port = first; port < std::min(first + 256, 65536); ++port) {
      const auto lock = switchboard_.lock();
      if (!listed.contains(own->at(port)) && switchboard_.listen_also(own->at(port)))
        return {own->at(port).text(), false, fmt::format("{}:{}", this_machine().name, port)};
    }
    return {.name = this_machine().name};
  }

  std::unique_ptr<Line> dial(const std::string& address) override {
    auto& [lookup, since] = lookups_[address];
    const bool is_old = lookup.valid() && lookup.wait_for(0s) == std::future_status::ready &&
                        Instant::clock::now() - since > 2s;
    if (!lookup.valid() || is_old) {
      const HostAndPort name = parse(address);
      auto task = std::make_shared<std::packaged_task<HostAndPort::Found()>>(
          [name] { return name.resolve(); });
      lookup = task->get_future();
      since = Instant::clock::now();
      name.is_numeric() ? (*task)()
                        : scheduler().start_thread("ringlet-lookup", [task] { (*task)(); });
      lookup.wait_for(2ms);
    }
    return std::make_unique<SystemLine>(switchboard_, lookup);
  }

  std::vector<std::unique_ptr<Line>> accept() override {
    std::vector<std::unique_ptr<Line>> lines;
    const auto lock = switchboard_.lock();
    for (auto& connection : std::exchange(switchboard_.at_door, {}))
      lines.push_back(std::make_unique<SystemLine>(switchboard_, std::move(connection)));
    return lines;
  }

  void close_door() override {
    const auto lock = switchboard_.lock();
    if (switchboard_.door != &bell) return;
    switchboard_.door = nullptr;
    switchboard_.at_door.clear();
  }

 private:
  static HostAndPort parse(const std::string& address) {
    return HostAndPort::parse(address).value_or(HostAndPort());
  }

  /// Only the first of a name's addresses that is this host's counts, so that two processes cannot
  /// both have the name.
  bool claim(const HostAndPort& name, std::vector<SocketAddress> found) {
    if (!found.empty() && hides_real_address(name, found[0]))
      found = {Socket::any_address(name.port)};
    if (const auto advertised = HostAndPort::parse(settings_.advertise);
        advertised && advertised->host == name.host &&
        (advertised->port == 0 || advertised->port == name.port)) {
      found = {Socket::any_address(advertised->port == 0 ? name.port
                                                         : settings_.port.value_or(name.port))};
    }
    const auto lock = switchboard_.lock();
    for (const SocketAddress& address : found) {
      if (switchboard_.listen_also(address)) return true;
      if (errno == EADDRINUSE) break;
    }
    return false;
  }

  Settings settings_;
  const std::vector<std::string> addresses_;
  SystemLinks& links_ = Process::instance().links;
  Switchboard& switchboard_ = links_.switchboard;
  std::map<std::string, std::pair<Lookup, Instant>> lookups_;  // For the door thread.
};

}  // namespace

std::unique_ptr<Platform> system_platform(Settings settings, std::vector<std::string> addresses) {
  return std::make_unique<SystemPlatform>(std::move(settings), std::move(addresses));
}

}  // namespace ringlet::team
