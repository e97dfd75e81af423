#include "base/settings.hpp"

#include "tests/support/checks.hpp"

namespace ringlet::test {
namespace {

class SettingsTest : public testing::Test {
 protected:
  void SetUp() override { clear(); }
  void TearDown() override { clear(); }

  static void set(const char* name, const char* value) { setenv(name, value, 1); }
  static void set_all(const char* value) {
    for (const Setting& setting : all_settings()) set(std::string(setting.name).c_str(), value);
  }
  static void clear() {
    for (const Setting& setting : all_settings()) unsetenv(std::string(setting.name).c_str());
  }
};

TEST_F(SettingsTest, HaveTheDocumentedDefaults) {
  const Settings settings = Settings::read();
  EXPECT_EQ(settings.timeout, 30min);
  EXPECT_EQ(settings.peer_timeout, 30s);
  EXPECT_EQ(settings.heartbeat, 1s);
  EXPECT_TRUE(settings.shared_memory);
  EXPECT_FALSE(settings.rank);
}

TEST_F(SettingsTest, FromTheEnvironmentWinOverOptions) {
  set("RINGLET_TIMEOUT", "5s");
  const Settings settings = Settings::read({.timeout = 1min, .peer_timeout = 2min});
  EXPECT_EQ(settings.timeout, 5s);
  EXPECT_EQ(settings.peer_timeout, 2min);
}

TEST_F(SettingsTest, ThatAreEmptyCountAsUnset) {
  for (const char* text : {"", " \t"}) {
    set_all(text);
    const Settings settings = Settings::read();
    EXPECT_EQ(settings.timeout, 30min);
    EXPECT_TRUE(settings.shared_memory);
    EXPECT_EQ(settings.topology + settings.trace, "");
  }
}

TEST_F(SettingsTest, AreAllTurnedOffByNoneAndOff) {
  for (const char* text : {"none", "off", "None", " OFF\n"}) {
    SCOPED_TRACE(text);
    set_all(text);
    const Settings s = Settings::read({.timeout = 1min, .peer_timeout = 2min});
    EXPECT_EQ(s.timeout, 0s);
    EXPECT_EQ(s.peer_timeout, 0s);
    EXPECT_GT(s.heartbeat, 24h);
    EXPECT_FALSE(s.tune || s.shared_memory || s.single_copy || s.metrics || s.rank || s.size);
    EXPECT_EQ(s.log, LogLevel::off);
    EXPECT_EQ(s.topology, "none");
    EXPECT_EQ(s.memory, MemoryPolicy());
    EXPECT_EQ(s.tile, 0);
    EXPECT_EQ(s.algorithm + s.profile + s.interface + s.mpi_codec + s.dump + s.trace, "");
    EXPECT_EQ(s.rendezvous + s.job, "");
  }
  clear();
  Settings::read();  // Restores the process's log level.
}

TEST_F(SettingsTest, KeepPathsThatOnlyResembleNone) {
  for (const char* text : {"./none", "Offline", "0"}) {
    set("RINGLET_TRACE", text);
    EXPECT_EQ(Settings::read().trace, text);
  }
}

TEST_F(SettingsTest, KeepTheHeartbeatsThatThePeerTimeoutNeeds) {
  set("RINGLET_HEARTBEAT", "off");
  EXPECT_EQ(Settings::read().heartbeat, 7500ms);
}

TEST_F(SettingsTest, KeepTheHeartbeatWellUnderThePeerTimeout) {
  set("RINGLET_PEER_TIMEOUT", "2s");
  EXPECT_EQ(Settings::read().heartbeat, 500ms);
  set("RINGLET_PEER_TIMEOUT", "0");
  EXPECT_EQ(Settings::read().heartbeat, 1s);
}

TEST_F(SettingsTest, TakeTheUsualWordsForASwitch) {
  for (const char* text : {"off", "0", "False", "no"}) {
    set("RINGLET_SHM", text);
    EXPECT_FALSE(Settings::read().shared_memory) << text;
  }
  for (const char* text : {"ON", "1", "true", "yes"}) {
    set("RINGLET_SHM", text);
    EXPECT_TRUE(Settings::read().shared_memory) << text;
  }
}

TEST_F(SettingsTest, WithBadValuesAreNamedAndQuoted) {
  for (const char* text : {"192", "1000", "257k", "big"}) {
    set("RINGLET_TILE", text);
    EXPECT_TRUE(throws({ErrorCode::startup, {"RINGLET_TILE", text}}, [] { Settings::read(); }));
  }
}

}  // namespace
}  // namespace ringlet::test
