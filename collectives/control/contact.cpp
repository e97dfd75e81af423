#include "collectives/control/contact.hpp"

#include "base/wire.hpp"

namespace ringlet {

using namespace std::chrono_literals;
using State = Stream::State;

std::optional<Letter> Letter::take(std::string_view& bytes) {
  constexpr std::size_t kBeforeLength = sizeof signal + sizeof number;
  constexpr std::size_t kBeforeBody = kBeforeLength + sizeof(std::uint32_t);
  constexpr std::size_t kLongestBody = std::size_t{4} << 20;
  if (bytes.size() < kBeforeBody) return std::nullopt;
  const std::size_t length = unpack<std::uint32_t>(bytes.substr(kBeforeLength));
  if (length > kLongestBody) fail(ErrorCode::system, "a control message is damaged");
  if (bytes.size() < kBeforeBody + length) return std::nullopt;
  return unpack<Letter>(std::exchange(bytes, bytes.substr(kBeforeBody + length)));
}

void Contact::set_route(bool is_neighbour, Dial dial) {
  is_neighbour_ = is_neighbour;
  if (!is_neighbour) {
    dial_ = std::move(dial);
    return;
  }
  out_ = dial({});
  greet();
  want();
}

void Contact::adopt(std::unique_ptr<Stream> stream, std::string bytes) {
  if (has_ended_) return;
  read();
  in_ = std::move(stream);
  unread_ = std::move(bytes);
  was_vouched_for_ = false;
  next_dial_ = {};
  want();
}

void Contact::want() {
  if (!is_active_) state_.active.push_back(this);
  is_active_ = true;
  wanted_until_ = state_.now + 1min;
}

bool Contact::poll() {
  const bool heard = read();
  if (has_ended_) return heard;
  if (!is_neighbour_) connect();
  if (!unconfirmed_.empty() && !silent_since_) ping();
  return flush() || heard;
}

void Contact::send(Signal signal, std::uint64_t number, std::string body) {
  if (has_ended_) return;
  const Letter letter{signal, number, std::move(body)};
  if (!is_neighbour_) unconfirmed_ += pack(letter);
  write(letter);
}

void Contact::tell(const Letter& letter) {
  constexpr std::size_t kMostUnsent = std::size_t{4} << 20;
  const bool is_silent = state_.now - silent_since_.value_or(state_.now) > 2s;
  if (!has_ended_ && !is_silent && expelled_as == PeerStatus::present &&
      unsent_.size() < kMostUnsent)
    write(letter);
}

void Contact::announce(std::span<const ProcessId> expelled) {
  if (!out_) return;  // The next stream's hello lists all expelled processes.
  write({Signal::hello, 0,
         pack(Hello{own_id(), id, state_.redial_time, {expelled.begin(), expelled.end()}})});
  if (!unsent_.empty()) out_->vouch(vouches_ = false);
}

// Only a stream between hosts can lose a ping.
void Contact::watch(Duration heartbeat) {
  check_soon();
  const bool due = !last_sign_ || state_.now - *last_sign_ >= heartbeat;
  if (due && !(is_neighbour_ && silent_since_)) ping();
}

void Contact::ping() {
  last_sign_ = state_.now;
  if (!silent_since_) silent_since_ = state_.now;
  write({Signal::ping, confirmed_ + unconfirmed_.size(), {}});
}

void Contact::write(const Letter& letter) {
  want();
  if (out_) unsent_ += pack(letter);
  flush();
}

bool Contact::flush() {
  if (!out_ || unsent_.empty()) return false;
  const std::size_t taken = out_->write(unsent_);
  unsent_.erase(0, taken);
  if (unsent_.empty() && !vouches_) {
    out_->vouch(vouches_ = true);
    // Keep the least round trip, since a later stream's may include queueing behind our own data.
    if (round_trip_ == 0us || out_->round_trip() < round_trip_) round_trip_ = out_->round_trip();
    time_to_set_up_ = out_->time_to_set_up();
  }
  return taken > 0;
}

bool Contact::is_flushed() const {
  return (out_ && unsent_.empty()) || refuses_ || has_ended_ || expelled_as != PeerStatus::present;
}

bool Contact::read() {
  Stream* stream = is_neighbour_ ? out_.get() : in_.get();
  if (stream == nullptr) return false;
  State state = stream->read(unread_, std::exchange(is_check_due_, false) || said_goodbye_);
  std::string_view rest = unread_;
  try {
    while (auto letter = Letter::take(rest)) take_in(std::move(*letter));
  } catch (const Error&) {
    rest = {};
    if (!is_neighbour_) state = State::broken;
  }
  const bool moved = rest.size() != unread_.size();
  unread_.erase(0, unread_.size() - rest.size());
  if (state != State::open) {
    was_vouched_for_ = state == State::ended;
    in_.reset();
    next_dial_ = pause_ = {};
    want();
  }
  if (is_neighbour_ ? state != State::open : said_goodbye_) end();
  return moved || state != State::open;
}

void Contact::take_in(Letter letter) {
  was_heard_ = true;
  last_sign_ = state_.now;
  silent_since_.reset();
  if (letter.signal == Signal::hello) {
    const auto hello = unpack<Hello>(letter.body);
    state_.redial_time = std::clamp<Duration>(hello.redial_time, 20ms, state_.redial_time);
    expelled_.insert(hello.expelled.begin(), hello.expelled.end());
    if (!expelled_.contains(own_id()) || expelled_us_at_) return;
    expelled_us_at_ = state_.now;
    ++state_.expulsions;
  } else if (letter.signal == Signal::ping) {
    write({Signal::pong, letter.number, {}});
    if (!out_) owed_pong_ = letter.number;
  } else if (letter.signal == Signal::pong) {
    ++answers_;
    pause_ = {};
    if (letter.number > confirmed_)
      unconfirmed_.erase(0, letter.number - std::exchange(confirmed_, letter.number));
  } else if (letter.signal == Signal::goodbye) {
    said_goodbye_ = true;
  } else {
    state_.letters.emplace_back(this, std::move(letter));
  }
}

void Contact::connect() {
  constexpr Duration kLongestRoundTrip = 4s;
  std::string stray;
  if (out_ && out_->read(stray, false) == State::open && stray.empty()) return;
  if (std::exchange(out_, nullptr)) {
    note_failure();
    want();
  }
  for (Attempt& attempt : attempts_) {
    const State state = attempt.stream ? attempt.stream->read(stray, false) : State::connecting;
    if (state == State::connecting) continue;
    refuses_ = state == State::refused;
    if (state == State::open) {
      out_ = std::move(attempt.stream);
      attempts_ = {};
      return greet();
    }
    attempt = {};
    note_failure();
  }
  // An orderly end alone proves no death, since a proxy may close a living process's connection. So
  // the port must also refuse a new one.
  if (refuses_ && was_vouched_for_) return end();
  if (state_.now > wanted_until_) attempts_ = {};
  if (!dial_ || state_.now < next_dial_ || state_.now > wanted_until_) return;
  const bool waits = attempts_[0].stream && state_.now - attempts_[0].since < kLongestRoundTrip;
  attempts_[waits ? 1 : 0] = {dial_(2 * state_.redial_time), state_.now};
  next_dial_ = state_.now + state_.redial_time;
}

void Contact::greet() {
  vouches_ = false;
  unsent_ = pack(Letter{Signal::hello, 0,
                        pack(Hello{own_id(), id, state_.redial_time, state_.expelled})}) +
            unconfirmed_;
  if (const auto number = std::exchange(owed_pong_, {})) write({Signal::pong, *number, {}});
  is_neighbour_ ? void(flush()) : ping();
}

void Contact::note_failure() {
  next_dial_ = state_.now + pause_;
  pause_ = std::min<Duration>(2 * pause_ + 10ms, state_.redial_time);
}

void Contact::end() {
  has_ended_ = true;
  out_.reset();
  in_.reset();
  attempts_ = {};
}

PeerNews Contact::news() const {
  return {expelled_as != PeerStatus::present,
          expelled_us_at_.has_value(),
          said_goodbye_,
          refuses_ && !was_heard_,
          has_ended_,
          round_trip_};
}

}  // namespace ringlet
