#include "transport/links/stream/stream_link.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/epoll.h>

#include "base/error.hpp"

namespace ringlet {

bool StreamLinks::progress() {
  const bool has_new = switchboard_.has_data();
  if (has_new) {
    for (auto& [peer, connection] : switchboard_.take_data()) {
      connection->resets_when_destroyed = true;
      if (links_.contains(peer)) links_[peer]->adopt(std::move(connection));
    }
  }
  if (owners_.empty()) return has_new;
  const std::vector<int> ready = events_.take();
  const bool has_work = !ready.empty() || !chores_.empty();
  for (const int socket : ready) on_event(socket);
  while (!chores_.empty()) do_chores();
  return has_new || has_work;
}

void StreamLinks::on_event(int socket) {
  if (owners_.contains(socket)) owners_[socket]->on_event(socket);
}

bool StreamLinks::arm() const {
  if (!owners_.empty()) switchboard_.ring_on(events_.fd());
  return chores_.empty();
}

bool StreamLinks::is_worth_a_chore(std::size_t bytes) const {
  constexpr std::size_t kFewestBytes = 32 << 10;
  return bytes >= kFewestBytes && workers_ != nullptr && workers_->size() > 0;
}

void StreamLinks::do_chores() {
  std::vector<std::pair<int, Chore>> due(chores_.begin(), chores_.end());
  std::vector<char> has_more(due.size());
  chores_.clear();
  workers_->run(due.size(), [&](std::size_t i) { has_more[i] = due[i].second() ? 1 : 0; });
  for (std::size_t i = 0; i < due.size(); ++i) {
    if (has_more[i] != 0) on_event(due[i].first);
  }
}

StreamLink::StreamLink(StreamLinks& all, std::shared_ptr<Path> path)
    : all_(all), path_(std::move(path)) {
  all.links_[path_->id] = this;
}

StreamLink::~StreamLink() {
  all_.links_.erase(path_->id);
  StreamLink::cancel();
  for (Incoming& incoming : incoming_) close(std::move(incoming.connection));
}

void StreamLink::watch(const Connection& connection, std::uint32_t mask) {
  all_.owners_[connection.socket().get()] = this;
  all_.events_.watch(connection.socket().get(), mask | EPOLLET);
}

void StreamLink::close(std::unique_ptr<Connection> connection) {
  all_.owners_.erase(connection->socket().get());
  all_.chores_.erase(connection->socket().get());
}

void StreamLink::cancel() {
  for (Outgoing& outgoing : std::exchange(outgoing_, {})) close(std::move(outgoing.connection));
  diallings_.clear();
  dialled_ = 0;
  down_.clear();
}

// If a further connection cannot be made, the link does without it.
void StreamLink::connect() {
  const auto lock = all_.switchboard_.lock();
  try {
    for (; dialled_ < spread_; ++dialled_)
      diallings_.push_back(all_.switchboard_.dial(*path_, Purpose::data));
  } catch (const Error&) {
    if (dialled_ == 0) down_ = kFewDescriptors;
    dialled_ = spread_;
  }
  std::erase_if(diallings_, [&](const std::shared_ptr<Dialling>& dialling) {
    if (dialling->connection) {
      all_.switchboard_.stop_watching(*dialling->connection);
      watch(*dialling->connection, EPOLLIN | EPOLLOUT);
      // With this limit, a connection takes a message only as it drains earlier ones. So the faster
      // of several gets more, and no message waits long behind others.
      dialling->connection->socket().set(IPPROTO_TCP, TCP_NOTSENT_LOWAT,
                                         int{2 * kLongestRemoteMessage});
      outgoing_.push_back({std::move(dialling->connection)});
    } else if (dialling->is_over() && outgoing_.empty()) {
      down_ = dialling->problem();
    }
    return dialling->is_over();
  });
}

bool StreamLink::send(const Header& header, const Region& region, Stamp stamp) {
  if (down_.empty() && (dialled_ < spread_ || !diallings_.empty())) connect();
  const std::size_t count = down_.empty() ? std::min(spread_, outgoing_.size()) : 0;
  for (std::size_t turn = 0; turn < count; ++turn) {
    const std::size_t index = (next_ + turn) % count;
    Outgoing& outgoing = outgoing_[index];
    Connection* connection = outgoing.connection.get();
    if (all_.chores_.contains(connection->socket().get())) all_.do_chores();
    if (!connection->is_flushed()) continue;
    const auto write = [connection, preface = Preface{stamp, header}, region] {
      connection->write({reinterpret_cast<const char*>(&preface), sizeof preface},
                        {reinterpret_cast<const char*>(region.data), preface.header.length});
      return false;
    };
    if (all_.is_worth_a_chore(header.length)) {
      all_.chores_.emplace(connection->socket().get(), write);
    } else {
      write();
    }
    outgoing.last = stamp.number != 0 ? ++sent_ : sent_ + 1;
    if (header.length > kInlineBytes) next_ = index + 1;
    return true;
  }
  return false;
}

LinkState StreamLink::poll() {
  std::size_t sending = 0;
  for (const auto& [connection, last] : outgoing_) {
    if (!connection->is_flushed() || all_.chores_.contains(connection->socket().get()))
      sending = std::max(sending, sent_ + 1 - last);
    if (connection->is_over() && down_.empty()) down_ = connection->problem();
  }
  return {sending, false, down_};
}

// Drops the oldest connection if there are too many. The other process replaces all of its
// connections at once, so only the newest are in use.
void StreamLink::adopt(std::unique_ptr<Connection> connection) {
  if (incoming_.size() == 2 * std::size_t{kMostConnections}) {
    close(std::move(incoming_.front().connection));
    incoming_.pop_front();
  }
  Incoming& incoming = incoming_.emplace_back(Incoming{std::move(connection)});
  incoming.rest = std::as_writable_bytes(std::span(&incoming.preface, 1));
  incoming.connection->read_in_bulk();
  watch(*incoming.connection, EPOLLIN);
}

void StreamLink::on_event(int socket) {
  const auto has_it = [&](const auto& entry) { return entry.connection->socket().get() == socket; };
  if (const auto outgoing = std::ranges::find_if(outgoing_, has_it); outgoing != outgoing_.end()) {
    std::string stray;
    outgoing->connection->advance();
    if (outgoing->connection->fill(stray, 1)) down_ = "the other end wrote out of turn";
    return;
  }
  const auto incoming = std::ranges::find_if(incoming_, has_it);
  if (incoming == incoming_.end() || read(*incoming)) return;
  close(std::move(incoming->connection));
  incoming_.erase(incoming);
}

bool StreamLink::Incoming::fill() {
  for (std::size_t got = 1; got > 0 && !rest.empty();)
    rest = rest.subspan(got = connection->read(rest));
  return rest.empty();
}

bool StreamLink::read(Incoming& incoming) try {
  for (auto& [connection, preface, message, rest] = incoming;;) {
    if (all_.is_worth_a_chore(rest.size()) && !connection->is_over() &&
        message.front().flaw == Flaw::none) {
      all_.chores_[connection->socket().get()] = [&incoming] {
        return incoming.fill() || incoming.connection->is_over();
      };
      return true;
    }
    if (!rest.empty()) {
      if (!incoming.fill()) return !connection->is_over();
    } else if (!message.empty()) {
      // A dummy header wakes the flow. With the real one, the flow would hand out a place in the
      // caller's memory, which this link does not use.
      on_arrival({.kind = Kind::credit}, {});
      arrived_.splice(arrived_.end(), message);
      rest = std::as_writable_bytes(std::span(&preface, 1));
    } else {
      if (preface.header.length > kLongestRemoteMessage) return false;
      rest = begin_message(incoming);
    }
  }
} catch (const std::bad_alloc&) {
  return false;
}

/// Starts the message whose preface has been read, and returns where its bytes go.
std::span<std::byte> StreamLink::begin_message(Incoming& incoming) {
  static std::array<std::byte, kLongestRemoteMessage> nowhere;
  Message& message = incoming.message.emplace_back();
  message.header = incoming.preface.header;
  message.stamp = incoming.preface.stamp;
  const std::size_t length = message.header.length;
  try {
    if (length > kInlineBytes) message.region = acquire(length);
  } catch (const OutOfMemory&) {
    message.flaw = Flaw::no_memory;
    return {nowhere.data(), length};
  }
  return {const_cast<std::byte*>(message.data()), length};
}

bool StreamLink::receive(Message& message) {
  if (arrived_.empty()) return false;
  message = std::move(arrived_.front());
  arrived_.pop_front();
  return true;
}

}  // namespace ringlet
