#include "base/settings.hpp"

#include "tests/support/checks.hpp"

namespace ringlet::test {
namespace {

class SettingsTest : public testing::Test {
 protected:
  void SetUp() override { clear(); }
  void TearDown() override { clear(); }

  static void set(const char* name, const char* value) { setenv(name, value, 1); }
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
  set("RINGLET_TIMEOUT", "");
  EXPECT_EQ(Settings::read().timeout, 30min);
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
