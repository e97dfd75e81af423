#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstring>
#include <thread>

#include "base/hash.hpp"
#include "shm/mailbox.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

TEST(Queue, KeepsOrderAndContentsBetweenThreads) {
  constexpr std::uint64_t kMessages = 50000;
  const auto queue = std::make_unique<Queue>();
  std::jthread producer([&] {
    QueueWriter writer(*queue);
    for (std::uint64_t i = 0; i < kMessages; ++i) {
      while (writer.next() == nullptr) std::this_thread::yield();
      std::memcpy(&writer.current().body[200], &i, sizeof i);
      writer.publish(-1);
    }
  });
  QueueReader reader(*queue);
  std::uint64_t in_order = 0;
  for (std::uint64_t i = 0; i < kMessages; ++i) {
    while (reader.front() == nullptr) std::this_thread::yield();
    in_order += std::memcmp(&reader.front()->body[200], &i, sizeof i) == 0 ? 1 : 0;
    reader.pop();
  }
  EXPECT_EQ(in_order, kMessages);
}

TEST(Mailbox, ReusesASlotOnlyWhenAllItsReadersAreDone) {
  const auto mailbox = Mailbox::create(random_id());
  ASSERT_TRUE(mailbox && mailbox->reserve_pool(3));
  for (int slot = 0; (slot = mailbox->take_slot()) >= 0;) {
    for (const std::uint64_t reader : {1, 2}) mailbox->writer_to(reader)->publish(slot);
  }
  EXPECT_TRUE(mailbox->layout().dry);
  QueueReader(*mailbox->queue_to(1)).give_back(5);
  EXPECT_LT(mailbox->take_slot(), 0);
  QueueReader(*mailbox->queue_to(2)).give_back(5);
  EXPECT_EQ(mailbox->take_slot(), 5);
  EXPECT_FALSE(mailbox->layout().dry);
}

TEST(Mailbox, KeepsToItsFirstSlotsUntilReadersHoldThem) {
  const auto mailbox = Mailbox::create(random_id());
  ASSERT_TRUE(mailbox && mailbox->reserve_pool(16));
  QueueWriter& writer = *mailbox->writer_to(1);
  QueueReader reader(writer.queue());
  const auto send = [&] {
    const int slot = mailbox->take_slot();
    writer.publish(slot);
    return slot;
  };
  for (int message = 0; message < 160; ++message) {
    const int slot = send();
    ASSERT_EQ(slot, message % 16);
    reader.give_back(slot);
  }
  for (int message = 0; message < 64; ++message) ASSERT_EQ(send(), message);
  EXPECT_LT(mailbox->take_slot(), 0);
}

TEST(Mailbox, DoesNotReuseASlotThatIsHeld) {
  const auto mailbox = Mailbox::create(random_id());
  ASSERT_TRUE(mailbox && mailbox->reserve_pool(2));
  const int held = mailbox->take_slot();
  const auto hold = mailbox->hold(held);
  for (int message = 0; message < 100; ++message) ASSERT_NE(mailbox->take_slot(), held);
}

TEST(Mailbox, GivesTheQueueOfAnEndedNeighbourToTheNext) {
  const auto mailbox = Mailbox::create(random_id());
  for (std::uint64_t reader = 1; reader < 3 * MailboxLayout::kMaxNeighbours; ++reader) {
    QueueWriter* writer = mailbox->writer_to(reader);
    ASSERT_NE(writer, nullptr);
    ASSERT_EQ(QueueReader(writer->queue()).front(), nullptr);
    writer->publish(-1);
    mailbox->remove(reader);
  }
}

TEST(Segment, IsReclaimedOnlyOnceItsOwnerIsDead) {
  const std::uint64_t living = random_id();
  const std::uint64_t dead = random_id();
  const auto mine = Segment::create(living, 4096);
  const pid_t child = fork();
  if (child == 0) _exit(Segment::create(dead, 4096).release() != nullptr ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  ASSERT_EQ(status, 0);
  Segment::reclaim();
  EXPECT_EQ(Segment::open(dead, 4096), nullptr);
  EXPECT_TRUE(Segment::open(living, 4096)->owner_lives());
}

TEST(Doorbell, LosesNoRingThatComesBeforeTheSleep) {
  Doorbell bell{};
  const std::uint32_t ticket = bell.arm();
  bell.ring();
  bell.sleep(ticket, 24h);
  EXPECT_NE(bell.arm(), ticket);
}

}  // namespace
}  // namespace ringlet
