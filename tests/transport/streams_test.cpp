// Connections, the listener and the stream link, on loopback, with peers that misbehave.
#include <gtest/gtest.h>
#include <sys/ioctl.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "base/wire.hpp"
#include "collectives/control/contact.hpp"
#include "tests/faults/footprint.hpp"
#include "transport/connect/bootstrap/connections.hpp"
#include "transport/connect/probes.hpp"
#include "transport/links/stream/control_stream.hpp"
#include "transport/links/stream/stream_link.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;
using State = Connection::State;

constexpr ProcessId kOwn = 1 << 16, kPeer = 2 << 16;

std::shared_ptr<const SharedKey> key_of(char letter) {
  const auto path = std::filesystem::temp_directory_path() / ("key-" + std::to_string(getpid()));
  std::ofstream(path) << std::string(32, letter);
  auto key = std::make_shared<const SharedKey>(path);
  std::filesystem::remove(path);
  return key;
}

bool comes_true(const std::function<bool()>& condition) {
  for (const Deadline deadline(20s); !deadline.passed();) {
    if (condition()) return true;
  }
  return false;
}

/// Returns `bytes` with a few of them changed, or cut short, or both.
std::string damaged(std::string bytes, std::mt19937& random) {
  for (unsigned flips = random() % 4; flips > 0 && !bytes.empty(); --flips)
    bytes[random() % bytes.size()] = static_cast<char>(random() % 2 == 0 ? random() : 255);
  return random() % 3 == 0 ? bytes.substr(0, random() % (bytes.size() + 1)) : bytes;
}

class Streams : public testing::Test {
 protected:
  void SetUp() override {
    Socket socket = Socket::listen(SocketAddress::loopback());
    address = socket.own_address();
    listener.add(std::move(socket));
  }
  std::unique_ptr<Connection> call(std::shared_ptr<const SharedKey> key = {}) {
    auto connection = std::make_unique<Connection>(address, std::move(key));
    EXPECT_TRUE(comes_true([&] { return listener.take(0), connection->advance() >= State::open; }));
    return connection;
  }
  /// Sends the greeting, and returns the listener's end of the connection.
  std::unique_ptr<Connection> greet(Connection& connection) {
    connection.write(std::string(kGreetingBytes, 'r'));
    std::vector<Caller> callers;
    EXPECT_TRUE(comes_true([&] { return !(callers = listener.take(0)).empty(); }));
    return std::move(callers.at(0).connection);
  }
  bool is_thrown_out(Connection& connection) {
    std::string inbox;
    return comes_true([&] {
      EXPECT_TRUE(listener.take(0).empty());
      connection.advance();
      return connection.fill(inbox, SIZE_MAX), connection.is_over();
    });
  }

  SocketAddress address;
  Listener listener;
};

TEST_F(Streams, RejectEachOtherUnlessTheyHaveOneKey) {
  using Key = std::shared_ptr<const SharedKey>;
  const Key first = key_of('a'), second = key_of('b');
  for (const auto& [ours, theirs] : {std::pair{first, second}, {first, Key()}, {Key(), first}}) {
    listener.key = theirs;
    const auto connection = call(ours);
    connection->write(std::string(kGreetingBytes, 'r'));
    EXPECT_TRUE(is_thrown_out(*connection));
    EXPECT_EQ(connection->state(), State::rejected);
  }
}

TEST_F(Streams, UnderTlsCarryBytesPastAChangeOfKeysAndBreakOnForgedOnes) {
  const auto writer = call(listener.key = key_of('a'));
  const auto reader = greet(*writer);
  for (int i = 0; i < 40'000; ++i) {
    std::string inbox;
    writer->write(pack(i));
    ASSERT_TRUE(comes_true([&] { return reader->fill(inbox, sizeof i); }));
    ASSERT_EQ(unpack<int>(inbox), i);
  }
  int unread = -1;
  ioctl(writer->socket().get(), FIONREAD, &unread);
  EXPECT_EQ(unread, 0);  // Else the writer's death would look like a reset.

  const std::string record = std::string("\x17\x03\x03\x00\x20", 5) + std::string(32, 'x');
  ASSERT_EQ(::send(writer->socket().get(), record.data(), record.size(), 0), record.size());
  std::string inbox;
  EXPECT_TRUE(comes_true([&] { return reader->fill(inbox, 1) || reader->is_over(); }));
  EXPECT_EQ(inbox, "");
  EXPECT_EQ(reader->state(), State::broken);
}

TEST_F(Streams, OfStrangersAreBoundedInNumberBytesAndTime) {
  listener.key = key_of('a');
  const std::size_t before = test::open_descriptors();
  std::vector<std::unique_ptr<Connection>> silent(Listener::kMostStrangers + 50);
  for (auto& connection : silent) connection = call();
  EXPECT_LE(test::open_descriptors(), before + silent.size() + Listener::kMostStrangers);
  EXPECT_NE(greet(*call(listener.key)), nullptr);

  // A ClientHello of 100,000 bytes, of which 32,768 come.
  const auto long_winded = call();
  const std::string record = std::string("\x16\x03\x01\x40\x00", 5) + std::string(16 << 10, '\0');
  long_winded->write(std::string(record).replace(5, 4, "\x01\x01\x86\xa0"), record);
  const Deadline before_the_time_limit(Listener::kTimeToGreet);
  EXPECT_TRUE(is_thrown_out(*long_winded));
  EXPECT_FALSE(before_the_time_limit.passed());

  EXPECT_TRUE(listener.take(0, Instant::clock::now() + Listener::kTimeToGreet + 1s).empty());
  EXPECT_EQ(test::open_descriptors(), before + silent.size() + 1);
}

TEST_F(Streams, ForControlNoticeAResetThatComesWithTheAnswer) {
  Doorbell bell{};
  Switchboard switchboard(kOwn, bell);
  switchboard.use_key(nullptr);
  switchboard.path(kPeer)->offers = {{address}};
  ControlStream stream(switchboard, switchboard.path(kPeer), 1min);
  std::vector<Caller> callers;
  ASSERT_TRUE(
      comes_true([&] { return switchboard.wait(1ms), !(callers = listener.take(0)).empty(); }));
  callers[0].connection->write(pack(unpack<Greeting>(callers[0].greeting).answer()));
  callers[0].connection->resets_when_destroyed = true;
  callers.clear();
  std::string bytes;
  EXPECT_TRUE(comes_true(
      [&] { return switchboard.wait(1ms), stream.read(bytes, false) == Stream::State::broken; }));
}

TEST_F(Streams, FuzzedPacketsOfARendezvousEndOrAreWithinTheLimit) {
  std::mt19937 random(1);
  const std::string good =
      Packet{Packet::heartbeat, pack(1000ms)}.bytes() + Packet{Packet::data, "hello"}.bytes();
  for (int run = 0; run < 300; ++run) {
    auto writer = call();
    Connections reader(1, 100, {});
    reader.add(0, greet(*writer));
    writer->write(damaged(good, random));
    writer.reset();
    std::optional<Packet> packet;
    ASSERT_TRUE(
        comes_true([&] { return reader.advance(Deadline(1ms)), bool(packet = reader.take(0)); }));
    EXPECT_LE(packet.value_or(Packet()).body.size(), 100U);
  }
}

TEST(Fuzzed, GreetingsAndFramesNeverStopAStreamLink) {
  Doorbell bell{};
  BufferPool buffers;
  Switchboard switchboard(kOwn, bell);
  switchboard.use_key(nullptr);
  const SocketAddress address = switchboard.listen({SocketAddress::loopback()}, {0}).at(0);
  StreamLinks links(switchboard, buffers);
  StreamLink link(links, switchboard.path(kPeer));
  link.on_arrival = [](const Header&, Stamp) { return Region(); };

  const auto message_of = [](std::uint64_t number, std::uint32_t length) {
    return pack(Greeting{Purpose::data, kPeer, kOwn}, Preface{{number, 0}, {.length = length}}) +
           std::string(length, 'm');
  };
  std::mt19937 random(2);
  for (std::uint64_t run = 1; run <= 500; ++run) {
    const std::uint32_t length = random() % 2 == 0 ? random() % 8 : random() % 300;
    const std::uint64_t number = run << 40 | run;
    Connection bad(address, nullptr), good(address, nullptr);
    ASSERT_TRUE(
        comes_true([&] { return bad.advance() == State::open && good.advance() == State::open; }));
    bad.write(damaged(message_of(0, length), random));
    good.write(message_of(number, length));
    Message message;
    ASSERT_TRUE(comes_true([&] {
      switchboard.wait(0ms);
      links.progress();
      while (switchboard.take_control()) continue;
      return link.receive(message) && message.stamp.number == number;
    }));
    ASSERT_EQ(std::string(reinterpret_cast<const char*>(message.data()), message.header.length),
              std::string(length, 'm'));
  }
}

TEST(Fuzzed, LettersAndAddressesAreReadOrRefused) {
  std::mt19937 random(3);
  const std::string letter = pack(Letter{Signal::hello, 0, pack(Hello{1, 2, 1s, {3, 4}})});
  int refused = 0;
  for (int run = 0; run < 20'000; ++run) {
    const std::string bytes = damaged(letter, random);
    std::string_view rest = bytes;
    try {
      if (const auto taken = Letter::take(rest)) {
        EXPECT_LE(unpack<Hello>(taken->body).expelled.size(), 2U);
      }
    } catch (const Error&) {
      ++refused;
    }
    if (const auto name =
            HostAndPort::parse(damaged(run % 2 == 0 ? "[fd00::1]:29500" : "node0:1", random))) {
      EXPECT_TRUE(!name->host.empty() && name->port >= 0 && name->port <= 65535);
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(Probes, GoBothWaysReachAnotherHostAndGrowSlowly) {
  std::mt19937 random(4);
  for (const int size : {2, 17, 18, 64, 1024}) {
    std::vector<std::vector<int>> hosts(std::max(size / 8, 2));
    std::vector<std::size_t> host_of(size);
    for (int rank = 0; rank < size; ++rank)
      hosts[host_of[rank] = rank < std::ssize(hosts) ? rank : random() % hosts.size()].push_back(
          rank);
    std::vector<std::set<int>> probed(size);
    for (int rank = 0; rank < size; ++rank) probed[rank] = ranks_to_probe(rank, hosts);
    for (int rank = 0; rank < size; ++rank) {
      for (const int other : probed[rank]) ASSERT_TRUE(probed[other].contains(rank));
      EXPECT_TRUE(std::ranges::any_of(probed[rank],
                                      [&](int other) { return host_of[other] != host_of[rank]; }));
      EXPECT_TRUE(size > 17 ? probed[rank].size() < 70 : std::ssize(probed[rank]) == size - 1);
    }
  }
}

}  // namespace
}  // namespace ringlet
