// What a link can carry: two ranks exchange their arrays over 8 bare TCP connections, with a thread
// for each connection and direction, and add what arrives. It is called and timed as mpi_bench is.
#include <mpi.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <thread>

#include "base/timing.hpp"

namespace {

constexpr std::size_t kConnections = 8;

template <class Result>
Result must(Result result, const char* call) {
  if (result >= 0) return result;
  std::perror(call);
  MPI_Abort(MPI_COMM_WORLD, 2);
  return result;
}

std::vector<int> connect_ranks(int rank) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = 0, .sin_addr = {}, .sin_zero = {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  const int listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
  if (rank == 0) {
    addrinfo* own = nullptr;
    must(getaddrinfo("host0", nullptr, nullptr, &own), "getaddrinfo");
    must(bind(listener, own->ai_addr, own->ai_addrlen), "bind");
    freeaddrinfo(own);
    must(listen(listener, kConnections), "listen");
    must(getsockname(listener, generic, &length), "getsockname");
  }
  MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, MPI_COMM_WORLD);
  std::vector<int> sockets(kConnections);
  for (int& fd : sockets) {
    fd = must(rank == 0 ? accept(listener, nullptr, nullptr) : socket(AF_INET, SOCK_STREAM, 0),
              "accept");
    if (rank == 1) must(connect(fd, generic, length), "connect");
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  return sockets;
}

void receive_and_add(int fd, std::span<const float> mine, std::span<float> sum) {
  std::vector<float> theirs(64 << 10);
  for (std::size_t at = 0; at < mine.size(); at += theirs.size()) {
    const std::size_t count = std::min(theirs.size(), mine.size() - at);
    must(recv(fd, theirs.data(), count * sizeof(float), MSG_WAITALL), "recv");
    for (std::size_t i = 0; i < count; ++i) sum[at + i] = mine[at + i] + theirs[i];
  }
}

void keep_largest(std::span<double> values) {
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_MAX,
                MPI_COMM_WORLD);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: socket_bench allreduce BYTES\n", stderr);
    return 2;
  }
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const std::vector<int> sockets = connect_ranks(rank);
  const std::size_t bytes = std::stoul(argv[2]);
  const std::size_t share = bytes / sizeof(float) / kConnections;
  std::vector<float> in(share * kConnections), out(in.size());
  const auto exchange = [&] {
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < kConnections; ++i) {
      const std::span mine = std::span(in).subspan(i * share, share);
      threads.emplace_back(
          [=, fd = sockets[i]] { must(send(fd, mine.data(), mine.size_bytes(), 0), "send"); });
      threads.emplace_back(receive_and_add, sockets[i], mine,
                           std::span(out).subspan(i * share, share));
    }
  };
  const std::array contender = {perf::Contender{perf::repeating(exchange), keep_largest}};
  const auto rewrite = [&] { std::ranges::fill(in, static_cast<float>(rank + 1)); };
  const double seconds = perf::Race({.rounds = 1}, bytes, rewrite).run(contender)[0];
  const bool right = std::ranges::count(out, 3.0F) == std::ssize(out);
  if (rank == 0) {
    std::printf(
        "{\"collective\": \"allreduce\", \"bytes\": %zu, \"seconds\": %.4g, \"right\": %s}\n",
        bytes, seconds, right ? "true" : "false");
  }
  MPI_Finalize();
  return right ? 0 : 1;
}
