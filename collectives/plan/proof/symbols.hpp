// What the verifier moves instead of data, and the channels that it moves it through.
#pragma once

#include <deque>
#include <utility>

#include "collectives/plan/plan.hpp"

namespace ringlet {

struct Symbol {
  /// The sum of a random number for each input in the value, which thus identifies those inputs.
  std::uint64_t sum = 0;
  std::uint32_t order = 0;   ///< A digest of how they were combined. Equal orders give equal bits.
  std::uint32_t length = 0;  ///< Stands for the length of its tile. Zero is no value at all.
  std::uint16_t terms = 0;
  std::uint16_t encodings = 0;  ///< The most that any of its inputs has been through.
};

/// A queue from each rank to each other one.
class SymbolChannels {
 public:
  struct Parcel {
    Symbol value;
    Place lent;  ///< Where the sender may keep it until it is read.
    bool in_bundle = false;
    bool is_last = true;  ///< Of its message.
  };

  explicit SymbolChannels(int ranks) : ranks_(ranks), queues_(ranks_ * ranks_) {}

  /// The number of messages that have been sent whole, and not yet read whole.
  int messages(int from, int to) const { return queues_[to * ranks_ + from].messages; }

  void push(int from, int to, const Parcel& parcel) {
    if (unused_ == 0) {
      unused_ = static_cast<int>(nodes_.size());
      nodes_.emplace_back();
    }
    const int node = std::exchange(unused_, nodes_[unused_].next);
    nodes_[node] = {parcel, 0};
    Queue& queue = queues_[to * ranks_ + from];
    (queue.first == 0 ? queue.first : nodes_[queue.last].next) = node;
    queue.last = node;
    queue.messages += parcel.is_last ? 1 : 0;
  }

  Parcel pop(int from, int to) {
    Queue& queue = queues_[to * ranks_ + from];
    const int node = std::exchange(queue.first, nodes_[queue.first].next);
    nodes_[node].next = std::exchange(unused_, node);
    queue.messages -= nodes_[node].parcel.is_last ? 1 : 0;
    return nodes_[node].parcel;
  }

 private:
  // Lists are linked by index, and node 0 stands for none.
  struct Node {
    Parcel parcel;
    int next = 0;
  };
  struct Queue {
    int first = 0;
    int last = 0;
    int messages = 0;
  };

  std::size_t ranks_;
  std::vector<Queue> queues_;
  std::deque<Node> nodes_{1};
  int unused_ = 0;
};

}  // namespace ringlet
