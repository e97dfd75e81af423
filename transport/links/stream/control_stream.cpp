#include "transport/links/stream/control_stream.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>

namespace ringlet {

using namespace std::chrono_literals;

ControlStream::ControlStream(Switchboard& switchboard, std::unique_ptr<Connection> connection)
    : switchboard_(switchboard), connection_(std::move(connection)) {
  connection_->vouch(false);
}

ControlStream::ControlStream(Switchboard& switchboard, std::shared_ptr<Path> path,
                             Duration patience)
    : switchboard_(switchboard), path_(std::move(path)), patience_(patience) {
  const auto lock = switchboard.lock();
  const auto round_trip = path_->round_trip == 0s ? 500ms : path_->round_trip;
  dialling_ = switchboard.dial(*path_, Purpose::control,
                               patience + std::chrono::ceil<Duration>(200ms + 4 * round_trip));
}

// The stream counts as open once a host has accepted the call, but takes no bytes until the
// greeting is answered.
Stream::State ControlStream::finish_dialling() {
  const auto lock = switchboard_.lock();
  const Dialling::State state = dialling_->state();
  if (state == Dialling::State::connecting) return State::connecting;
  if (state == Dialling::State::refused) return State::refused;
  if (state == Dialling::State::failed) return State::broken;
  if (state == Dialling::State::reached) return State::open;
  connection_ = std::move(std::exchange(dialling_, nullptr)->connection);
  switchboard_.watch(*connection_);
  connection_->vouch(false);
  // TCP's own retries back off during a cut, and may notice its end late. So the connection times
  // out, and a new one is made.
  const auto limit = std::max(patience_, std::chrono::ceil<Duration>(2 * path_->round_trip));
  connection_->socket().set(IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(limit.count()));
  return State::open;
}

// Bytes count as taken only once they are with the kernel. Until then the caller offers them again.
std::size_t ControlStream::write(std::string_view bytes) {
  if (!connection_ || connection_->advance() != Connection::State::open) return 0;
  if (being_written_ == 0) {
    being_written_ = std::min<std::size_t>(bytes.size(), 64 << 10);
    connection_->write(bytes.substr(0, being_written_));
  }
  return connection_->is_flushed() ? std::exchange(being_written_, 0) : 0;
}

Stream::State ControlStream::read(std::string& bytes, bool /*thorough*/) {
  if (!connection_) return finish_dialling();
  auto lock = switchboard_.lock();
  const bool has_event = switchboard_.take_event(*connection_);
  lock.unlock();
  if (has_event) connection_->fill(bytes, SIZE_MAX);
  if (!connection_->is_over()) return State::open;
  return connection_->state() == Connection::State::ended ? State::ended : State::broken;
}

void ControlStream::vouch(bool is_complete) {
  if (connection_) connection_->vouch(is_complete);
}

std::chrono::microseconds ControlStream::round_trip() const {
  const auto lock = switchboard_.lock();
  return path_->round_trip;
}

// Both directions need a stream, and a round trip may be half as long again as the one measured.
Duration ControlStream::time_to_set_up() const {
  const auto lock = switchboard_.lock();
  const auto greeting = (switchboard_.key() != nullptr ? 6 : 3) * path_->round_trip;
  const bool is_one_way = !path_->can_be_called || !path_->can_call_us;
  return std::chrono::ceil<Duration>(is_one_way ? 2 * greeting + Switchboard::kTimeToCallBack
                                                : greeting);
}

}  // namespace ringlet
