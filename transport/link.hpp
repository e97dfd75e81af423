// A link carries messages to and from one other process. It never blocks.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>

#include "base/share.hpp"
#include "transport/process_id.hpp"

namespace ringlet {

enum class Kind : std::uint8_t {
  data,       ///< For a channel.
  loan,       ///< For a channel, but its bytes stay in the sender's memory.
  credit,     ///< Returns a channel's credits, and as many loans as its label says.
  tagged,     ///< A short tagged message, whole.
  notice,     ///< A report, or a step in matching a tagged message.
  goodbye,    ///< The sender is exiting.
  withdrawn,  ///< Replaces data whose call failed before the data was acknowledged.
};

struct Header {
  std::uint64_t channel = 0;
  std::uint64_t label = 0;  ///< Says what it belongs to: a call, an offer or a tag.
  std::uint32_t length = 0;
  std::uint16_t terms = 0;  ///< The inputs summed in a reduction's value, or 0 if it is final.
  std::uint8_t credits = 0;
  Kind kind = Kind::data;
};

/// A link between hosts may lose or reorder messages, so it carries one of these with each.
struct Stamp {
  std::uint64_t number = 0;    ///< Counts from 1. Zero is a bare acknowledgement.
  std::uint64_t received = 0;  ///< The sender has all messages up to this number.
};

/// A message up to this size needs no slot or buffer, so no third process can hold it up.
inline constexpr std::size_t kInlineBytes = 224;

/// The longest message between hosts. It fits one TCP segment of UCX, because UCX cannot cancel a
/// partly received message of several fragments. It also fits two of the kernel's offloaded packets
/// at any usual MTU. Much longer messages overrun the sockets' buffers, and halve the rate.
inline constexpr std::size_t kLongestRemoteMessage = std::size_t{120} << 10;

/// The most connections that a link between hosts makes.
inline constexpr int kMostConnections = 8;

/// A channel's key is its communicator's id plus a lane below this.
inline constexpr std::uint64_t kChannelsPerPeer = 8;
constexpr std::uint64_t communicator_of(std::uint64_t key) { return key - key % kChannelsPerPeer; }

/// All later passes of a call between hosts share the wide lane (see channel.hpp). Long tagged
/// messages use the tagged lane.
inline constexpr int kWideLane = kChannelsPerPeer - 2;
inline constexpr int kTaggedLane = kChannelsPerPeer - 1;

/// Where a message's bytes lie.
struct Region {
  static Region from(BufferPool& buffers, std::size_t bytes) {
    Buffer buffer = buffers.take(bytes);
    std::byte* data = buffer.get();
    return {data, -1, Share::of(std::move(buffer))};
  }

  std::byte* data = nullptr;
  int slot = -1;     ///< In the sender's shared memory.
  Share owner = {};  ///< Whoever may still touch the memory holds a copy.
};

/// Why a message that has arrived cannot be used.
enum class Flaw : std::uint8_t { none, withdrawn, damaged, no_memory };

struct Message {
  const std::byte* data() const { return region.data != nullptr ? region.data : small.data(); }

  Header header;
  Flaw flaw = Flaw::none;
  /// A pinned message is not moved until it is released, so it can be read without the lock.
  bool is_pinned = false;
  Stamp stamp;
  Region region;  ///< Empty for a loan and for an inline message.
  /// An inline message's bytes, or the description of a loan.
  std::array<std::byte, kInlineBytes> small;
};

struct LinkState {
  std::size_t sending = 0;    ///< How many of the latest messages need more polls to leave.
  bool wants_memory = false;  ///< The sender is short of slots, which our unread messages hold.
  std::string_view down;      ///< Why the connection has broken, or empty.
};

/// The data lock guards all methods except `fetch`.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  /// Memory to compute a message into, or an empty region if there is none right now. Any link of
  /// the same kind can send that region, any number of times.
  virtual Region acquire(std::size_t bytes) = 0;
  /// Sends a region that has an owner, a loan, or a copy of up to kInlineBytes. False if it must be
  /// tried again.
  virtual bool send(const Header& header, const Region& region, Stamp stamp) = 0;
  /// False if nothing has arrived.
  virtual bool receive(Message& message) = 0;
  /// Call it once a message is read. False if the sender withdrew it, and may have changed it.
  virtual bool release(const Message& /*message*/) { return true; }
  /// Abandons all messages in flight. A link between hosts connects again at the next send.
  virtual void cancel() = 0;
  virtual LinkState poll() = 0;

  /// Asks a link between hosts to spread its messages over this number of connections.
  virtual void spread_over(int /*connections*/) {}
  /// Tells a link between hosts that nothing gets through, before it is cancelled.
  virtual void try_another_way() {}
  /// Whether a neighbour can read this memory in place. To be summed, it must be mapped.
  virtual bool can_lend(const std::byte* /*data*/, bool /*summed*/) const { return false; }
  /// A loan's bytes, mapped or else copied to `spare`. Null if they cannot be read.
  virtual const std::byte* fetch(const Message& /*loan*/, std::byte* /*spare*/) const {
    return nullptr;
  }

  /// A link between hosts calls this before each arrival, because idle flows are not polled. It may
  /// return the caller's memory that the bytes are meant for. The link may receive straight into
  /// that memory, provided that `cancel` can stop the transfer.
  std::function<Region(const Header&, Stamp)> on_arrival;
};

}  // namespace ringlet
