// A link carries messages to and from one other process, in order. It never blocks.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "base/buffer_pool.hpp"

namespace ringlet {

enum class Kind : std::uint8_t {
  data,         ///< For a channel.
  loan,         ///< The same, but its bytes stay in the sender's memory.
  credit,       ///< Returns a channel's credits, and as many loans as its label says.
  tagged,       ///< A short tagged message, whole.
  notice,       ///< A control message, or its last part.
  notice_part,  ///< An earlier part.
  ping,         ///< Asks for a sign of life.
  pong,         ///< Has the label of the latest ping.
  expulsion,    ///< The sender has given the receiver up, for good.
};

struct Header {
  std::uint64_t channel = 0;
  std::uint64_t label = 0;  ///< Says what it belongs to: a call, an offer or a tag.
  std::uint32_t length = 0;
  std::uint16_t terms = 0;  ///< The inputs summed in a reduction's value, or 0 if it is final.
  std::uint8_t credits = 0;
  Kind kind = Kind::data;
};

/// A message this short needs no slot, so no third process can hold it up.
inline constexpr std::size_t kInlineBytes = 224;

/// A shorter message is copied sooner than a loan comes back.
inline constexpr std::size_t kShortestLoan = std::size_t{32} << 10;

/// A channel's key is its communicator's id plus a lane below this.
inline constexpr std::uint64_t kChannelsPerPeer = 8;
constexpr std::uint64_t communicator_of(std::uint64_t key) { return key - key % kChannelsPerPeer; }

/// A message where it lies. Null if there is none.
struct Arrival {
  const Header* header;
  const std::byte* data;  ///< For a loan, pass it to Link::borrow.
  explicit operator bool() const { return header != nullptr; }
};

/// A message that has left its link. Its bytes are in a buffer of ours, or in the sender's slot.
struct Message {
  Header header;
  const std::byte* data = nullptr;
  Buffer buffer;
  int slot = -1;
};

class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  /// Room for the next message, or null if there is none now. Reserving binds to nothing.
  /// To send one message to many, reserve on all links, fill each distinct address, then commit.
  virtual std::byte* reserve(std::size_t bytes) = 0;
  virtual void commit(const Header& header) = 0;
  /// Stands for all that has been committed so far.
  virtual std::uint64_t mark() const { return 0; }
  /// Whether the messages before a mark arrive with no more work by this process.
  virtual bool settled(std::uint64_t /*mark*/) const { return true; }

  /// The oldest message. Follow with `pop` once it is read, or with `take` to read it later.
  virtual Arrival front() = 0;
  virtual void pop() = 0;
  virtual Message take() = 0;
  /// Ends a taken message's hold on the sender's memory.
  virtual void give_back(Message& /*message*/) {}
  /// Whether the sender is short of the memory that taken messages hold.
  virtual bool wants_memory_back() const { return false; }

  /// Whether the other process can read this memory of ours in place. Then `lend` takes the place
  /// of `commit`, after reserving kInlineBytes. If it is to be summed, it must be mapped there.
  virtual bool can_lend(const std::byte* /*data*/, bool /*summed*/) const { return false; }
  virtual void lend(Header /*header*/, const std::byte* /*data*/) {}
  /// A loan's bytes, mapped or else copied to `spare`. Null if the link is broken.
  virtual const std::byte* borrow(Arrival /*loan*/, std::byte* /*spare*/) { return nullptr; }
  /// Ask after reading. False if the lender has given up its call, and may have changed the bytes.
  virtual bool still_stands(Arrival /*loan*/) const { return false; }

  /// Takes back, for good, the memory that the other process holds of ours. It may still live.
  virtual void evict() {}
  /// Ask after reading a message that is not inline. If so, what was read is worthless.
  virtual bool is_evicted() const { return false; }

  /// Why the other process is certainly out of reach, or empty. If it has ended, what it held of
  /// ours is taken back. This may make a system call.
  virtual std::string_view check_health() = 0;
  /// Whether what check_health has found proves that the process has ended.
  virtual bool proves_death() const = 0;
};

}  // namespace ringlet
