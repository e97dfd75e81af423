#include "collectives/group/members.hpp"

#include "topology/machine.hpp"

namespace ringlet {
namespace {

Topology topology_among(const std::vector<Member>& members) {
  std::vector<Location> locations(members.size());
  std::ranges::transform(members, locations.begin(), &Member::location);
  return {std::move(locations), members[0].fabric,
          std::ranges::max(members, {}, &Member::crowding).crowding};
}

std::size_t largest_tile(const std::vector<Member>& members, const Topology& topology) {
  return std::min(std::ranges::min(members, {}, &Member::tile).tile,
                  topology.hosts().size() > 1 ? kLongestRemoteMessage : SIZE_MAX);
}

bool is_remote(const Member& member) {
  return member.flow != nullptr && !member.flow->is_neighbour;
}

}  // namespace

Members::Members(Roster roster, std::string name)
    : id(communicator_of(roster.id)),
      name(std::move(name)),
      rank(roster.rank),
      size(static_cast<int>(roster.members.size())),
      topology(topology_among(roster.members)),
      tile(largest_tile(roster.members, topology)),
      uses_network(std::ranges::any_of(roster.members, is_remote)),
      partners(size),
      members_(std::move(roster.members)),
      channels_(size * kChannelsPerPeer) {
  for (int other = 0; other < size; ++other) {
    if (other != rank) ranks_.emplace(process_in(flow(other).id), other);
  }
}

int Members::rank_of(ProcessId process) const {
  const auto found = ranks_.find(process_in(process));
  return found == ranks_.end() ? -1 : found->second;
}

std::string Members::describe(int other) const {
  return fmt::format("rank {} ({})", other,
                     other == rank ? this_machine().name : flow(other).host_name);
}

[[gnu::noinline]] Channel& Members::open_channel(int other, int lane) {
  partners[other] = true;
  return *(channels_[other * kChannelsPerPeer + lane] = &flow(other).channel(id + lane));
}

Microseconds Members::round_trip() const {
  Microseconds longest{};
  for (const Member& member : members_) {
    if (member.flow != nullptr) longest = std::max(longest, member.flow->news().round_trip);
  }
  return longest;
}

void Members::close_channels() {
  for (const Member& member : members_) {
    if (member.flow != nullptr) member.flow->close_channels(id);
  }
  channels_ = {};
}

}  // namespace ringlet
