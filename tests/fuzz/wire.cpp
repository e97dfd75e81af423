// Messages with any headers, through a peer's sorting and channels; control messages; and frames.
// Sources: base/buffer_pool.cpp base/names.cpp base/text.cpp transport/flow/flow.cpp
// Sources: transport/flow/vitals.cpp
#include <fuzzer/FuzzedDataProvider.h>

#include <cassert>

#include "base/wire.hpp"
#include "collectives/control/recovery.hpp"
#include "collectives/exec/frame.hpp"
#include "collectives/exec/matcher.hpp"
#include "collectives/group/monitor.hpp"
#include "transport/flow/flow.hpp"
#include "transport/links/shm_link.hpp"

namespace ringlet {

void ShmLink::let_go() { std::abort(); }  // For the linker. No link here is one.

namespace {

/// As the real links do, it holds a message to its header's length. All else is up to the input.
class FuzzedLink final : public Link {
 public:
  FuzzedLink(FuzzedDataProvider& input, BufferPool& buffers) : input_(input), buffers_(buffers) {}

  std::byte* reserve(std::size_t bytes) override {
    outgoing_ = std::vector<std::byte>(bytes + 1);
    return input_.ConsumeBool() ? outgoing_.data() : nullptr;
  }
  void commit(const Header& /*header*/) override {}

  Arrival front() override {
    if (!header_) {
      if (input_.remaining_bytes() < sizeof(Header)) return {};
      input_.ConsumeData(&header_.emplace(), sizeof(Header));
      // So that messages meet the channels, and most kinds are known ones.
      header_->channel %= 2 * kChannelsPerPeer;
      header_->kind = static_cast<Kind>(static_cast<int>(header_->kind) % 16);
      bytes_ = input_.ConsumeBytes<std::byte>(header_->length % 256);
      header_->length = bytes_.size();
    }
    return {&*header_, bytes_.data()};
  }
  void pop() override { header_.reset(); }
  Message take() override {
    Message message{*header_, nullptr, buffers_.copy_of(bytes_.data(), bytes_.size())};
    message.data = message.buffer.get();
    pop();
    return message;
  }
  std::string_view check_health() override { return {}; }
  bool proves_death() const override { return false; }

 private:
  FuzzedDataProvider& input_;
  BufferPool& buffers_;
  std::optional<Header> header_;
  std::vector<std::byte> bytes_;
  std::vector<std::byte> outgoing_;
};

template <class Body>
void try_to_unpack(std::string_view bytes) {
  try {
    unpack<Body>(bytes);
  } catch (const Error&) {
  }
}

void read_as_any_notice(std::string_view bytes) {
  const std::vector<char> exact(bytes.begin(), bytes.end());  // So that ASan sees an over-read.
  bytes = {exact.data(), exact.size()};
  try_to_unpack<Failure>(bytes);
  try_to_unpack<VoteState>(bytes);
  try_to_unpack<std::vector<std::string>>(bytes);
  try {
    // What a mismatch's message would name.
    const Signature signature = unpack<Report>(bytes).record.signature;
    std::string(name_of(signature.collective))
        .append(name_of(signature.type))
        .append(name_of(signature.op));
  } catch (const Error&) {
  }
}

/// Reads as much of each value as the executor would.
void read_as_frames(std::span<const std::byte> unread, std::size_t items) try {
  const FrameLengths lengths{2 * items, 4 * items, items % 2 * (items + 12)};
  for (Frame frame; !unread.empty();) {
    const auto value = take_frame(unread, lengths, frame);
    const std::size_t plain = frame.terms > 1 ? lengths.partial : lengths.plain;
    const std::size_t least = frame.is_encoded != 0 ? sizeof(std::uint64_t) : plain;
    const std::vector<std::byte> copy(value.begin(), value.end());
    assert(copy.size() >= least && (frame.is_encoded == 0 || lengths.most_encoded > 0));
  }
} catch (const Error&) {
}

}  // namespace
}  // namespace ringlet

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ringlet;
  read_as_frames(std::as_bytes(std::span(data, size)), size % 8);
  FuzzedDataProvider input(data, size);
  PostOffice office;
  office.has_ended = [](std::uint64_t id) { return id != 0; };
  Flow peer("fuzz", std::make_unique<FuzzedLink>(input, office.buffers), false, office);
  for (int turn = 0; turn < 32; ++turn) {
    Channel& channel = peer.channel(input.ConsumeIntegralInRange(0, 3));
    switch (input.ConsumeIntegralInRange(0, 7)) {
      case 0: peer.serve(); break;
      case 1: peer.close_channels(0); break;
      case 2:
        if (channel.has_credit() && channel.reserve(8) != nullptr) channel.commit(0, 8);
        break;
      default:
        if (const Arrival arrival = channel.peek()) {
          read_as_any_notice({reinterpret_cast<const char*>(arrival.data), arrival.header->length});
          channel.release(arrival);
        }
    }
  }
  peer.serve();
  for (const Post& post : office.posts) read_as_any_notice(post.bytes);
  return 0;
}
