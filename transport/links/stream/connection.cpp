#include "transport/links/stream/connection.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/error.hpp"

namespace ringlet {
namespace {

/// TLS's record for a failed handshake. An end with a key and one without both understand it.
constexpr std::string_view kRejection("\x15\x03\x03\x00\x02\x02\x28", 7);
constexpr std::size_t kLongestHandshake = 16 << 10;
/// AES-GCM must change its key within 2^24 records, and a write makes at most nine.
constexpr std::uint64_t kWritesForOneKey = 1 << 14;

/// It appends to a string. OpenSSL's own writes to a socket would raise SIGPIPE, and would take a
/// system call for each record.
BIO* appending_to(std::string& bytes) {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "string");
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) -> long { return command == BIO_CTRL_FLUSH; });
    BIO_meth_set_write(made, [](BIO* bio, const char* data, int length) {
      try {
        static_cast<std::string*>(BIO_get_data(bio))->append(data, length);
        return length;
      } catch (const std::bad_alloc&) {
        return -1;
      }
    });
    return made;
  }();
  BIO* bio = BIO_new(method);
  if (bio == nullptr) return nullptr;
  BIO_set_data(bio, &bytes);
  BIO_set_init(bio, 1);
  return bio;
}

}  // namespace

Connection::Connection(const SocketAddress& address, std::shared_ptr<const SharedKey> key)
    : socket_(Socket::open(address)), state_(State::connecting), key_(std::move(key)) {
  if (!socket_ && is_short_of_descriptors(errno)) fail(ErrorCode::system, "{}", kFewDescriptors);
  const sockaddr_storage raw = address.raw();
  if (!socket_ ||
      (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&raw), sizeof raw) != 0 &&
       errno != EINPROGRESS)) {
    note_end(errno);
  }
}

Connection::Connection(Socket connected, std::shared_ptr<const SharedKey> key, bool is_caller)
    : socket_(std::move(connected)), state_(State::open), key_(std::move(key)) {
  if (key_) start_tls(is_caller);
}

Connection::~Connection() {
  if (resets_when_destroyed) vouch(false);
}

void Connection::start_tls(bool is_caller) {
  tls_ = {SSL_new(key_->context()), SSL_free};
  if (!tls_) return note_end(ENOMEM);
  SSL_set_bio(tls_.get(), BIO_new_socket(socket_.get(), BIO_NOCLOSE), appending_to(unsent_));
  // No certificate is trusted, so a server cannot show one in place of the key.
  if (is_caller) SSL_set_verify(tls_.get(), SSL_VERIFY_PEER, nullptr);
  is_caller ? SSL_set_connect_state(tls_.get()) : SSL_set_accept_state(tls_.get());
  state_ = State::securing;
}

Connection::State Connection::advance() {
  if (state_ == State::connecting) {
    int error = 0;
    socklen_t length = sizeof error;
    getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &length);
    const std::optional<SocketAddress> peer = socket_.peer_address();
    // The kernel may pick the very port that we call as our own, if nobody listens there.
    if (peer == socket_.own_address()) error = ECONNREFUSED;
    if (error != 0) note_end(error);
    if (error == 0 && peer) state_ = State::open;
    if (state_ == State::open && key_) start_tls(true);
  }
  if (state_ == State::securing) secure();
  flush();
  return state_;
}

void Connection::secure() {
  ERR_clear_error();
  const int result = SSL_do_handshake(tls_.get());
  if (result != 1) {
    note_tls_result(result);
  } else if (SSL_session_reused(tls_.get()) == 1) {  // Which says that it rests on the shared key.
    state_ = State::open;
  } else {
    reject();
  }
  if (state_ == State::securing && BIO_number_read(SSL_get_rbio(tls_.get())) > kLongestHandshake)
    reject();
}

void Connection::note_tls_result(int result) {
  const int error = errno;
  const int kind = SSL_get_error(tls_.get(), result);
  ERR_clear_error();  // The thread may be the program's, which may use OpenSSL too.
  if (kind == SSL_ERROR_WANT_READ) return;
  if (kind == SSL_ERROR_ZERO_RETURN) return note_end(0);
  if (kind == SSL_ERROR_SYSCALL) return note_end(error != 0 ? error : ECONNRESET);
  state_ == State::securing ? reject() : note_end(EBADMSG);
}

void Connection::reject() {
  if (unsent_.empty()) unsent_ = kRejection;
  flush();
  state_ = State::rejected;
}

// A failed write may have consumed a reset's error, and a read then sees an orderly end. So an
// earlier error counts.
void Connection::note_end(int error) {
  if (error != 0) error_ = error;
  state_ = error_ == 0 ? State::ended : error_ == ECONNREFUSED ? State::refused : State::broken;
}

std::string Connection::problem() const {
  if (state_ == State::rejected) return "the two ends do not have the same key";
  return state_ == State::ended ? "the connection was closed" : errno_text(error_);
}

void Connection::write(std::string_view bytes, std::string_view more) {
  if (state_ != State::open || error_ != 0) return;
  if (tls_) {
    if (++writes_ % kWritesForOneKey == 0) SSL_key_update(tls_.get(), SSL_KEY_UPDATE_NOT_REQUESTED);
    for (const std::string_view part : {bytes, more}) {
      std::size_t taken = 0;
      if (part.empty() || SSL_write_ex(tls_.get(), part.data(), part.size(), &taken) == 1) continue;
      ERR_clear_error();
      return note_end(ENOMEM);
    }
    return flush();
  }
  std::size_t taken = 0;
  if (unsent_.empty()) {
    iovec parts[] = {{const_cast<char*>(bytes.data()), bytes.size()},
                     {const_cast<char*>(more.data()), more.size()}};
    const msghdr message{nullptr, 0, parts, 2, nullptr, 0, 0};
    const ssize_t sent = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return void(error_ = errno);
    taken = std::max<ssize_t>(sent, 0);
  }
  try {
    unsent_.append(bytes.substr(std::min(taken, bytes.size())));
    unsent_.append(more.substr(taken - std::min(taken, bytes.size())));
  } catch (const std::bad_alloc&) {  // Nothing may follow half a message.
    note_end(ENOMEM);
  }
}

void Connection::flush() {
  while (sent_ < unsent_.size() && error_ == 0) {
    const ssize_t sent = send(socket_.get(), &unsent_[sent_], unsent_.size() - sent_, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return;
    if (sent < 0) error_ = errno;
    if (sent > 0) sent_ += sent;
  }
  if (error_ != 0) return;
  unsent_.clear();
  sent_ = 0;
}

bool Connection::is_delivered() const {
  int bytes = 0;
  return is_flushed() && (ioctl(socket_.get(), SIOCOUTQ, &bytes) != 0 || bytes == 0);
}

std::size_t Connection::read(std::span<std::byte> room) {
  if (state_ != State::open) return 0;
  if (tls_) {
    std::size_t got = 0;
    ERR_clear_error();
    if (SSL_read_ex(tls_.get(), room.data(), room.size(), &got) != 1) note_tls_result(0);
    return got;
  }
  const ssize_t got = recv(socket_.get(), room.data(), room.size(), 0);
  if (got == 0 || (got < 0 && errno != EAGAIN)) note_end(got == 0 ? 0 : errno);
  if (got <= 0) return 0;
  const auto first = static_cast<int>(room[0]);
  if (std::exchange(has_read_, true) || (first != SSL3_RT_HANDSHAKE && first != SSL3_RT_ALERT))
    return got;
  reject();
  return 0;
}

// In pieces, so that memory follows what arrives rather than what a header claims.
bool Connection::fill(std::string& inbox, std::size_t bytes) {
  std::array<std::byte, 16 << 10> piece;
  while (inbox.size() < bytes) {
    const std::size_t got = read({piece.data(), std::min(piece.size(), bytes - inbox.size())});
    if (got == 0) return false;
    inbox.append(reinterpret_cast<const char*>(piece.data()), got);
  }
  return true;
}

bool Connection::has_read_ahead() const { return tls_ && SSL_pending(tls_.get()) > 0; }

void Connection::read_in_bulk() {
  if (!tls_) return;
  SSL_free_buffers(tls_.get());
  SSL_set_default_read_buffer_len(tls_.get(), 128 << 10);
  SSL_set_read_ahead(tls_.get(), 1);
}

short Connection::events() const {
  return state_ == State::connecting || !is_flushed() ? POLLIN | POLLOUT : POLLIN;
}

std::chrono::microseconds Connection::round_trip() const {
  tcp_info info{};
  socklen_t length = sizeof info;
  getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &length);
  return std::chrono::microseconds(std::min(info.tcpi_min_rtt, info.tcpi_rtt));
}

void Connection::vouch(bool ends_in_order) const {
  socket_.set(SOL_SOCKET, SO_LINGER, linger{ends_in_order ? 0 : 1, 0});
}

}  // namespace ringlet
