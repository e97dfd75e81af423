// Jobs with RINGLET_KEY_FILE.
#include <arpa/inet.h>
#include <linux/if_ether.h>

#include <fstream>

#include "base/descriptor.hpp"
#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

const std::string kSecret = "5f1c0d3a9b7e46c28d0f1a2b3c4d5e6f";

class Keys : public testing::Test {
 protected:
  std::string file(const std::string& bytes) {
    const auto path = directory_ / std::to_string(files_++);
    std::ofstream(path) << bytes;
    return path;
  }
  Environment with_key(Environment environment = {}) {
    environment.insert({"RINGLET_KEY_FILE", file(kSecret)});
    return environment;
  }

 private:
  ScratchDirectory directory_;
  int files_ = 0;
};

/// All packets that pass this host while a job runs.
std::string capture(const JobShape& shape, const Program& program) {
  const Descriptor tap(must(socket(AF_PACKET, SOCK_RAW, htons(ETH_P_ALL)), "socket"));
  const int room = 64 << 20;
  setsockopt(tap.get(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room);
  run_job(shape, program);
  std::string packets;
  std::array<char, 1 << 16> packet;
  for (ssize_t got = 0; (got = recv(tap.get(), packet.data(), packet.size(), MSG_DONTWAIT)) > 0;)
    packets.append(packet.data(), got);
  return packets;
}

/// Rank 0 sends each rank a word, and then sends one over the control path.
void send_words(int rank) {
  Communicator world = init();
  for (int to = 1; to < world.size(); ++to) {
    std::string word = "word for rank " + std::to_string(to);
    if (rank == 0) world.run(send(word.data(), word.size(), DataType::byte, to));
    if (rank == to) world.run(receive(word.data(), word.size(), DataType::byte, 0));
  }
  world.run(barrier());
  if (rank == 0) world.abort("word of control");
  EXPECT_THROW(world.run(barrier()), Error);
}

TEST_F(Keys, HideTheRendezvousControlAndData) {
  NEEDS_TEST_HOSTS();
  const std::string slices = file(R"({"version": 1, "hosts": [
      {"name": "host0", "slice": 0}, {"name": "host1", "slice": 0}, {"name": "host2", "slice": 1}]})");
  const auto words_seen = [](const Environment& environment) {
    const std::string packets = capture({3, environment, {0, 1, 2}}, [](int rank) {
      try {
        send_words(rank);
      } catch (const Error& error) {  // The abort may overtake the first barrier.
        EXPECT_EQ(error.code(), ErrorCode::aborted);
      }
    });
    std::string seen;
    for (const std::string word :
         {"ringlet1", "host1", "word of control", "for rank 1", "for rank 2", kSecret.c_str()})
      seen += packets.find(word) != packets.npos ? word + ";" : "";
    return seen;
  };
  EXPECT_EQ(words_seen({}), "ringlet1;host1;word of control;for rank 1;for rank 2;");
  EXPECT_EQ(words_seen(with_key()), "");
  // Without a topology file no slices are known, so everything is encrypted.
  EXPECT_EQ(words_seen(with_key({{"RINGLET_ENCRYPT", "between-slices"}})), "");
  EXPECT_EQ(
      words_seen(with_key({{"RINGLET_ENCRYPT", "between-slices"}, {"RINGLET_TOPOLOGY", slices}})),
      "for rank 1;");
}

TEST_F(Keys, KeepOutAProcessWithAnotherOrNoneWhileTheJobWaits) {
  const std::string keys[] = {file(kSecret), file(kSecret + "0"), "", file(kSecret)};
  const Latch refused(2);
  run_job({4, over_ucx({{"RINGLET_SIZE", "2"}})}, [&](int process) {
    set_variable("RINGLET_KEY_FILE", keys[process]);
    set_variable("RINGLET_RANK", process == 0 ? "0" : "1");
    if (process == 1 || process == 2) {
      EXPECT_TRUE(throws({ErrorCode::startup, {"key in RINGLET_KEY_FILE"}}, [] { init(); }));
      return refused.arrive();
    }
    if (process == 3) refused.wait();
    Communicator world = init();
    EXPECT_TRUE(works(world));
  });
}

TEST_F(Keys, AreNeverDroppedForARankZeroThatHasNone) {
  const std::string key = file(kSecret);
  Job job({2, {}}, [&](int rank) {
    if (rank == 1) set_variable("RINGLET_KEY_FILE", key);
    EXPECT_TRUE(throws({ErrorCode::startup, {"another key or none"}}, [] { init(); }));
  });
  job.finish({0});
}

TEST_F(Keys, ThatDifferFailAnInitThroughTheCallersOwnStore) {
  const std::string first = file(kSecret);
  for (const std::string& second : {file(kSecret + "0"), std::string()}) {
    const ScratchDirectory entries;
    const auto path_of = [&](std::string_view name) {
      return entries / std::to_string(std::hash<std::string_view>()(name));
    };
    const Store store{[&](const std::string& name, const std::string& value) {
                        std::ofstream(path_of(name).concat("~")) << value;
                        rename(path_of(name).concat("~"), path_of(name));
                      },
                      [&](std::string_view name) {
                        EXPECT_TRUE(eventually([&] { return exists(path_of(name)); }));
                        std::ifstream entry(path_of(name));
                        return std::string(std::istreambuf_iterator<char>(entry), {});
                      }};
    run_job({2, over_ucx()}, [&](int rank) {
      set_variable("RINGLET_KEY_FILE", rank == 0 ? first : second);
      EXPECT_TRUE(throws({ErrorCode::startup, {"RINGLET_KEY_FILE", "same"}},
                         [&] { init(rank, 2, store); }));
    });
  }
}

TEST_F(Keys, AreTheSameHoweverTheFileWasSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : kSecret + "\r\n") utf16 += {letter, '\0'};
  const std::string files[] = {file(kSecret), file(kSecret + "\n"),
                               file("\xef\xbb\xbf" + kSecret + "\r\n"), file(utf16)};
  run_job({4, over_ucx()}, [&](int rank) {
    set_variable("RINGLET_KEY_FILE", files[rank]);
    Communicator world = init();
    EXPECT_TRUE(runs_right(world));
  });
}

TEST_F(Keys, ThatAreNoGoodAreRefusedAndNeverShown) {
  const std::pair<std::string, std::string> cases[] = {{file("hunter2\n"), "too short"},
                                                       {file(""), "too short"},
                                                       {"/dev/zero", "too long"},
                                                       {"/no/such/file", "No such file"}};
  for (const auto& bad : cases) {
    run_job({2, {{"RINGLET_KEY_FILE", bad.first}}}, [&](int) {
      try {
        init();
        ADD_FAILURE();
      } catch (const Error& error) {
        EXPECT_TRUE(matches({ErrorCode::startup, {"RINGLET_KEY_FILE", bad.second}}, error));
        EXPECT_EQ(std::string(error.what()).find("hunter"), std::string::npos);
      }
    });
  }
  run_job({1, {{"RINGLET_ENCRYPT", "all"}}}, [](int) {
    EXPECT_TRUE(throws({ErrorCode::startup, {"needs a key"}}, [] { init(); }));
  });
}

TEST_F(Keys, CannotChangeWhileAProcessHasPeers) {
  const std::string key = file(kSecret);
  run_job({2, over_ucx()}, [&](int) {
    const Communicator plain = init();
    set_variable("RINGLET_KEY_FILE", key);
    EXPECT_TRUE(throws({ErrorCode::startup, {"one key, or none"}}, [] { init(); }));
  });
}

}  // namespace
}  // namespace ringlet::test
