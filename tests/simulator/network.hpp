// Simulated links: shared memory within a host, and connections that behave as TCP's between hosts.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "collectives/runtime/runtime.hpp"
#include "tests/simulator/world.hpp"

namespace ringlet::sim {

class Node;
class Connection;
class RemoteLink;

class Network {
 public:
  enum class Path : std::uint8_t { open, drops, rejects };

  Network(World& world, const std::vector<int>& hosts);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  Node& add(int host);
  Node& operator[](int rank) const { return *nodes_[rank]; }
  int size() const { return static_cast<int>(nodes_.size()); }

  /// What becomes of packets from one host to another. Cuts nest.
  Path path(int from, int to) const;
  Path path(const Node& from, const Node& to) const;
  void cut(int from, int to, Path how) { cuts_[{from, to}].push_back(how); }
  void mend(int from, int to) { cuts_[{from, to}].pop_back(); }
  Time delay() { return latency + world.up_to(latency / 2); }

  /// These strike each connection with a chance of 1 in `one_in`.
  void reset(int one_in);
  /// A middlebox forgets data connections, and drops their packets from then on.
  void swallow(int one_in);
  /// A proxy closes control streams in good order, as the end of a process would.
  void forge_ends(int one_in);

  World& world;
  Time latency = 100us;
  Time control_lag{};  ///< How much longer a control stream's bytes take.
  bool reorders = false;
  /// One message in so many is damaged on its way. Zero is none.
  int damages_one_in = 0;
  /// The rule of release 0.1.0: a connection that the other side resets proves its death.
  bool takes_resets_for_deaths = false;

  std::list<std::weak_ptr<Connection>> connections;
  /// Those that have sent, by ranks and generation.
  std::map<std::array<int, 3>, RemoteLink*> remote_links;

 private:
  std::vector<std::unique_ptr<Node>> nodes_;
  std::map<std::pair<int, int>, std::vector<Path>> cuts_;
};

/// What one neighbour writes for another.
struct SharedQueue {
  std::deque<Message> cells;
  std::multimap<int, Share> slots;  ///< Those that the reader has.
  bool is_evicted = false;
  std::string control;
  bool is_complete = false;
};

/// A process: its threads, its links, and the real runtime on top of them.
class Node final : public Links {
 public:
  using Sender = std::pair<int, int>;  ///< A rank and a generation.

  Node(Network& network, int rank, int host);

  /// Gives the runtime a flow and a route to every other node. It needs the data lock.
  Roster connect_all(std::size_t tile);
  /// The same for one. It shares memory with a node that is `near`.
  std::shared_ptr<Flow> connect(Node& other, int generation, bool near);
  /// The kernel closes its connections. Its threads are the caller's business.
  void end();

  Doorbell& bell() override { return bell_; }
  bool progress(bool thorough) override;
  bool arm() override { return is_armed_ = socket_.empty(); }
  void revoke_loans(std::uint64_t id) override { revoked.insert(id); }
  void close() override {}
  std::unique_ptr<Stream> accept() override;
  std::unique_ptr<Stream> accept_doctor() override { return std::move(doctor); }
  void wait(Duration time) override;

  /// A message from another host has reached the kernel.
  void receive(Sender from, const Header& header, Stamp stamp, std::string bytes);
  void wake_data() {
    if (std::exchange(is_armed_, false)) threads.ring(bell_);
  }
  void wake_control() {
    has_control_event_ = true;
    threads.ring(control_bell_);
  }

  Network& network;
  const int rank;
  const int host;
  const ProcessId id;
  bool lives = true;
  Threads threads;

  std::deque<std::shared_ptr<Connection>> backlog;
  std::unique_ptr<Stream> doctor;
  std::set<int> believed_dead;        ///< Only with takes_resets_for_deaths.
  std::map<int, SharedQueue> queues;  ///< By reader.
  std::vector<std::pair<std::vector<std::byte>, Share>> slots;
  bool is_dry = false;
  bool lends = false;
  std::set<std::uint64_t> revoked;

 private:
  struct Packet {
    Sender from;
    Header header;
    Stamp stamp;
    std::string bytes;
  };

  Doorbell bell_{};
  Doorbell control_bell_{};
  bool is_armed_ = false;
  bool has_control_event_ = false;
  std::deque<Packet> socket_;
  std::map<Sender, RemoteLink*> remote_links_;

 public:
  Runtime runtime{id, threads, *this};
};

// In streams.cpp.
std::unique_ptr<Stream> dial(Node& from, Node& to, Duration patience);
std::unique_ptr<Stream> shared_stream(Node& from, Node& to);
void reset_streams(Network& network, int one_in);
void close_streams(Node& node);

}  // namespace ringlet::sim
