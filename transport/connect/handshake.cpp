#include "transport/connect/handshake.hpp"

#include <set>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/wire.hpp"
#include "topology/description.hpp"
#include "transport/connect/devices.hpp"
#include "transport/links/ucx/ucx_link.hpp"

namespace ringlet {
namespace {

/// Something that all ranks must share.
struct Term {
  std::string name;
  std::string value;
  static void fields(auto& self, auto& visit) { visit(self.name, self.value); }
};

struct Card {
  std::uint64_t id = 0;
  std::uint64_t nonce = 0;
  bool offers_memory = false;
  bool whole_job = false;
  std::string kernel;
  std::vector<int> cpus;
  Whereabouts whereabouts;
  NetworkStack stack;
  static void fields(auto& self, auto& visit) {
    visit(self.id, self.nonce, self.offers_memory, self.whole_job, self.kernel, self.cpus,
          self.whereabouts, self.stack);
  }
};

struct Attachment {
  std::vector<int> neighbours;  ///< The ranks that it is ready to share memory with, ascending.
  std::size_t tile = 0;
  static void fields(auto& self, auto& visit) { visit(self.neighbours, self.tile); }
};

struct Addresses {
  std::vector<std::string> data;
  std::vector<SocketAddress> control;
  static void fields(auto& self, auto& visit) { visit(self.data, self.control); }
};

/// What every round carries. Its layout never changes, so that any two versions can refuse each
/// other.
struct Turn {
  std::string host_name;
  std::vector<Term> terms;
  std::string problem;
  std::string body;
  static void fields(auto& self, auto& visit) {
    visit(self.host_name, self.terms, self.problem, self.body);
  }
};

/// What a launcher says under any of these names, or else 1.
int launched(std::initializer_list<const char*> names, int most) {
  for (const char* name : names) {
    if (const auto text = environment(name))
      return static_cast<int>(std::clamp<long>(std::strtol(text->c_str(), nullptr, 10), 1, most));
  }
  return 1;
}

/// The pool is sized once, and the first communicator may hold only some of the host's processes.
std::size_t processes_launched_here() {
  return launched({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "LOCAL_WORLD_SIZE"}, 512);
}

void require_descriptors(std::size_t count) {
  if (!has_spare_descriptors(count)) fail(ErrorCode::startup, "{}", kFewDescriptors);
}

class Handshake {
 public:
  Handshake(SystemLinks& links, Transport& transport, FairMutex& mutex, const Introduce& introduce,
            const Bootstrap& bootstrap, const Settings& settings)
      : links_(links),
        transport_(transport),
        mutex_(mutex),
        introduce_(introduce),
        bootstrap_(bootstrap),
        settings_(settings) {}

  Roster run(std::string problem) {
    try {
      description_ = Description::read(settings_.topology, settings_.profile);
    } catch (const Error& error) {
      if (problem.empty()) problem = error.what();
    }
    cards_ = round(shared_settings(), [&] {
      if (!problem.empty()) throw Error(ErrorCode::startup, problem);
      require_descriptors(4);  // For reading what the machine is like.
      transport_.buffers().follow(settings_.memory);
      return make_card();
    });
    attachments_ = round({}, [&] { return attach(); });
    for (auto& [rank, mailbox] : mailboxes_) {
      if (share_memory(me_, rank)) add_neighbour(rank, std::move(mailbox));
    }
    for (int rank = 0; rank < size_; ++rank)
      ranks_by_host_[hosts_[rank] = host_of(rank)].push_back(rank);
    const auto reaches_all = [&](const Attachment& a) {
      return std::ssize(a.neighbours) == size_ - 1;
    };
    if (!std::ranges::all_of(attachments_, reaches_all)) connect_network();
    return roster();
  }

 private:
  /// Gives every rank what `make` returns on each, or throws on every rank.
  template <class Make>
  std::vector<std::invoke_result_t<Make>> round(std::vector<Term> terms, Make make) {
    Turn mine{this_machine().name, std::move(terms), {}, {}};
    try {
      mine.body = pack(make());
    } catch (const std::exception& error) {
      mine.problem = error.what();
    }
    std::vector<Turn> turns;
    {
      const Unlocked waiting(mutex_);
      for (const std::string& bytes : bootstrap_.exchange(pack(mine)))
        turns.push_back(unpack<Turn>(bytes));
    }
    if (links_.is_closed) fail(ErrorCode::startup, "the process is exiting");
    check(turns);
    std::vector<std::invoke_result_t<Make>> bodies;
    bodies.reserve(turns.size());
    for (const Turn& turn : turns) bodies.push_back(unpack<std::invoke_result_t<Make>>(turn.body));
    return bodies;
  }

  void check(const std::vector<Turn>& turns) {
    host_names_.clear();
    for (const Turn& turn : turns) host_names_.push_back(turn.host_name);
    const auto who = [&](int rank) { return fmt::format("rank {} ({})", rank, host_names_[rank]); };
    for (int rank = 0; rank < size_; ++rank) {
      if (turns[rank].problem.empty()) continue;
      throw Error(ErrorCode::startup, who(rank) + " could not start: " + turns[rank].problem,
                  {rank});
    }
    for (int rank = 1; rank < size_; ++rank) {
      const auto [first, other] =
          std::ranges::mismatch(turns[0].terms, turns[rank].terms, {}, &Term::value, &Term::value);
      if (first == turns[0].terms.end() || other == turns[rank].terms.end()) continue;
      throw Error(ErrorCode::startup,
                  fmt::format("{} must be the same on all ranks: {} has '{}', {} has '{}'",
                              first->name, who(rank), other->value, who(0), first->value),
                  {rank});
    }
  }

  std::vector<Term> shared_settings() const {
    std::vector<Term> terms = {{"Ringlet's version", std::string(version())},
                               {"RINGLET_TOPOLOGY", description_.topology_digest},
                               {"RINGLET_PROFILE", description_.profile_digest}};
    for (const Setting& setting : all_settings()) {
      if (setting.shared_value == nullptr) continue;
      terms.push_back({std::string(setting.name), setting.shared_value(settings_)});
    }
    return terms;
  }

  // A framework's subgroup, or survivors that join again, need not fill the topology.
  Card make_card() const {
    const bool whole_job =
        transport_.is_new() &&
        size_ >= launched({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE"}, INT_MAX);
    return {links_.id,
            random_id(),
            settings_.shared_memory && links_.mailbox != nullptr,
            whole_job,
            this_machine().kernel,
            this_machine().cpus,
            Whereabouts::here(settings_.topology != "none"),
            this_network_stack()};
  }

  // Two processes keep the link that an earlier init gave them.
  Attachment attach() {
    Attachment mine;
    for (int rank = 0; rank < size_; ++rank) {
      const Card& card = cards_[rank];
      if (rank == me_) continue;
      if (card.id == links_.id) {
        fail(ErrorCode::startup, "ranks {} and {} are one process; each needs its own", me_, rank);
      }
      if (const auto& known = flows_[rank] = transport_.find(card.id)) {
        if (known->news().is_expelled || known->news().has_expelled_us) {
          fail(ErrorCode::startup,
               "it and rank {} have lost each other before; the one that was expelled can only "
               "come back as a new process",
               rank);
        }
        if (known->is_neighbour) mine.neighbours.push_back(rank);
      } else if (card.offers_memory && cards_[me_].offers_memory) {
        if (auto mailbox = MailboxView::open(card.id))
          mailboxes_.emplace(rank, std::move(*mailbox));
      }
    }
    Mailbox* own = links_.mailbox.get();
    const std::size_t processes = 1 + mailboxes_.size() + mine.neighbours.size();
    for (const auto& [rank, mailbox] : mailboxes_) {
      if (own->reserve_pool(std::max(processes, processes_launched_here())) &&
          own->writer_to(cards_[rank].id) != nullptr) {
        mine.neighbours.push_back(rank);
      }
    }
    if (mine.neighbours.size() + 1 < processes) {
      log(LogLevel::warning, "/dev/shm is full, so rank {} uses the network within its host", me_);
    }
    std::ranges::sort(mine.neighbours);

    // A quarter of the core's cache holds a tile's inputs and outputs together.
    mine.tile = settings_.tile != 0
                    ? settings_.tile
                    : std::bit_floor(std::max<std::size_t>(this_machine().core_cache / 4, 65536));
    mine.tile = std::min(mine.tile, MailboxLayout::kMaxSlotBytes);
    if (!mine.neighbours.empty()) mine.tile = std::min(mine.tile, own->layout().slot_bytes);
    return mine;
  }

  // Another thread's init may have added it since the last round.
  void add_neighbour(int rank, MailboxView mailbox) {
    const ProcessId id = cards_[rank].id;
    if ((flows_[rank] = transport_.find(id))) return;
    auto link = std::make_unique<ShmLink>(*links_.mailbox, links_.id, std::move(mailbox), id,
                                          settings_.single_copy);
    introduce_(id, true, [&](unsigned, Duration) { return link->control_stream(); });
    flows_[rank] = transport_.add(id, host_names_[rank], true, std::move(link));
  }

  bool share_memory(int a, int b) const {
    return std::ranges::binary_search(attachments_[a].neighbours, b) &&
           std::ranges::binary_search(attachments_[b].neighbours, a);
  }

  void connect_network() {
    std::vector<int> remote;
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != me_ && !share_memory(me_, rank)) remote.push_back(rank);
    }
    // Unequal segment sizes make UCX abort the receiver.
    std::vector<Term> terms;
    for (const char* name : {"UCX_TCP_TX_SEG_SIZE", "UCX_TCP_RX_SEG_SIZE"}) {
      terms.push_back({name, environment(name).value_or("")});
    }
    const auto addresses = round(terms, [&] {
      // UCX takes 16 of its own, and the nearest ranks connect at once, for data and for control.
      const auto strangers = std::ranges::count(flows_, nullptr) - 1;
      require_descriptors((links_.network ? 8 : 24) + 4 * std::min<std::size_t>(strangers, 16));
      if (links_.control_addresses.empty()) start_network();
      for (const int rank : remote) {
        const ProcessId id = cards_[rank].id;
        if ((flows_[rank] = transport_.find(id))) continue;
        flows_[rank] = transport_.add(id, host_names_[rank], false,
                                      std::make_unique<UcxLink>(*links_.network, id));
      }
      return Addresses{links_.network->addresses(), links_.control_addresses};
    });
    for (const int rank : remote) {
      links_.network->set_addresses(cards_[rank].id, addresses[rank].data);
      introduce_(cards_[rank].id, false, links_.streams.dial_to(addresses[rank].control));
    }
    // All ranks have a profile, or none.
    if (settings_.profile.empty() && ranks_by_host_.size() > 1) {
      round_trips_ = round({}, [&] {
        const int next = next_host(me_);
        if (hosts_[me_] != me_ || share_memory(me_, next)) return Microseconds();
        const Unlocked waiting(mutex_);
        return links_.streams.round_trip_to(addresses[next].control);
      });
    }
  }

  /// The lowest rank of the host after this rank's, counted round.
  int next_host(int rank) const {
    const auto next = ranks_by_host_.upper_bound(hosts_[rank]);
    return next == ranks_by_host_.end() ? 0 : next->first;
  }

  void start_network() {
    std::vector<NetworkStack> stacks;
    for (const Card& card : cards_) stacks.push_back(card.stack);
    const std::string devices = choose_devices(settings_.interface, stacks[me_], stacks);
    log(LogLevel::debug, "rank {} starts UCX on '{}'", me_, devices);
    std::vector<std::string> rails = parallel_nics(devices, stacks[me_]);
    rails.insert(rails.begin(), devices);
    if (!links_.network)
      links_.network = std::make_unique<Network>(links_.id, rails, transport_.buffers());
    links_.control_addresses =
        links_.streams.listen(control_addresses(devices, stacks[me_], stacks));
  }

  /// A host is named by its lowest rank, and every two of its ranks share memory.
  int host_of(int rank) const {
    const auto shares = [&](int other) { return share_memory(rank, other); };
    for (const int lowest : attachments_[rank].neighbours) {
      const auto host = ranks_by_host_.find(lowest);
      if (host != ranks_by_host_.end() && std::ranges::all_of(host->second, shares)) return lowest;
    }
    return rank;
  }

  std::vector<Location> locate() const {
    std::vector<Whereabouts> processes(size_);
    std::ranges::transform(cards_, processes.begin(), &Card::whereabouts);
    try {
      return description_.locate(processes, hosts_, std::ranges::all_of(cards_, &Card::whole_job));
    } catch (const Error& error) {
      throw Error(ErrorCode::startup, error.what());
    }
  }

  Roster roster() const {
    // Hosts that are containers on one machine share its CPUs.
    const auto machine = [&](int rank) {
      return cards_[rank].kernel.empty() ? std::to_string(hosts_[rank]) : cards_[rank].kernel;
    };
    std::map<std::string, std::pair<int, std::set<int>>> machines;
    for (int rank = 0; rank < size_; ++rank) {
      auto& [processes, cpus] = machines[machine(rank)];
      ++processes;
      cpus.insert(cards_[rank].cpus.begin(), cards_[rank].cpus.end());
    }
    const std::vector<Location> locations = locate();
    for (int rank = 0; rank < std::ssize(round_trips_); ++rank) {
      const bool in_slice = locations[rank].slice == locations[next_host(rank)].slice;
      description_.fabric->profile.note_round_trip(in_slice ? Level::slice : Level::cluster,
                                                   round_trips_[rank]);
    }
    Roster roster{cards_[0].nonce, me_, {}};
    for (int rank = 0; rank < size_; ++rank) {
      const auto& [processes, cpus] = machines[machine(rank)];
      const int crowding = cpus.empty() ? 1 : (processes - 1) / static_cast<int>(cpus.size()) + 1;
      roster.members.push_back(
          {flows_[rank], locations[rank], description_.fabric, crowding, attachments_[rank].tile});
    }
    const auto& [processes, cpus] = machines[machine(me_)];
    roster.members[me_].workers = settings_.workers.value_or(spare_cpus(cpus.size(), processes));
    return roster;
  }

  SystemLinks& links_;
  Transport& transport_;
  FairMutex& mutex_;
  const Introduce& introduce_;
  const Bootstrap& bootstrap_;
  const Settings& settings_;
  const int me_ = bootstrap_.rank;
  const int size_ = bootstrap_.size;
  Description description_;
  std::vector<std::string> host_names_;
  std::vector<Card> cards_;
  std::vector<Attachment> attachments_;
  std::map<int, MailboxView> mailboxes_;
  std::vector<int> hosts_ = std::vector<int>(size_);
  std::map<int, std::vector<int>> ranks_by_host_;
  std::vector<Microseconds> round_trips_;  // From each host's lowest rank to the next host.
  std::vector<std::shared_ptr<Flow>> flows_{static_cast<std::size_t>(size_)};
};

}  // namespace

Roster shake_hands(SystemLinks& links, Transport& transport, FairMutex& mutex,
                   const Introduce& introduce, const Bootstrap& bootstrap, const Settings& settings,
                   const std::string& problem) {
  return Handshake(links, transport, mutex, introduce, bootstrap, settings).run(problem);
}

void refuse_hands(const Bootstrap& bootstrap, const std::string& problem) {
  bootstrap.exchange(pack(Turn{this_machine().name, {}, problem, {}}));
  throw Error(ErrorCode::startup, problem, {bootstrap.rank});
}

}  // namespace ringlet
