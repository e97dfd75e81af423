// A peer's signs of life, and what follows from them.
#include "transport/peer.hpp"
#include "transport/shm_link.hpp"

namespace ringlet {

void Peer::check_link() {
  if (is_neighbour && died_) {
    if (channels_.empty() && !link_->front()) link<ShmLink>().let_go();
    return;
  }
  if (is_neighbour && !std::exchange(check_due_, false)) return;
  fault_ = link_->check_health();
  died_ = link_->proves_death();
  // The dismissal's message may have found the queue full. It evicted us before it could die.
  if (link_->is_evicted()) note_dismissal();
}

void Peer::note_time(Time now) {
  if (std::exchange(heard_by_then_, heard) != heard) last_heard_ = now;
  if (dismissed_us_ && !dismissed_us_at_) dismissed_us_at_ = now;
}

void Peer::watch(Time now, Time heartbeat) {
  check_soon();
  if (now - std::max(last_heard_, last_pinged_) < heartbeat || has_backlog()) return;
  last_pinged_ = now;
  ping();
}

void Peer::dismiss(Fate fate) {
  if (dismissed_as_ == Fate::present) {
    link_->evict();
    ++office_.dismissals;
  }
  dismissed_as_ = std::max(dismissed_as_, fate);
  send_answers();
}

void Peer::note_dismissal() {
  if (!std::exchange(dismissed_us_, true)) ++office_.dismissals;
}

void Peer::send_answers() {
  if (ping_to_answer_ != 0)
    send_short({.label = std::exchange(ping_to_answer_, 0), .kind = Kind::pong}, {});
  if (dismissed_as_ != Fate::present && in_touch && !std::exchange(knows_its_dismissal_, true))
    send_short({.kind = Kind::dismissal}, {});
}

// One that may have gone on without this process must not leave the count by ending afterwards.
Fate Peer::fate() const {
  if (dismissed_us_ || (dismissed_as_ == Fate::silent && !is_neighbour)) return Fate::silent;
  if (said_goodbye || died_) return Fate::dead;
  return std::max(dismissed_as_, fault_.empty() ? Fate::present : Fate::unreachable);
}

std::string_view Peer::fault() const {
  if (dismissed_us_) return "has given this process up";
  return said_goodbye && !fault_.empty() ? "left" : std::string_view(fault_);
}

}  // namespace ringlet
