#include "transport/flow/transport.hpp"

#include "base/hash.hpp"

namespace ringlet {

Transport::Transport(std::function<bool(std::uint64_t)> has_ended)
    : id_(random_id()), mailbox_(Mailbox::create(id_)) {
  office_.has_ended = std::move(has_ended);
  if (!mailbox_) return;
  mailbox_->layout().pid = getpid();
  mailbox_->layout().address_of_id = reinterpret_cast<std::uintptr_t>(&id_);
}

Flow* Transport::find(std::uint64_t id) {
  const auto found = peers_.find(id);
  return found == peers_.end() ? nullptr : &found->second;
}

void Transport::add_neighbour(std::uint64_t id, const std::string& host_name, MailboxView mailbox,
                              bool single_copy) {
  if (peers_.contains(id)) return;
  auto link = std::make_unique<ShmLink>(*mailbox_, id_, std::move(mailbox), id, buffers());
  if (single_copy) link->accept_private_loans();
  peers_.try_emplace(id, host_name, std::move(link), true, office_);
}

void Transport::add_remote(std::uint64_t id, const std::string& host_name) {
  if (!peers_.contains(id))
    peers_.try_emplace(id, host_name, network_->add_link(id), false, office_);
}

void Transport::start_network(const std::string& devices) {
  network_ = std::make_unique<Network>(id_, devices, buffers());
}

bool Transport::serve() {
  bool moved = network_ && network_->progress();
  for (auto& [id, peer] : peers_) moved |= peer.serve();
  return moved;
}

void Transport::check_links() {
  constexpr int kTicksPerRound = 50;
  const bool all = ++checks_ % kTicksPerRound == 0 || (mailbox_ && mailbox_->layout().dry);
  for (auto& [id, peer] : peers_) {
    if (all) peer.check_soon();
    peer.check_link();
  }
}

void Transport::note_time(Flow::Time now) {
  for (auto& [id, peer] : peers_) peer.note_time(now);
}

// To one that was given up, a goodbye would be proof that this process has left the count.
void Transport::say_goodbye(std::string_view notice) {
  for (auto& [id, peer] : peers_) {
    if (peer.expelled_as() != PeerStatus::present || !(peer.is_neighbour || peer.in_touch))
      continue;
    peer.notify(0, notice);
    // The end of a connection can overtake its last messages, and would pass for a death.
    if (!peer.is_neighbour) peer.ping();
  }
}

bool Transport::settled() {
  return std::ranges::all_of(peers_, [](auto& entry) {
    Flow& peer = entry.second;
    const bool arrived = peer.is_neighbour ? !peer.has_backlog() : peer.has_answered();
    return arrived || peer.status() != PeerStatus::present || !peer.link().check_health().empty();
  });
}

void Transport::close() {
  office_.posts.clear();
  peers_.clear();
  network_.reset();
  if (!mailbox_) return;
  mailbox_->segment().unlink();
  Segment::reclaim();
}

}  // namespace ringlet
