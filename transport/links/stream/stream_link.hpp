// Data over the switchboard's connections, for where UCX cannot go: under TLS, through one port, or
// to a process that cannot be called. The data lock guards these.
//
// Each side writes on connections of its own. A message is a Preface and then its bytes. The flow
// above sends again what a broken connection has lost.
#pragma once

#include <unordered_map>

#include "transport/links.hpp"
#include "transport/links/stream/switchboard.hpp"

namespace ringlet {

class StreamLink;

struct Preface {
  Stamp stamp;
  Header header;
};

/// All stream links of a process.
class StreamLinks {
 public:
  StreamLinks(Switchboard& switchboard, BufferPool& buffers, WorkerPool* workers = nullptr)
      : switchboard_(switchboard), buffers_(buffers), workers_(workers) {}

  /// Reads and writes what it can. True if anything happened.
  bool progress();
  /// Arranges for the bell to ring at the next event. False if there is work to do first.
  bool arm() const;

 private:
  friend class StreamLink;

  /// A deferred read or write of a long message. It touches only its own connection, so the workers
  /// can run several at once. A read returns whether its connection needs another look.
  using Chore = std::function<bool()>;

  bool is_worth_a_chore(std::size_t bytes) const;
  void do_chores();
  void on_event(int socket);

  Switchboard& switchboard_;
  BufferPool& buffers_;
  WorkerPool* workers_;
  EventSet events_;
  std::unordered_map<ProcessId, StreamLink*> links_;
  std::unordered_map<int, StreamLink*> owners_;  // By socket, as are the chores.
  std::map<int, Chore> chores_;
};

/// Copies what it sends and receives, so it holds the caller's memory only in a deferred write.
class StreamLink final : public Link {
 public:
  StreamLink(StreamLinks& all, std::shared_ptr<Path> path);
  ~StreamLink() override;

  Region acquire(std::size_t bytes) override { return Region::from(all_.buffers_, bytes); }
  bool send(const Header& header, const Region& region, Stamp stamp) override;
  bool receive(Message& message) override;
  void cancel() override;
  LinkState poll() override;
  void spread_over(int connections) override { spread_ = connections; }

  /// Takes a connection that the other process writes on.
  void adopt(std::unique_ptr<Connection> connection);
  void on_event(int socket);

 private:
  struct Outgoing {
    std::unique_ptr<Connection> connection;
    std::uint64_t last = 0;  // The value of `sent_` after its latest message.
  };
  struct Incoming {
    /// Reads until `rest` is empty, or nothing more has arrived. True if it is empty.
    bool fill();

    std::unique_ptr<Connection> connection;
    Preface preface = {};
    std::list<Message> message = {};  // One, once its preface is whole.
    std::span<std::byte> rest = {};   // What is yet to be read of the preface or the message.
  };

  void connect();
  void watch(const Connection& connection, std::uint32_t mask);
  void close(std::unique_ptr<Connection> connection);
  /// False if the connection is of no more use.
  bool read(Incoming& incoming);
  std::span<std::byte> begin_message(Incoming& incoming);

  StreamLinks& all_;
  std::shared_ptr<Path> path_;
  std::vector<std::shared_ptr<Dialling>> diallings_;
  std::vector<Outgoing> outgoing_;
  std::size_t dialled_ = 0;
  std::size_t spread_ = 1;
  std::size_t next_ = 0;  // Whose turn it is.
  std::uint64_t sent_ = 0;
  std::string down_;
  std::list<Incoming> incoming_;  // Oldest first.
  std::list<Message> arrived_;
};

}  // namespace ringlet
