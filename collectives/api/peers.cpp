#include "collectives/api/peers.hpp"

#include "collectives/runtime/runtime.hpp"

namespace ringlet {

std::vector<ProcessId> Peers::of(const Communicator& communicator) {
  const Members& members = communicator.context_->members();
  std::vector<ProcessId> ids;
  for (int rank = 0; rank < members.size; ++rank) {
    if (rank != members.rank) ids.push_back(members.flow(rank).id);
  }
  return ids;
}

std::set<ProcessId> Peers::dead_in(const Communicator& communicator) {
  Context& context = *communicator.context_;
  const std::lock_guard lock(data_mutex);
  const auto control = context.runtime.membership().lock();
  std::set<ProcessId> dead;
  for (const auto& [rank, status] : context.recovery().vote_state().losses) {
    if (status == PeerStatus::dead) dead.insert(process_in(context.members().flow(rank).id));
  }
  return dead;
}

void Peers::expel(const Communicator& communicator, std::span<const ProcessId> processes) {
  Membership& membership = communicator.context_->runtime.membership();
  const auto control = membership.lock();
  std::vector<std::pair<Contact*, PeerStatus>> contacts;
  for (const ProcessId id : processes)
    contacts.emplace_back(&membership.contacts()[id], PeerStatus::unreachable);
  membership.contacts().expel(contacts);
}

std::chrono::microseconds Peers::round_trip(const Communicator& communicator) {
  const std::lock_guard lock(data_mutex);
  return communicator.context_->members().round_trip();
}

}  // namespace ringlet
