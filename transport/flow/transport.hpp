// All of a process's links. Its communicators share them. The caller provides the locking.
#pragma once

#include <map>

#include "transport/flow/flow.hpp"
#include "transport/links/shm_link.hpp"
#include "transport/links/ucx/network.hpp"

namespace ringlet {

class Transport {
 public:
  explicit Transport(std::function<bool(std::uint64_t id)> has_ended);

  /// Random, and so different from every other process's.
  std::uint64_t id() const { return id_; }
  /// Null where there is no shared memory.
  Mailbox* mailbox() const { return mailbox_.get(); }
  /// Null until some peer needs it.
  Network* network() const { return network_.get(); }
  Doorbell& bell() { return mailbox_ ? mailbox_->layout().bell : private_bell_; }
  BufferPool& buffers() { return office_.buffers; }
  Meters& meters() { return office_.meters; }
  std::deque<Post>& posts() { return office_.posts; }

  Flow* find(std::uint64_t id);
  std::map<std::uint64_t, Flow>& peers() { return peers_; }
  /// These keep the link of a peer that is already known.
  void add_neighbour(std::uint64_t id, const std::string& host_name, MailboxView mailbox,
                     bool single_copy);
  void add_remote(std::uint64_t id, const std::string& host_name);
  void start_network(const std::string& devices);

  /// Serves every peer. True if anything moved.
  bool serve();
  /// As Flow's, for all. Now and then, and whenever the pool is dry, the first also finds ended
  /// neighbours that nobody watches.
  void check_links();
  void note_time(Flow::Time now);
  std::uint64_t expulsions() const { return office_.expulsions; }
  void say_goodbye(std::string_view notice);
  /// Whether the living peers have their goodbyes.
  bool settled();
  /// Ends all links, and removes the mailbox's name and what dead processes have left.
  void close();

 private:
  std::uint64_t id_;
  PostOffice office_;

  Doorbell private_bell_{};
  std::unique_ptr<Mailbox> mailbox_;
  std::unique_ptr<Network> network_;
  std::map<std::uint64_t, Flow> peers_;
  std::uint64_t checks_ = 0;
};

}  // namespace ringlet
