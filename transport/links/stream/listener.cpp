#include "transport/links/stream/listener.hpp"

#include <sys/epoll.h>

#include <algorithm>

namespace ringlet {

void Listener::add(Socket listening) {
  events_.watch(sockets_.emplace_back(std::move(listening)).get(), EPOLLIN);
}

std::vector<Caller> Listener::take(std::size_t expected, Instant now) {
  if (std::exchange(is_short_, false)) {
    for (const Socket& socket : sockets_) events_.watch(socket.get(), EPOLLIN);
  }
  const std::vector<int> ready = events_.take();
  const auto is_ready = [&](const Socket& socket) {
    return std::ranges::count(ready, socket.get()) > 0;
  };
  std::vector<Caller> callers;
  for (auto stranger = strangers_.begin(); stranger != strangers_.end();) {
    const bool is_late = now - stranger->since > kTimeToGreet;
    const bool has_gone = is_ready(stranger->connection->socket()) && hear(*stranger, callers);
    stranger = has_gone || is_late ? strangers_.erase(stranger) : std::next(stranger);
  }
  for (const Socket& socket : sockets_) {
    if (!is_ready(socket)) continue;
    const std::size_t share = sysconf(_SC_OPEN_MAX) / 4;  // Of the process's descriptors.
    accept(socket, std::min(kMostStrangers, share) + expected, callers);
  }
  return callers;
}

// A few at a time, so that a flood neither holds up the thread nor pushes out a caller unheard.
void Listener::accept(const Socket& listening, std::size_t most, std::vector<Caller>& callers) {
  for (int turn = 0; turn < 16; ++turn) {
    Socket socket = listening.accept();
    if (!socket && !is_short_of_descriptors(errno)) return;
    if (!socket && strangers_.empty()) {
      is_short_ = true;
      return events_.ignore(listening.get());
    }
    if (!socket || strangers_.size() >= most) strangers_.pop_front();
    if (!socket) continue;
    events_.watch(socket.get(), EPOLLIN);
    Stranger stranger{{std::make_unique<Connection>(std::move(socket), key)},
                      Instant::clock::now()};
    if (!hear(stranger, callers)) strangers_.push_back(std::move(stranger));
  }
}

bool Listener::hear(Stranger& stranger, std::vector<Caller>& callers) {
  Connection& connection = *stranger.connection;
  connection.advance();
  if (!connection.fill(stranger.greeting, kGreetingBytes)) return connection.is_over();
  events_.ignore(connection.socket().get());
  callers.push_back(std::move(stranger));
  return true;
}

}  // namespace ringlet
