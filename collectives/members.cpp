#include "collectives/members.hpp"

#include <bit>

#include "topology/machine.hpp"

namespace ringlet {
namespace {

Topology topology_of(const std::vector<Member>& members) {
  std::vector<int> hosts;
  hosts.reserve(members.size());
  for (const Member& member : members) hosts.push_back(member.host);
  return Topology(hosts, std::ranges::max(members, {}, &Member::crowding).crowding);
}

// A lane may hold a tile for every rank, so large communicators take smaller ones.
std::size_t largest_tile(const std::vector<Member>& members) {
  constexpr std::size_t kLaneBytes = std::size_t{2} << 20;
  constexpr std::size_t kSmallest = std::size_t{8} << 10;
  const bool one_host =
      std::ranges::count(members, members[0].host, &Member::host) == std::ssize(members);
  return std::min({std::ranges::min(members, {}, &Member::tile).tile,
                   std::max(std::bit_floor(kLaneBytes / members.size()), kSmallest),
                   one_host ? SIZE_MAX : Network::kMaxMessageBytes});
}

bool is_remote(const Member& member) {
  return member.peer != nullptr && !member.peer->is_neighbour;
}

}  // namespace

Members::Members(Roster roster, std::string name)
    : id(communicator_of(roster.id)),
      name(std::move(name)),
      rank(roster.rank),
      size(static_cast<int>(roster.members.size())),
      topology(topology_of(roster.members)),
      tile(largest_tile(roster.members)),
      uses_network(std::ranges::any_of(roster.members, is_remote)),
      partners(size),
      members_(std::move(roster.members)),
      channels_(size * kChannelsPerPeer) {
  for (int other = 0; other < size; ++other) ranks_.emplace(members_[other].peer, other);
}

int Members::rank_of(const Peer* peer) const {
  const auto found = ranks_.find(peer);
  return found == ranks_.end() ? -1 : found->second;
}

std::string Members::describe(int other) const {
  return fmt::format("rank {} ({})", other,
                     other == rank ? this_machine().name : peer(other).host_name);
}

Channel& Members::open_channel(int other, int lane) {
  partners[other] = true;
  return *(channels_[other * kChannelsPerPeer + lane] = &peer(other).channel(id + lane));
}

void Members::close_channels() {
  for (const Member& member : members_) {
    if (member.peer != nullptr) member.peer->close_channels(id);
  }
  channels_ = {};
}

}  // namespace ringlet
