// Two transports in one process, so that the test decides who runs when.
#include <gtest/gtest.h>

#include "transport/flow/transport.hpp"

namespace ringlet::test {
namespace {

class Expulsion : public testing::Test {
 protected:
  static constexpr std::size_t kBytes = 1000;

  void SetUp() override {
    for (const auto& [self, other] : {std::pair(&writer_, &sleeper_), {&sleeper_, &writer_}}) {
      ASSERT_TRUE(self->mailbox() && self->mailbox()->reserve_pool(2));
      ASSERT_TRUE(self->mailbox()->writer_to(other->id()));
    }
    for (const auto& [self, other] : {std::pair(&writer_, &sleeper_), {&sleeper_, &writer_}})
      self->add_neighbour(other->id(), "here", MailboxView::open(other->id()).value(), false);
    Channel& channel = to_sleeper().channel(0);
    while (channel.reserve(kBytes) != nullptr) channel.commit(0, kBytes);
    ASSERT_LT(writer_.mailbox()->free_slot(), 0);
  }

  Flow& to_sleeper() { return *writer_.find(sleeper_.id()); }
  Flow& to_writer() { return *sleeper_.find(writer_.id()); }

  Transport writer_{[](std::uint64_t) { return false; }};
  Transport sleeper_{[](std::uint64_t) { return false; }};
};

TEST_F(Expulsion, FreesTheSlotsAndVoidsAMessageThatIsBeingRead) {
  Channel& channel = to_writer().channel(0);
  const Arrival arrival = channel.peek();
  ASSERT_TRUE(arrival && channel.still_stands(arrival));
  to_sleeper().expel(PeerStatus::silent);
  EXPECT_GE(writer_.mailbox()->free_slot(), 0);
  EXPECT_FALSE(channel.still_stands(arrival));
  EXPECT_FALSE(channel.peek());
}

TEST_F(Expulsion, VoidsAMessageThatIsCopiedOutOfItsSlot) {
  to_sleeper().expel(PeerStatus::silent);
  sleeper_.serve();
  Channel& channel = to_writer().channel(0);
  EXPECT_FALSE(channel.still_stands(channel.peek()));
}

TEST_F(Expulsion, KeepsALaterDeathFromCountingEvenIfItsMessageNeverLeft) {
  while (!to_sleeper().has_backlog()) to_sleeper().ping();
  to_sleeper().expel(PeerStatus::silent);
  writer_.mailbox()->segment().unlink();
  writer_.mailbox()->segment().disown();
  sleeper_.serve();
  to_writer().check_soon();
  to_writer().check_link();
  EXPECT_TRUE(to_writer().link().proves_death());
  EXPECT_EQ(to_writer().status(), PeerStatus::silent);
}

// A communicator that fails for want of memory has to tell the others.
TEST(Notices, WaitForMemoryAndThrowNothing) {
  Transport sender([](std::uint64_t) { return false; });
  Transport receiver([](std::uint64_t) { return false; });
  sender.buffers().follow(MemoryPolicy::parse("static:reserve=1M"));
  sender.start_network("lo");
  receiver.start_network("lo");
  for (const auto& [self, other] : {std::pair(&sender, &receiver), {&receiver, &sender}}) {
    self->add_remote(other->id(), "here");
    self->network()->set_address(other->id(), other->network()->address());
  }
  Flow& peer = *sender.find(receiver.id());
  Buffer everything = sender.buffers().take(1 << 20);
  peer.notify(8, "news");
  sender.serve();
  ASSERT_TRUE(peer.has_backlog());
  everything.reset();
  while (receiver.posts().empty()) {
    sender.serve();
    receiver.serve();
  }
  EXPECT_EQ(receiver.posts().front().bytes, "news");
}

}  // namespace
}  // namespace ringlet::test
