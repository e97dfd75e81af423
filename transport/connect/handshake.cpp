#include "transport/connect/handshake.hpp"

#include <set>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "topology/description.hpp"

namespace ringlet {
namespace {

struct Card {
  Identity identity;
  std::uint64_t nonce = 0;
  bool offers_memory = false;
  bool whole_job = false;
  std::string kernel;
  std::vector<int> cpus;
  Whereabouts whereabouts;
  NetworkStack stack;
  static void fields(auto& self, auto& visit) {
    visit(self.identity, self.nonce, self.offers_memory, self.whole_job, self.kernel, self.cpus,
          self.whereabouts, self.stack);
  }
};

struct Attachment {
  std::vector<int> neighbours;  ///< The ranks that it is ready to share memory with, ascending.
  std::size_t tile = 0;
  std::vector<Offer> offers;  ///< Its addresses, unless all other ranks are neighbours.
  bool has_outdated_card = false;
  static void fields(auto& self, auto& visit) {
    visit(self.neighbours, self.tile, self.offers, self.has_outdated_card);
  }
};

/// The number in the first of these environment variables that is set, or 1.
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

class Handshake {
 public:
  Handshake(SystemLinks& links, Transport& transport, FairMutex& mutex, const Introduce& introduce,
            const Bootstrap& bootstrap, const Settings& settings)
      : links_(links),
        transport_(transport),
        introduce_(introduce),
        rounds_(bootstrap, mutex, links.is_closed),
        settings_(settings) {}

  Roster run(const ListExpelled& expelled, std::string problem) {
    try {
      description_ = Description::read(settings_.topology, settings_.profile);
    } catch (const Error& error) {
      if (problem.empty()) problem = error.what();
    }
    // While a rank waits for the others' cards, an older communicator may expel one of them.
    do {
      cards_ = rounds_.run(shared_settings(), [&] {
        if (!problem.empty()) throw Error(ErrorCode::startup, problem);
        // Reading the machine's description opens a few files.
        if (!has_spare_descriptors(4)) fail(ErrorCode::startup, "{}", kFewDescriptors);
        transport_.buffers().follow(settings_.memory);
        return make_card(expelled());
      });
      attachments_ = rounds_.run({}, [&] {
        return expelled() == cards_[me_].identity.expelled ? attach() : Attachment{{}, 0, {}, true};
      });
    } while (std::ranges::any_of(attachments_, &Attachment::has_outdated_card));
    for (auto& [rank, mailbox] : mailboxes_) {
      if (share_memory(me_, rank)) add_neighbour(rank, std::move(mailbox));
    }
    for (int rank = 0; rank < size_; ++rank)
      ranks_by_host_[hosts_[rank] = host_of(rank)].push_back(rank);
    locations_ = locate();
    const auto reaches_all = [&](const Attachment& a) {
      return std::ssize(a.neighbours) == size_ - 1;
    };
    if (!std::ranges::all_of(attachments_, reaches_all)) connect_network();
    return roster();
  }

 private:
  std::vector<Term> shared_settings() const {
    std::vector<Term> terms = terms_of(settings_);
    terms.push_back({"RINGLET_TOPOLOGY", description_.topology_digest});
    terms.push_back({"RINGLET_PROFILE", description_.profile_digest});
    return terms;
  }

  // A framework's subgroup, or survivors that join again, need not fill the topology.
  Card make_card(std::vector<ProcessId> expelled) const {
    const bool whole_job =
        transport_.is_new() && !settings_.for_team &&
        size_ >= launched({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE"}, INT_MAX);
    return {{links_.id, std::move(expelled)},
            random_id(),
            settings_.shared_memory && links_.mailbox != nullptr,
            whole_job,
            this_machine().kernel,
            this_machine().cpus,
            Whereabouts::here(settings_.topology != "none"),
            this_network_stack()};
  }

  // Two processes keep the link that an earlier init gave them, unless they have lost each other.
  Attachment attach() {
    Attachment mine;
    for (int rank = 0; rank < size_; ++rank) {
      const Card& card = cards_[rank];
      ids_[rank] =
          with_generation(card.identity.id, generation_of(cards_[me_].identity, card.identity));
      if (rank == me_) continue;
      if (card.identity.id == links_.id) {
        fail(ErrorCode::startup, "ranks {} and {} are one process; each needs its own", me_, rank);
      }
      if (const auto& known = flows_[rank] = transport_.find(ids_[rank])) {
        if (known->is_neighbour) mine.neighbours.push_back(rank);
      } else if (card.offers_memory && cards_[me_].offers_memory) {
        if (auto mailbox = MailboxView::open(card.identity.id))
          mailboxes_.emplace(rank, std::move(*mailbox));
      }
    }
    Mailbox* own = links_.mailbox.get();
    const std::size_t processes = 1 + mailboxes_.size() + mine.neighbours.size();
    for (const auto& [rank, mailbox] : mailboxes_) {
      if (own->reserve_pool(std::max(processes, processes_launched_here())) &&
          own->writer_to(ids_[rank]) != nullptr) {
        mine.neighbours.push_back(rank);
      }
    }
    if (mine.neighbours.size() + 1 < processes) {
      log(LogLevel::warning, "/dev/shm is full, so rank {} uses the network within its host", me_);
    }
    std::ranges::sort(mine.neighbours);
    if (std::ssize(mine.neighbours) + 1 < size_) mine.offers = listen();

    // A quarter of the core's cache holds a tile's inputs and outputs together.
    mine.tile = settings_.tile != 0
                    ? settings_.tile
                    : std::bit_floor(std::max(this_machine().core_cache / 4, kLeastTile));
    mine.tile = std::min(mine.tile, MailboxLayout::kMaxSlotBytes);
    if (!mine.neighbours.empty()) mine.tile = std::min(mine.tile, own->layout().slot_bytes);
    return mine;
  }

  // Another thread's init may have added it since the last round.
  void add_neighbour(int rank, MailboxView mailbox) {
    const ProcessId id = ids_[rank];
    if ((flows_[rank] = transport_.find(id))) return;
    auto link = std::make_unique<ShmLink>(*links_.mailbox, links_.id, std::move(mailbox), id,
                                          settings_.single_copy);
    introduce_(id, true, [&](Duration) { return link->control_stream(); });
    flows_[rank] = transport_.add(id, rounds_.host_name(rank), true, std::move(link));
  }

  bool share_memory(int a, int b) const {
    return std::ranges::binary_search(attachments_[a].neighbours, b) &&
           std::ranges::binary_search(attachments_[b].neighbours, a);
  }

  std::vector<Offer> listen() {
    std::vector<NetworkStack> stacks(size_);
    std::ranges::transform(cards_, stacks.begin(), &Card::stack);
    networking_.emplace(links_, transport_, rounds_, settings_, ids_, std::move(stacks));
    return networking_->listen(processes_launched_here());
  }

  void connect_network() {
    std::vector<int> remote, slices(size_);
    std::vector<std::vector<Offer>> offers(size_);
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != me_ && !share_memory(me_, rank)) remote.push_back(rank);
      slices[rank] = locations_[rank].slice;
      offers[rank] = attachments_[rank].offers;
    }
    // A rank that expected to share memory with all others has not listened yet. It must now,
    // because some pair of ranks does not share memory.
    if (std::ranges::any_of(offers, &std::vector<Offer>::empty))
      offers = rounds_.run({}, [&] { return networking_ ? offers[me_] : listen(); });
    Networking& networking = networking_.value();
    for (const auto [in_slice, beyond] : networking.prove(remote, offers, slices)) {
      if (!settings_.profile.empty()) break;  // All ranks have a profile, or none.
      description_.fabric->profile.note_round_trip(Level::slice, in_slice);
      description_.fabric->profile.note_round_trip(Level::cluster, beyond);
    }
    networking.connect(flows_, slice_mates(), introduce_);
  }

  // The ranks known to be in our slice. A host with no stated slice is put in slice 0, but may be
  // anywhere, so it does not count.
  std::set<int> slice_mates() const {
    const auto is_known = [&](int rank) {
      return !description_.hosts.empty() || cards_[rank].whereabouts.slice >= 0;
    };
    std::set<int> mates;
    for (int rank = 0; rank < size_ && is_known(me_); ++rank) {
      if (is_known(rank) && locations_[rank].slice == locations_[me_].slice) mates.insert(rank);
    }
    return mates;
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
    Roster roster{cards_[0].nonce, me_, {}};
    for (int rank = 0; rank < size_; ++rank) {
      const auto& [processes, cpus] = machines[machine(rank)];
      const int crowding = cpus.empty() ? 1 : (processes - 1) / static_cast<int>(cpus.size()) + 1;
      roster.members.push_back(
          {flows_[rank], locations_[rank], description_.fabric, crowding, attachments_[rank].tile});
      roster.members.back().identity = cards_[rank].identity;
    }
    const auto& [processes, cpus] = machines[machine(me_)];
    roster.members[me_].workers = settings_.workers.value_or(spare_cpus(cpus.size(), processes));
    return roster;
  }

  SystemLinks& links_;
  Transport& transport_;
  const Introduce& introduce_;
  Rounds rounds_;
  const Settings& settings_;
  const int me_ = rounds_.bootstrap.rank;
  const int size_ = rounds_.bootstrap.size;
  Description description_;
  std::vector<Card> cards_;
  std::vector<ProcessId> ids_ = std::vector<ProcessId>(size_);  // With their generations.
  std::vector<Attachment> attachments_;
  std::map<int, MailboxView> mailboxes_;
  std::vector<int> hosts_ = std::vector<int>(size_);
  std::map<int, std::vector<int>> ranks_by_host_;
  std::vector<Location> locations_;
  std::optional<Networking> networking_;
  std::vector<std::shared_ptr<Flow>> flows_{static_cast<std::size_t>(size_)};
};

}  // namespace

Roster shake_hands(SystemLinks& links, Transport& transport, FairMutex& mutex,
                   const Introduce& introduce, const Bootstrap& bootstrap, const Settings& settings,
                   const ListExpelled& expelled, const std::string& problem) {
  return Handshake(links, transport, mutex, introduce, bootstrap, settings).run(expelled, problem);
}

}  // namespace ringlet
