// Two processes' flows and contacts in one process, so that the test decides who runs when.
#include <gtest/gtest.h>

#include "collectives/control/contacts.hpp"
#include "transport/flow/channel.hpp"
#include "transport/flow/transport.hpp"
#include "transport/links/system_links.hpp"
#include "transport/links/ucx/ucx_link.hpp"

namespace ringlet::test {
namespace {

struct Side {
  void poll() {
    bool moved = false;
    contact->check_soon();
    contacts.poll(moved);
  }

  SystemLinks links;
  Transport transport{links, [](std::uint64_t) { return false; }, nullptr};
  Contacts contacts{links.id, links};
  std::shared_ptr<Flow> flow;
  Contact* contact = nullptr;
};

class Expulsion : public testing::Test {
 protected:
  static constexpr std::size_t kBytes = 1000;

  void SetUp() override {
    for (const auto& [self, other] : {std::pair(&writer_, &sleeper_), {&sleeper_, &writer_}}) {
      ASSERT_TRUE(self->links.mailbox && self->links.mailbox->reserve_pool(2));
      ASSERT_TRUE(self->links.mailbox->writer_to(other->links.id));
    }
    for (const auto& [self, other] : {std::pair(&writer_, &sleeper_), {&sleeper_, &writer_}}) {
      const ProcessId id = other->links.id;
      auto link = std::make_unique<ShmLink>(*self->links.mailbox, self->links.id,
                                            MailboxView::open(id).value(), id, false);
      self->contact = &self->contacts[id];
      self->contact->set_route(true, [&](Duration) { return link->control_stream(); });
      self->flow = self->transport.add(id, "here", true, std::move(link));
    }
    while (send_a_slot()) {
    }
  }

  bool send_a_slot() {
    const Region room = writer_.flow->acquire(kBytes);
    if (room.data != nullptr) writer_.flow->channel(0).send(0, room, kBytes, 0, Kind::data);
    return room.data != nullptr;
  }
  void expel_the_sleeper() {
    writer_.contacts.expel(std::array{std::pair(writer_.contact, PeerStatus::silent)});
    writer_.flow->take_news(writer_.contact->news());
  }
  void end_the_writer() {
    writer_.links.mailbox->segment().unlink();
    writer_.links.disown();
    sleeper_.poll();
    ASSERT_TRUE(sleeper_.contact->news().has_ended);
  }

  Side writer_;
  Side sleeper_;
};

TEST_F(Expulsion, FreesTheSlotsAndVoidsAMessageThatIsBeingRead) {
  Channel& channel = sleeper_.flow->channel(0);
  ASSERT_TRUE(channel.peek() && channel.release(*channel.peek()));
  ASSERT_TRUE(send_a_slot());
  Message* message = channel.peek();
  ASSERT_TRUE(message);
  expel_the_sleeper();
  EXPECT_GE(writer_.links.mailbox->take_slot(), 0);
  EXPECT_FALSE(channel.release(*message));
  EXPECT_FALSE(channel.peek());
}

TEST_F(Expulsion, VoidsAMessageThatIsCopiedOutOfItsSlot) {
  expel_the_sleeper();
  sleeper_.transport.serve();
  EXPECT_FALSE(sleeper_.flow->channel(0).peek());
  EXPECT_TRUE(sleeper_.flow->channel(0).is_withdrawn());
}

TEST_F(Expulsion, IsKnownBeforeALaterDeath) {
  expel_the_sleeper();
  end_the_writer();
  EXPECT_TRUE(sleeper_.contact->has_proof());
  EXPECT_EQ(sleeper_.contact->expelled(), std::set{sleeper_.links.id});
}

TEST_F(Expulsion, KeepsALaterDeathFromCountingIfItsMessageNeverLeft) {
  writer_.contact->send(Signal::failure, 8, std::string(ByteRing::kBytes, '?'));
  expel_the_sleeper();
  end_the_writer();
  EXPECT_FALSE(sleeper_.contact->has_proof());
}

// A rank that is short of memory must still answer the others.
TEST(Notices, NeedNoMemoryFromThePool) {
  Side sender, receiver;
  sender.transport.buffers().follow(MemoryPolicy::parse("static:reserve=1M"));
  std::map<Side*, std::vector<Rail*>> rails;
  for (Side* side : {&sender, &receiver}) {
    side->links.network = std::make_unique<Network>(side->links.id, side->transport.buffers());
    rails[side] = side->links.network->open_rails({"lo"}, [] { return 0; });
  }
  for (const auto& [self, other] : {std::pair(&sender, &receiver), {&receiver, &sender}}) {
    const ProcessId id = other->links.id;
    self->flow =
        self->transport.add(id, "here", false, std::make_unique<UcxLink>(*self->links.network, id));
    self->links.network->set_addresses(id, rails[self], {rails[other][0]->address});
  }
  const Buffer everything = sender.transport.buffers().take(1 << 20);
  sender.flow->notify(8, "news");
  while (receiver.transport.posts().empty()) {
    sender.transport.serve();
    receiver.transport.serve();
  }
  EXPECT_EQ(receiver.transport.posts().front().bytes, "news");
}

}  // namespace
}  // namespace ringlet::test
