// Requests and answers are lines of NAME=VALUE words. A rank has one connection to the launcher,
// which it shares with any MPI in the process.
#include "transport/connect/bootstrap/pmi.hpp"

#include <dlfcn.h>
#include <fcntl.h>

#include <charconv>
#include <climits>
#include <filesystem>

#include "base/text.hpp"
#include "transport/connect/bootstrap/deadline.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kPiece = 400;  // In hexadecimal and with its key, it fits PMI's line of 1024.

[[noreturn]] void refuse(std::string_view what) {
  fail(ErrorCode::startup,
       "the launcher's PMI server {}; check that every rank is alive and calls init within "
       "RINGLET_TIMEOUT, and before MPI_Finalize",
       what);
}

std::string value_in(std::string_view line, std::string_view name) {
  for (const std::string_view word : split(line, ' ')) {
    if (word.substr(0, word.find('=')) == name) return std::string(word.substr(name.size() + 1));
  }
  return {};
}

bool mpi_has_started() {
  const auto ask = reinterpret_cast<int (*)(int*)>(dlsym(RTLD_DEFAULT, "PMPI_Initialized"));
  int started = 0;
  if (ask != nullptr) ask(&started);
  return started != 0;
}

class Server {
 public:
  explicit Server(Descriptor socket) : socket_(std::move(socket)) {}

  std::string ask(std::string_view request, Duration timeout = 30s) {
    const std::string line = fmt::format("cmd={}\n", request);
    if (::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL) != std::ssize(line))
      refuse("has hung up");
    std::string answer = read_line(timeout);
    if (const std::string code = value_in(answer, "rc"); !code.empty() && code != "0")
      refuse(fmt::format("answered '{}'", answer));
    return answer;
  }

  std::string read_line(Duration timeout = 30s) {
    const Deadline deadline(timeout);
    while (unread_.find('\n') == unread_.npos) {
      pollfd readable[] = {{socket_.get(), POLLIN, 0}};
      if (!deadline.wait(readable)) refuse("did not answer in " + format_duration(timeout));
      std::array<char, 1024> bytes{};
      const ssize_t count = recv(socket_.get(), bytes.data(), bytes.size(), 0);
      if (count <= 0 || unread_.size() > kMaxExchangeBytes) refuse("has hung up");
      unread_.append(bytes.data(), count);
    }
    std::string line = unread_.substr(0, unread_.find('\n'));
    unread_.erase(0, line.size() + 1);
    return line;
  }

  void greet() {
    ask("init pmi_version=1 pmi_subversion=1");
    store_ = value_in(ask("get_my_kvsname"), "kvsname");
  }

  /// A piece that is shorter than kPiece is the last.
  void put(const std::string& key, std::string_view bytes) {
    for (std::size_t at = 0; at <= bytes.size(); at += kPiece) {
      const std::string_view piece = bytes.substr(at, kPiece);
      ask(fmt::format("put kvsname={} key={}-{} value=x{:02x}", store_, key, at,
                      fmt::join(std::vector<std::uint8_t>(piece.begin(), piece.end()), "")));
    }
  }

  std::string get(const std::string& key, int rank) {
    std::string bytes;
    for (std::size_t at = 0; at == bytes.size(); at += kPiece) {
      const std::string text =
          value_in(ask(fmt::format("get kvsname={} key={}-{}", store_, key, at)), "value");
      for (std::size_t i = 1; i + 2 <= text.size(); i += 2) {
        std::uint8_t byte = 0;
        std::from_chars(&text[i], &text[i + 2], byte, 16);
        bytes += static_cast<char>(byte);
      }
      check_exchange_length(rank, bytes.size());
    }
    return bytes;
  }

  int rank = 0;
  int size = 1;

 private:
  Descriptor socket_;
  std::string unread_;
  std::string store_;
};

// The process's connection to the launcher. It is never destroyed, since the exit handler needs it.
Server* connection = nullptr;
pid_t owner = 0;

void say_goodbye(Server& server) try {
  server.ask("finalize", 2s);
} catch (const Error&) {  // A child has said it for this rank.
}

std::optional<sockaddr_storage> peer_of(int fd) {
  sockaddr_storage address{};
  socklen_t length = sizeof address;
  if (getpeername(fd, reinterpret_cast<sockaddr*>(&address), &length) != 0) return std::nullopt;
  return address;
}

std::unique_ptr<Server> from_descriptor() {
  const auto number = environment("PMI_FD");
  if (!number) return nullptr;
  const int fd = parse_int(*number, 0, INT_MAX);
  if (peer_of(fd).value_or(sockaddr_storage{}).ss_family != AF_UNIX) return nullptr;
  auto server = std::make_unique<Server>(Descriptor(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
  server->size = parse_int(environment("PMI_SIZE").value_or(""), 1, kMaxRanks);
  server->rank = parse_int(environment("PMI_RANK").value_or(""), 0, server->size - 1);
  return server;
}

/// The connection that an MPI or the parent process has made to the launcher, or else a new one.
Descriptor connection_to(const SocketAddress& address) {
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    const auto peer = peer_of(fd);
    if (peer && SocketAddress::of(reinterpret_cast<const sockaddr*>(&*peer)) == address)
      return Descriptor(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  }
  const sockaddr_storage raw = address.raw();
  Descriptor socket(::socket(raw.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&raw), sizeof raw) != 0) return {};
  return socket;
}

/// MPICH's launcher confuses the ranks of a host if they hang up and call again. So the connection
/// is handed on to any later MPI or child, in the variables that a launcher would have set.
std::unique_ptr<Server> from_port() {
  const auto name = HostAndPort::parse(environment("PMI_PORT").value_or(""));
  if (!name) return nullptr;
  for (const SocketAddress& address : name->resolve().addresses) {
    Descriptor socket = connection_to(address);
    if (!socket) continue;
    const int fd = socket.get();
    auto server = std::make_unique<Server>(std::move(socket));
    server->ask("initack pmiid=" + environment("PMI_ID").value_or("0"));
    server->size = parse_int(value_in(server->read_line(), "size"), 1, kMaxRanks);
    server->rank = parse_int(value_in(server->read_line(), "rank"), 0, server->size - 1);
    server->read_line();
    setenv("PMI_FD", std::to_string(dup(fd)).c_str(), 1);
    setenv("PMI_SIZE", std::to_string(server->size).c_str(), 1);
    setenv("PMI_RANK", std::to_string(server->rank).c_str(), 1);
    return server;
  }
  return nullptr;
}

Server* find_server() {
  if (connection == nullptr) {
    std::unique_ptr<Server> server = from_descriptor();
    if (!server) server = from_port();
    if (!server) return nullptr;
    server->greet();
    connection = server.release();
    owner = getpid();
    // Without a goodbye (PMI's finalize), the launcher kills the other ranks. An MPI sends its own.
    const auto at_exit = [](int status, void* /*unused*/) {
      if (status == 0 && owes_pmi_goodbye() && !mpi_has_started()) say_goodbye(*connection);
    };
    on_exit(at_exit, nullptr);
  }
  if (owner != getpid()) fail(ErrorCode::startup, "{}", kForkedChild);
  return connection;
}

}  // namespace

bool owes_pmi_goodbye() { return connection != nullptr && owner == getpid(); }

std::optional<Bootstrap> bootstrap_from_pmi(const Settings& settings, std::string_view prefix) {
  Server* const server = find_server();
  if (server == nullptr) return std::nullopt;
  const auto exchange = [server, timeout = settings.timeout,
                         prefix = std::string(prefix)](const std::string& mine) {
    static std::uint64_t exchanges = 0;  // The server keeps every key.
    const std::string round = fmt::format("{}-{}-", prefix, exchanges++);
    check_exchange_length(server->rank, mine.size());
    server->put(round + std::to_string(server->rank), mine);
    server->ask("barrier_in", timeout);
    std::vector<std::string> all(server->size);
    for (int rank = 0; rank < server->size; ++rank)
      all[rank] = server->get(round + std::to_string(rank), rank);
    return all;
  };
  return Bootstrap{server->rank, server->size, exchange};
}

}  // namespace ringlet
