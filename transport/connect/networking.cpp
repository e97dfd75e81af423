#include "transport/connect/networking.hpp"

#include <numeric>

#include "base/log.hpp"
#include "base/text.hpp"
#include "transport/connect/bootstrap/deadline.hpp"
#include "transport/links/ucx/ucx_link.hpp"

namespace ringlet {

using namespace std::chrono_literals;

struct Networking::Findings {
  std::vector<Miss> misses;
  RoundTrips round_trips{};
  static void fields(auto& self, auto& visit) { visit(self.misses, self.round_trips); }
};

Networking::Networking(SystemLinks& links, Transport& transport, Rounds& rounds,
                       const Settings& settings, std::vector<ProcessId> ids,
                       std::vector<NetworkStack> stacks)
    : links_(links),
      transport_(transport),
      rounds_(rounds),
      settings_(settings),
      ids_(std::move(ids)),
      stacks_(std::move(stacks)) {
  std::map<std::string_view, std::size_t> numbers;
  for (int rank = 0; rank < std::ssize(stacks_); ++rank) {
    const auto [entry, is_new] = numbers.try_emplace(stacks_[rank].id, hosts_.size());
    (is_new ? hosts_.emplace_back() : hosts_[entry->second]).push_back(rank);
  }
  my_host_ = numbers[stacks_[me_].id];
  local_rank_ =
      static_cast<int>(std::ranges::find(hosts_[my_host_], me_) - hosts_[my_host_].begin());
}

std::vector<Offer> Networking::listen(std::size_t local_processes) {
  constexpr std::size_t kMostAddresses = 16;
  local_size_ = static_cast<int>(std::max(hosts_[my_host_].size(), local_processes));
  check_devices(settings_.interface, stacks_[me_]);
  // UCX takes 16 of its own, and the nearest ranks connect at once, for data and for control.
  const auto strangers =
      std::ranges::count_if(ids_, [&](ProcessId id) { return !transport_.find(id); }) - 1;
  if (!has_spare_descriptors((links_.streams ? 8 : 26) + 4 * std::min<std::size_t>(strangers, 16)))
    fail(ErrorCode::startup, "{}", kFewDescriptors);
  if (!links_.streams)
    links_.streams =
        std::make_unique<StreamLinks>(switchboard_, transport_.buffers(), links_.workers);

  std::vector addresses = {SocketAddress::loopback()};
  const std::string wanted = settings_.interface.empty()
                                 ? environment("UCX_NET_DEVICES").value_or("")
                                 : settings_.interface;
  for (const Interface& interface : likeliest_first(wanted, stacks_[me_], stacks_)) {
    if (hosts_.size() > 1 && addresses.size() <= kMostAddresses)
      addresses.push_back(interface.address);
  }
  const std::vector<int> ports = ports_to_try();
  {
    const auto lock = switchboard_.lock();
    switchboard_.use_key(settings_.key);
    addresses = switchboard_.listen(addresses, ports);
    switchboard_.may_be_proxied |= !settings_.advertise.empty();
    for (const ProcessId id : ids_) paths_.push_back(switchboard_.path(id));
  }
  if (addresses.empty()) {
    fail(ErrorCode::startup,
         "it finds no address with a free port from {} on; see RINGLET_PORT and RINGLET_INTERFACE",
         settings_.port.value_or(0));
  }
  std::vector<Offer> offers = advertised(static_cast<int>(addresses[0].port));
  std::ranges::transform(addresses, std::inserter(offers, offers.begin()),
                         [](const SocketAddress& address) { return Offer{address}; });
  return offers;
}

// A host's ranks take the first ports in their order, so rank 0 keeps the rendezvous port.
std::vector<int> Networking::ports_to_try() const {
  std::vector<int> ports;
  if (settings_.port) {
    const int first = *settings_.port + local_rank_;
    for (int port = first; port < std::min(first + 256, 65536); ++port) ports.push_back(port);
    return ports;
  }
  // A firewall that lets UCX through lets us through.
  if (const auto range = environment("UCX_TCP_PORT_RANGE")) {
    const auto ends = split(*range, '-');
    for (int port = parse_int(ends.back(), 0, 65535); port >= parse_int(ends[0], 0, 65535); --port)
      ports.push_back(port);
  }
  // The port that the kernel picks for one address may be taken on another.
  ports.insert(ports.end(), 16, 0);
  return ports;
}

// The ranks take the following ports in turn, so no two find the same one free.
int Networking::port_for_ucx() const {
  if (!settings_.port) return 0;
  for (int port = *settings_.port + local_size_ + local_rank_; port < 65536; port += local_size_) {
    if (Socket::is_unused(port)) return port;
  }
  fail(ErrorCode::startup, "no port after RINGLET_PORT={} is free for UCX", *settings_.port);
}

std::vector<Offer> Networking::advertised(int port) const {
  if (settings_.advertise.empty()) return {};
  std::optional<HostAndPort> name = HostAndPort::parse(settings_.advertise);
  if (!name || (name->port != 0 && !settings_.port)) {
    fail(ErrorCode::startup,
         "RINGLET_ADVERTISE: '{}' is not a host such as 203.0.113.7 or [fd00::1], or a host and "
         "the port that is forwarded to RINGLET_PORT",
         settings_.advertise);
  }
  name->port = name->port == 0 ? port : name->port + port - settings_.port.value_or(0);
  const Unlocked waiting(rounds_.mutex);
  for (Patience patience(settings_.timeout);;) {
    const auto [addresses, problem] = name->resolve();
    std::vector<Offer> offers(addresses.size());
    std::ranges::transform(addresses, offers.begin(), [](const SocketAddress& address) {
      return Offer{address, true};
    });
    if (!offers.empty()) return offers;
    if (!patience.wait_for("the name in RINGLET_ADVERTISE", problem))
      fail(ErrorCode::startup, "RINGLET_ADVERTISE: {}: {}", name->host, problem);
  }
}

std::vector<Offer> Networking::worth_trying(int rank, std::vector<Offer> offers) const {
  if (is_here(rank)) return {offers.at(0)};
  // Where the rendezvous came through, such as a cloud's public address, other ports may too.
  const std::optional<SocketAddress>& venue = rounds_.bootstrap.address_of_rank_0;
  const auto is_venue = [&](const Offer& offer) { return offer.address.at(0) == venue; };
  if (venue && !venue->is_loopback() && stacks_[rank].id == stacks_[0].id &&
      std::ranges::none_of(offers, is_venue))
    offers.push_back({venue->at(offers.at(0).address.port), true});
  const auto leads_here = [&](const Offer& offer) {
    return !offer.is_forwarded && (offer.address.is_loopback() ||
                                   std::ranges::count(stacks_[me_].interfaces, offer.address.at(0),
                                                      &Interface::address) > 0);
  };
  // If all do, they are tried all the same, so that the error shows them.
  if (!std::ranges::all_of(offers, leads_here)) std::erase_if(offers, leads_here);
  return offers;
}

std::vector<Networking::RoundTrips> Networking::prove(const std::vector<int>& remote,
                                                      const std::vector<std::vector<Offer>>& offers,
                                                      const std::vector<int>& slices) {
  remote_ = remote;
  slices_ = slices;
  const std::set<int> nearest = ranks_to_probe(me_, hosts_);
  const auto findings = rounds_.run({}, [&] {
    for (const int rank : remote) {
      const auto lock = switchboard_.lock();
      paths_[rank]->offers = worth_trying(rank, offers[rank]);
    }
    return probe_ranks([&](int rank) { return nearest.contains(rank); });
  });
  note(findings);

  // Two ranks of which one must call back have to know that now, since the other could not ask for
  // it later. So both ends of each miss are tried with all ranks, as is any rank that this finds to
  // be out of somebody's reach.
  std::set<int> tried, next;
  for (const auto& [pair, miss] : misses_) next.insert({pair.first, pair.second});
  const auto was_tried = [&](int rank) {
    return nearest.contains(rank) || tried.contains(rank) || tried.contains(me_);
  };
  const auto knows_all = [&](int rank) {
    return tried.contains(rank) || ranks_to_probe(rank, hosts_).size() + 1 == ids_.size();
  };
  while (!std::ranges::all_of(next, knows_all)) {
    note(rounds_.run({}, [&] {
      return probe_ranks([&](int rank) {
        return !was_tried(rank) && (next.contains(rank) || next.contains(me_));
      });
    }));
    tried = next;
    for (const auto& [pair, miss] : misses_) next.insert(pair.second);
  }
  for (const int rank : remote) {
    if (!was_tried(rank)) continue;
    const auto miss = misses_.find({me_, rank});
    if (miss != misses_.end())
      log(LogLevel::info, "{} will call back, since rank {} cannot call {}", rounds_.who(rank), me_,
          miss->second.problem);
    const auto lock = switchboard_.lock();
    switchboard_.set_directions(*paths_[rank], miss == misses_.end(),
                                !misses_.contains({rank, me_}));
  }
  std::vector<RoundTrips> round_trips(findings.size());
  std::ranges::transform(findings, round_trips.begin(), &Findings::round_trips);
  return round_trips;
}

Networking::Findings Networking::probe_ranks(const std::function<bool(int rank)>& is_due) {
  constexpr Duration kMostPatience = 5s;
  const Duration limit =
      settings_.peer_timeout > 0s ? settings_.peer_timeout * 3 / 4 : kMostPatience;
  std::map<int, Path*> ranks;
  for (const int rank : remote_) {
    if (is_due(rank)) ranks[rank] = paths_[rank].get();
  }
  const Unlocked waiting(rounds_.mutex);
  Findings findings{
      probe(switchboard_, ranks, start_, std::clamp<Duration>(limit, 400ms, kMostPatience))};
  const auto lock = switchboard_.lock();
  for (const std::vector<int>& host : hosts_) {
    if (me_ != hosts_[my_host_][0] || !ranks.contains(host[0])) continue;
    auto& longest = findings.round_trips[slices_[host[0]] == slices_[me_] ? 0 : 1];
    longest = std::max(longest, ranks[host[0]]->round_trip);
  }
  return findings;
}

void Networking::note(const std::vector<Findings>& all) {
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    for (const Miss& miss : all[rank].misses) misses_[{rank, miss.rank}] = miss;
  }
  for (const auto& [pair, there] : misses_) {
    const auto [from, to] = pair;
    const auto back = misses_.find({to, from});
    if (back == misses_.end()) continue;
    throw Error(
        ErrorCode::startup,
        fmt::format(
            "{} and {} cannot connect, in either direction. Rank {} tried {}. Rank {} tried {}. {}",
            rounds_.who(from), rounds_.who(to), from, there.problem, to, back->second.problem,
            there.has_another_key || back->second.has_another_key
                ? "Give all ranks the same key in RINGLET_KEY_FILE"
                : "Open a port in the firewall for each rank of a host and name the first in "
                  "RINGLET_PORT, or choose other "
                  "addresses with RINGLET_INTERFACE or RINGLET_ADVERTISE"),
        {from, to});
  }
}

bool Networking::must_encrypt(int rank) const {
  return settings_.key && !(settings_.trusts_slice && slice_mates_.contains(rank));
}

bool Networking::suits_ucx(int rank) const {
  const auto lock = switchboard_.lock();
  const Path& path = *paths_[rank];
  return !must_encrypt(rank) && path.can_be_called && path.can_call_us &&
         !path.proven.value_or(Offer()).is_forwarded;
}

/// Those on whose address for UCX probes have come from the most hosts.
std::vector<std::string> Networking::reached_devices() const {
  if (hosts_.size() == 1) return {"lo"};
  std::map<std::ptrdiff_t, std::vector<std::string>> by_probes;
  const auto lock = switchboard_.lock();
  for (const Interface& interface : stacks_[me_].interfaces) {
    const auto has_come = [&](int rank) {
      const auto probed = paths_[rank]->probed_at.find(interface.address);
      return probed != paths_[rank]->probed_at.end() && probed->second >= start_;
    };
    const auto count = std::ranges::count_if(
        hosts_, [&](const auto& host) { return std::ranges::any_of(host, has_come); });
    if (interface.is_first && count > 0) by_probes[count].push_back(interface.name);
  }
  return by_probes.empty() ? std::vector<std::string>() : by_probes.rbegin()->second;
}

std::vector<Rail*> Networking::start_ucx() {
  const std::optional<std::string> devices =
      hosts_.size() == 1 && !settings_.interface.empty()
          ? fmt::format("{}", fmt::join(split(settings_.interface, ','), ","))
          : devices_for_ucx(settings_.interface, reached_devices());
  if (!devices || !has_ucx()) return {};
  log(LogLevel::debug, "rank {} starts UCX on '{}'", me_, *devices);
  std::vector<std::string> lists = parallel_nics(*devices, stacks_[me_]);
  lists.insert(lists.begin(), *devices);
  if (!links_.network) links_.network = std::make_unique<Network>(links_.id, transport_.buffers());
  return links_.network->open_rails(lists, std::bind_front(&Networking::port_for_ucx, this));
}

void Networking::connect(std::vector<std::shared_ptr<Flow>>& flows, std::set<int> slice_mates,
                         const Introduce& introduce) {
  slice_mates_ = std::move(slice_mates);
  // Unequal segment sizes make UCX abort the receiver.
  std::vector<Term> terms;
  for (const char* name : {"UCX_TCP_TX_SEG_SIZE", "UCX_TCP_RX_SEG_SIZE"})
    terms.push_back({name, environment(name).value_or("")});
  std::vector<Rail*> rails;
  const auto addresses = rounds_.run(terms, [&] {
    const auto needs_ucx = [&](int rank) {
      return suits_ucx(rank) &&
             (!transport_.find(ids_[rank]) || paths_[rank]->carrier == Path::Carrier::undecided);
    };
    if (std::ranges::any_of(remote_, needs_ucx)) rails = start_ucx();
    for (const int rank : remote_) {
      if (must_encrypt(rank) && links_.network && links_.network->has_link(ids_[rank])) {
        fail(ErrorCode::startup,
             "an earlier init left its link to rank {} unencrypted; see RINGLET_ENCRYPT", rank);
      }
      if ((flows[rank] = transport_.find(ids_[rank]))) continue;
      std::unique_ptr<Link> link;
      if (rails.empty() || must_encrypt(rank)) {
        link = std::make_unique<StreamLink>(*links_.streams, paths_[rank]);
        paths_[rank]->carrier = Path::Carrier::stream;
      } else {
        link = std::make_unique<FallbackLink>(
            std::make_unique<UcxLink>(*links_.network, ids_[rank]), *links_.streams, paths_[rank],
            links_.ucx_record, rounds_.host_name(rank));
        paths_[rank]->carrier = Path::Carrier::undecided;
      }
      flows[rank] = transport_.add(ids_[rank], rounds_.host_name(rank), false, std::move(link));
    }
    std::vector<std::string> mine(rails.size());
    std::ranges::transform(rails, mine.begin(), &Rail::address);
    return mine;
  });
  for (const int rank : remote_) {
    const std::shared_ptr<Path>& path = paths_[rank];
    if (path->carrier == Path::Carrier::undecided) {
      const bool by_ucx = !rails.empty() && !addresses[rank].empty() && suits_ucx(rank);
      if (by_ucx) links_.network->set_addresses(ids_[rank], rails, addresses[rank]);
      path->carrier = by_ucx ? Path::Carrier::ucx : Path::Carrier::stream;
    }
    introduce(ids_[rank], false, [&switchboard = switchboard_, path](Duration patience) {
      return std::make_unique<ControlStream>(switchboard, path, patience);
    });
  }
}

}  // namespace ringlet
