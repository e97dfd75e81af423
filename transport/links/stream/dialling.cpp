#include "transport/links/stream/dialling.hpp"

#include "base/wire.hpp"
#include "transport/links/stream/switchboard.hpp"

namespace ringlet {

using namespace std::chrono_literals;

// An address that has worked gets a head start.
Dialling::Dialling(Path& path, Greeting greeting, Duration patience)
    : path_(path), greeting_(greeting), patience_(patience) {
  if (needs_spare_) return;
  if (has_favourite_) attempts_.push_back({path.proven.value_or(Offer()), start_});
  for (const Offer& offer : path.offers) {
    if (!has_favourite_) {
      attempts_.push_back({offer, start_});
    } else if (offer != path.proven) {
      attempts_.push_back({offer, start_ + 100ms + 2 * path.round_trip});
    }
  }
}

void Dialling::advance(Switchboard& switchboard, Instant now) {
  if (is_over()) return;
  if (needs_spare_ && attempts_.empty()) take_spare(switchboard, now);
  if (needs_spare_ && attempts_.empty()) return;
  for (Attempt& attempt : attempts_) {
    if (attempt.problem || attempt.is_answered) continue;
    const bool is_needless = has_favourite_ && attempts_[0].has_reached();
    if (attempt.connection || (now >= attempt.since && !is_needless))
      step(attempt, switchboard, now);
  }
  first_answer_ ? choose(now) : judge(now);
}

// A live process replaces its ended spares within kTimeToCallBack, so one that does not is dead.
// That proves nothing behind a NAT or a proxy, which may have stopped instead.
void Dialling::take_spare(const Switchboard& switchboard, Instant now) {
  if (path_.spares.empty()) {
    const bool is_gone = now - path_.spares_ended_at.value_or(now) > Switchboard::kTimeToCallBack;
    if (is_gone && !switchboard.may_be_proxied && !path_.is_behind_nat) state_ = State::refused;
    return;
  }
  std::unique_ptr<Connection>& spare = path_.spares.back();
  const SocketAddress address = spare->socket().peer_address().value_or(SocketAddress());
  attempts_.push_back({{address, true}, now, std::move(spare)});
  path_.spares.pop_back();
}

void Dialling::step(Attempt& attempt, Switchboard& switchboard, Instant now) {
  if (!attempt.connection) attempt.connection = switchboard.connect(attempt.offer.address);
  Connection& line = *attempt.connection;
  if (switchboard.take_event(line) ||
      (line.state() == Connection::State::open && !attempt.answer)) {
    if (line.advance() == Connection::State::open && !attempt.answer) {
      line.write(pack(greeting_));
      attempt.answer.emplace();
    }
    if (attempt.answer && line.fill(*attempt.answer, kGreetingBytes)) {
      if (attempt.answer != pack(greeting_.answer()))
        return give_up(attempt, "another program has the port", now);
      attempt.is_answered = true;
      first_answer_ = first_answer_.value_or(now);
      return;
    }
  }
  if (line.is_over()) return give_up(attempt, line.problem(), now);
  if (attempt.has_reached() && patience_ > 0s && now - attempt.since > patience_)
    give_up(attempt, "no answer", now);
}

void Dialling::give_up(Attempt& attempt, std::string problem, Instant now) {
  const std::unique_ptr<Connection> line = std::move(attempt.connection);
  const Connection::State state = line->state();
  const bool was_interrupted = line->error() == ECONNRESET || state == Connection::State::ended;
  was_rejected_ |= state == Connection::State::rejected;
  attempt.is_refused = state == Connection::State::refused && !attempt.offer.is_forwarded;
  attempt.problem = std::move(problem);
  // A probe has the last word on a path, so one reset must not decide it.
  if (is_probe_ && was_interrupted && now - start_ < 1s) attempt = {attempt.offer, now + 50ms};
  for (Attempt& other : attempts_) {
    if (has_favourite_) other.since = std::min(other.since, now);
  }
}

// Picks the best address that has answered, after a short wait for better ones. A probe waits for
// all addresses, and removes those that fail from the path.
void Dialling::choose(Instant now) {
  const auto best = std::ranges::find_if(attempts_, &Attempt::is_answered);
  const auto may_answer = [&](const Attempt& attempt) {
    const auto time = attempt.has_reached() ? 1s : 50ms + best->connection->round_trip();
    return attempt.connection && !attempt.is_answered && now < first_answer_.value_or(now) + time;
  };
  if (std::any_of(attempts_.begin(), is_probe_ ? attempts_.end() : best, may_answer)) return;
  if (!needs_spare_) path_.proven = best->offer;
  for (const Attempt& attempt : attempts_) {
    if (is_probe_ && !attempt.is_answered) std::erase(path_.offers, attempt.offer);
  }
  connection = std::move(best->connection);
  // A later connection may have waited behind our own data.
  if (const auto time = connection->round_trip(); path_.round_trip == 0s || time < path_.round_trip)
    path_.round_trip = time;
  attempts_.clear();
  state_ = State::answered;
}

void Dialling::judge(Instant now) {
  constexpr Duration kLongestRoundTrip = 900ms;  // Less than TCP waits before it tries again.
  const bool has_reached = std::ranges::any_of(attempts_, &Attempt::has_reached);
  const bool is_hopeless =
      std::ranges::all_of(attempts_, [](const Attempt& a) { return bool(a.problem); });
  const bool has_waited = !is_probe_ && !has_reached && now - start_ > kLongestRoundTrip;
  // Where no address has worked yet, any refusal counts.
  const bool is_refused = (is_hopeless || has_waited) &&
                          (has_favourite_ ? attempts_[0].is_refused
                                          : std::ranges::any_of(attempts_, &Attempt::is_refused));
  state_ = is_refused    ? State::refused
           : is_hopeless ? State::failed
           : has_reached ? State::reached
                         : State::connecting;
}

std::string Dialling::problem() const {
  std::vector<std::string> all(attempts_.size());
  std::ranges::transform(attempts_, all.begin(), [](const Attempt& attempt) {
    return fmt::format("{} ({})", attempt.offer.address.text(),
                       attempt.problem.value_or("no answer"));
  });
  if (all.empty()) return needs_spare_ ? "it has not called back" : "no address";
  return fmt::format("{}", fmt::join(all, ", "));
}

}  // namespace ringlet
