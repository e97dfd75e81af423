// From a program's options to a member that looks for its team.
#include "team/join.hpp"

#include "base/text.hpp"
#include "shm/metrics/writer.hpp"

namespace ringlet::team {
namespace {

using namespace std::chrono_literals;

std::vector<std::string> parse_addresses(std::string_view list) {
  constexpr std::size_t kMostAddresses = 64;
  std::vector<std::string> addresses;
  for (const std::string_view text : split(list, ',')) {
    if (const auto address = HostAndPort::parse(text); !address || address->port == 0)
      fail(ErrorCode::startup,
           "join: '{}' is not a host and port such as node0:29500 or [fd00::1]:29500", text);
    if (std::ranges::count(addresses, text) > 0)
      fail(ErrorCode::startup, "join: {} is listed twice", text);
    addresses.emplace_back(text);
  }
  if (addresses.empty() || addresses.size() > kMostAddresses) {
    fail(ErrorCode::startup,
         "join needs 1 to {} addresses, as in "
         "RINGLET_RENDEZVOUS=host0:29500,host1:29500,host2:29500",
         kMostAddresses);
  }
  return addresses;
}

Setup read_options(const TeamOptions& options) {
  if (options.min_size < 1)
    fail(ErrorCode::invalid_argument, "join: min_size must be 1 or more, not {}", options.min_size);
  if (std::min({options.round_deadline, options.checkpoint_interval, options.timeout,
                options.peer_timeout}) < 0s)
    fail(ErrorCode::invalid_argument, "join: a time cannot be negative");
  // A paused member holds up all calls until it is lost, so the round deadline also bounds the peer
  // timeout. Losing a member early does little harm, since it can come back by itself.
  Duration peer_timeout = options.peer_timeout;
  if (options.round_deadline > 0s)
    peer_timeout = std::min(peer_timeout, std::max<Duration>(options.round_deadline, 1s));

  Setup setup{Settings::read({.timeout = options.timeout, .peer_timeout = peer_timeout}), {}, {}};
  setup.settings.for_team = true;
  read_key(setup.settings);
  setup.addresses =
      parse_addresses(options.addresses.empty() ? setup.settings.rendezvous : options.addresses);
  setup.card.min_size = options.min_size;
  if (options.round_deadline > 0s) setup.card.round_deadline = options.round_deadline;
  if (!options.checkpoints.empty()) setup.card.checkpoint_interval = options.checkpoint_interval;
  return setup;
}

// A slice has one listed address at most, so its processes try in turn.
void open_doors(Platform& platform, Communicator* slice, Setup& setup) {
  Card& card = setup.card;
  Door door;
  std::string listed;
  for (int index = 0; index < card.processes; ++index) {
    if (index == card.index) door = platform.open_door(listed.empty());
    const std::string own = door.is_listed ? door.address : "";
    if (listed.empty())
      listed = slice != nullptr ? aggregation::text_from_rank(*slice, index, own) : own;
  }
  card.door = door.address;
  card.address = door.is_listed ? digest_of_address(door.address) : 0;
  if (card.name.empty()) card.name = listed.empty() ? door.name : listed;
  if (slice == nullptr) return;
  card.name = aggregation::text_from_rank(*slice, 0, card.name);
  aggregation::copy_from_rank(*slice, 0, std::span(&card.member, 1));
  if (card.processes > 1) setup.mates = aggregation::gather_texts(*slice, card.door);
}

// Exit handlers run in reverse order, so the runtime still exists when this one runs.
void leave_at_exit(const std::shared_ptr<Program>& program) {
  on_exit(
      [](int /*status*/, void* held) {
        const std::unique_ptr<std::weak_ptr<Program>> known(
            static_cast<std::weak_ptr<Program>*>(held));
        if (const auto living = known->lock()) living->leave(2s);
      },
      new std::weak_ptr(program));
}

}  // namespace

std::shared_ptr<Program> start_joining(const TeamOptions& options, bool is_witness) {
  Setup setup = read_options(options);
  // A team counts metrics before its first communicator exists, which would otherwise mute them.
  if (!setup.settings.metrics) metrics::Writer::instance().mute();
  std::unique_ptr<Platform> platform = system_platform(setup.settings, setup.addresses);
  Card& card = setup.card;
  card.member = platform->random();
  card.process = platform->process();
  card.name = options.name;
  card.is_witness = is_witness;
  if (options.slice != nullptr) {
    card.index = options.slice->rank();
    card.processes = options.slice->size();
  }
  open_doors(*platform, options.slice, setup);
  auto program = std::make_shared<Program>(std::move(platform), std::move(setup), options);
  leave_at_exit(program);
  return program;
}

}  // namespace ringlet::team
