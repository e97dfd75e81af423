// A peer's signs of life, and what follows from them.
#include "transport/flow/flow.hpp"
#include "transport/links/shm_link.hpp"

namespace ringlet {

void Flow::check_link() {
  if (is_neighbour && died_) {
    if (channels_.empty() && !link_->front()) link<ShmLink>().let_go();
    return;
  }
  if (is_neighbour && !std::exchange(check_due_, false)) return;
  fault_ = link_->check_health();
  died_ = link_->proves_death();
  // The expulsion's message may have found the queue full. It evicted us before it could die.
  if (link_->is_evicted()) note_expulsion();
}

void Flow::note_time(Time now) {
  if (std::exchange(heard_by_then_, heard) != heard) last_heard_ = now;
  if (expelled_us_ && !expelled_us_at_) expelled_us_at_ = now;
}

void Flow::watch(Time now, Time heartbeat) {
  check_soon();
  if (now - std::max(last_heard_, last_pinged_) < heartbeat || has_backlog()) return;
  last_pinged_ = now;
  ping();
}

void Flow::expel(PeerStatus status) {
  if (expelled_as_ == PeerStatus::present) {
    link_->evict();
    ++office_.expulsions;
  }
  expelled_as_ = std::max(expelled_as_, status);
  send_answers();
}

void Flow::note_expulsion() {
  if (!std::exchange(expelled_us_, true)) ++office_.expulsions;
}

void Flow::send_answers() {
  if (ping_to_answer_ != 0)
    send_short({.label = std::exchange(ping_to_answer_, 0), .kind = Kind::pong}, {});
  if (expelled_as_ != PeerStatus::present && in_touch && !std::exchange(knows_its_expulsion_, true))
    send_short({.kind = Kind::expulsion}, {});
}

// One that may have gone on without this process must not leave the count by ending afterwards.
PeerStatus Flow::status() const {
  if (expelled_us_ || (expelled_as_ == PeerStatus::silent && !is_neighbour))
    return PeerStatus::silent;
  if (said_goodbye || died_) return PeerStatus::dead;
  return std::max(expelled_as_, fault_.empty() ? PeerStatus::present : PeerStatus::unreachable);
}

std::string_view Flow::fault() const {
  if (expelled_us_) return "has given this process up";
  return said_goodbye && !fault_.empty() ? "left" : std::string_view(fault_);
}

}  // namespace ringlet
