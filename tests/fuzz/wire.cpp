// Messages with any headers, through a flow's sorting and channels; control letters; and the check
// on a step's operands.
// Sources: base/buffer_pool.cpp base/names.cpp base/text.cpp transport/flow/flow.cpp
// Sources: collectives/control/contact.cpp base/hash.cpp shm/doorbell.cpp shm/heap.cpp
// Sources: transport/flow/channel.cpp base/log.cpp
// Sources: shm/loan.cpp shm/mailbox.cpp shm/segment.cpp transport/links/shm_link.cpp
#include <fuzzer/FuzzedDataProvider.h>

#include <cassert>

#include "base/wire.hpp"
#include "collectives/control/recovery.hpp"
#include "collectives/exec/frame.hpp"
#include "collectives/group/monitor.hpp"

namespace ringlet {

// For the linker. No link here is one of shared memory.
void copy_many_bytes(const std::byte*, std::size_t, std::byte*, std::byte*, bool) { std::abort(); }

namespace {

/// Like a real link, it gives a message the length in its header. The input decides all else.
class FuzzedLink final : public Link {
 public:
  explicit FuzzedLink(FuzzedDataProvider& input) : input_(input) {}

  Region acquire(std::size_t /*bytes*/) override { return {}; }
  bool send(const Header& /*header*/, const Region& /*region*/, Stamp /*stamp*/) override {
    return input_.ConsumeBool();
  }
  bool receive(Message& message) override {
    if (input_.remaining_bytes() < sizeof(Header)) return false;
    message = {};
    Header& header = message.header;
    input_.ConsumeData(&header, sizeof header);
    // So that messages meet the channels, most kinds are known ones, and most numbers are in order.
    header.channel %= 2 * kChannelsPerPeer;
    header.kind = static_cast<Kind>(static_cast<int>(header.kind) % 8);
    header.length = input_.ConsumeData(message.small.data(), header.length % kInlineBytes);
    message.stamp = {++count_ ^ input_.ConsumeIntegralInRange(0, 1),
                     input_.ConsumeIntegral<std::uint8_t>()};
    return true;
  }
  void cancel() override {}
  LinkState poll() override { return {}; }

 private:
  FuzzedDataProvider& input_;
  std::uint64_t count_ = 0;
};

/// It ends at once, after all of the input.
class FuzzedStream final : public Stream {
 public:
  explicit FuzzedStream(std::string_view input) : input_(input) {}
  std::size_t write(std::string_view bytes) override { return bytes.size(); }
  State read(std::string& bytes, bool /*thorough*/) override {
    bytes += input_;
    return State::ended;
  }
  void vouch(bool /*is_complete*/) override {}

 private:
  std::string_view input_;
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

/// Reads and writes as much as a step on 16-bit floats would, into places as large as it has.
void run_as_a_step(std::span<const std::byte> unread, std::size_t items, int ranks,
                   bool is_output) try {
  OperandCheck check{2 * items, 4 * items, items % 2 * (items + 12), ranks};
  for (Frame frame; !unread.empty();) {
    const auto value = take_frame(unread, frame);
    check.add(frame);
    const std::size_t plain = (frame.terms > 1 ? 4 : 2) * items;
    assert(value.size() >= (frame.is_encoded != 0 ? sizeof(std::uint64_t) : plain));
    assert(frame.is_encoded == 0 || check.most_encoded > 0);
  }
  const int terms = check.finish(is_output);
  const bool finishes = terms == ranks;
  const bool writes_partials = !finishes && (check.operands > 1 || terms > 1);
  const bool has_room_for_partials = !is_output && !finishes && terms > 1;
  assert(items == 0 ||
         (writes_partials == has_room_for_partials && (ranks > 0 || check.operands < 2)));
} catch (const Error&) {
}

void read_as_letters(std::string_view bytes) {
  ControlState state{1};
  Contact contact(2, state);
  contact.adopt(std::make_unique<FuzzedStream>(bytes), {});
  contact.poll();
  for (const auto& [from, letter] : state.letters) read_as_any_notice(letter.body);
}

}  // namespace
}  // namespace ringlet

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ringlet;
  const std::span bytes = std::as_bytes(std::span(data, size));
  if (size >= 3) run_as_a_step(bytes.subspan(3), data[0] % 4, data[1] % 5, data[2] % 2 == 0);
  read_as_letters({reinterpret_cast<const char*>(data), size});
  FuzzedDataProvider input(data, size);
  PostOffice office;
  office.has_ended = [](std::uint64_t id) { return id != 0; };
  const auto flow =
      std::make_shared<Flow>(2, "fuzz", false, std::make_unique<FuzzedLink>(input), office);
  for (int turn = 0; turn < 32; ++turn) {
    Channel& channel = flow->channel(input.ConsumeIntegralInRange(0, 7));
    switch (input.ConsumeIntegralInRange(0, 7)) {
      case 0: flow->serve(); break;
      case 1: flow->close_channels(0); break;
      case 2:
        if (channel.has_credit()) channel.send(0, {}, 0, 0, Kind::data);
        break;
      default:
        if (Message* message = channel.peek()) {
          read_as_any_notice(
              {reinterpret_cast<const char*>(message->data()), message->header.length});
          channel.release(*message);
        }
    }
  }
  flow->serve();
  for (const Post& post : office.posts) read_as_any_notice(post.bytes);
  return 0;
}
