// The control paths to all other processes. The control lock guards them.
#pragma once

#include <list>

#include "collectives/control/contact.hpp"

namespace ringlet {

class Contacts {
 public:
  Contacts(ProcessId id, Links& links) : state_{id}, links_(links) {}

  /// Made on first use. It stays until it is forgotten.
  Contact& operator[](ProcessId id) { return all_.try_emplace(id, id, state_).first->second; }
  Contact* find(ProcessId id) { return all_.contains(id) ? &all_.at(id) : nullptr; }
  void forget(ProcessId id);
  const ControlState& state() const { return state_; }
  /// Shortens the redial time, so that streams reconnect soon enough for this peer timeout.
  void redial_within(Duration peer_timeout);

  /// The time is the control thread's.
  void note_time(Duration now);
  /// Moves all streams. Returns the letters that have come, and sets `moved` if any bytes did.
  std::vector<std::pair<Contact*, Letter>> poll(bool& moved);
  /// Appends the contacts whose news has changed since the last call.
  void list_news(std::vector<std::pair<ProcessId, PeerNews>>& news);
  /// Why no stream can be made, if that has lasted. Empty otherwise.
  std::string_view shortage() const;

  /// Expels processes from all communicators. Only another init can make them members of a new one.
  void expel(std::span<const std::pair<Contact*, PeerStatus>> processes);
  void say_goodbye();
  bool is_flushed() const { return std::ranges::all_of(state_.active, &Contact::is_flushed); }

 private:
  /// A stream that has not yet said whose it is.
  struct Stranger {
    std::unique_ptr<Stream> stream;
    Duration since;
    std::string bytes = {};
  };

  bool is_done_with(Stranger& stranger);

  ControlState state_;
  Links& links_;
  std::map<ProcessId, Contact> all_;
  std::list<Stranger> strangers_;
  std::optional<Duration> short_since_;
};

}  // namespace ringlet
