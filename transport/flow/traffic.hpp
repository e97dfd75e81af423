// Counts the payload that each communicator's channels carry.
#pragma once

#include <ringlet/ringlet.hpp>

#include <array>
#include <unordered_map>

#include "transport/link.hpp"

namespace ringlet {

/// Indexed by Flow::is_neighbour.
using TrafficByLink = std::array<Traffic, 2>;

class Meters {
 public:
  /// Close the communicator's channels before removing its meter.
  void add(std::uint64_t id, TrafficByLink& meter) { meters_[id] = &meter; }
  void remove(std::uint64_t id) { meters_.erase(id); }

  /// The last lane carries tagged messages, which are counted whole instead.
  TrafficByLink& of(std::uint64_t key) {
    const auto found = meters_.find(communicator_of(key));
    const bool tagged = key % kChannelsPerPeer == kTaggedLane;
    return found == meters_.end() || tagged ? unread_ : *found->second;
  }

 private:
  std::unordered_map<std::uint64_t, TrafficByLink*> meters_;
  TrafficByLink unread_{};
};

}  // namespace ringlet
