// Topology files and profiles.
#include <gmock/gmock.h>

#include <fstream>

#include <sstream>

#include "base/json.hpp"
#include "topology/blueprint.hpp"

namespace ringlet::test {
namespace {

class Files : public testing::Test {
 protected:
  ~Files() override { std::remove(path.c_str()); }

  static std::string sample(const std::string& name) {
    std::ostringstream text;
    text << std::ifstream(RINGLET_SOURCE "/tests/topology/samples/" + name).rdbuf();
    return text.str();
  }
  static std::string changed(std::string text, const std::string& from, const std::string& to) {
    return text.replace(text.find(from), from.size(), to);
  }
  const std::string& holding(const std::string& text) {
    std::ofstream(path, std::ios::binary) << text;
    return path;
  }
  void expect_refusal(const Blueprint& blueprint, const std::string& words) {
    EXPECT_THAT([&] { imagine(blueprint); },
                testing::ThrowsMessage<Error>(
                    testing::AllOf(testing::StartsWith(path), testing::HasSubstr(words))));
  }

  const std::string path =
      testing::TempDir() + "ringlet-test-" + std::to_string(getpid()) + ".json";
  const std::string topology = sample("topology-v1.json");
  const std::string profile = sample("profile-v1.json");
};

TEST_F(Files, MatchAHostByItsShortNameOnlyWhereThatIsClear) {
  const Description description = Description::read(holding(R"({"version": 1, "hosts": [
      {"name": "a.east", "slice": 1}, {"name": "a.west", "slice": 2}, {"name": " b.east ", "slice": 3}]})"),
                                                    "");
  const auto slice_of = [&](const std::string& name) {
    return description.locate(std::array{Whereabouts{name}}, std::array{0}, false)[0].slice;
  };
  EXPECT_EQ(slice_of("a.west"), 2);
  EXPECT_EQ(slice_of("b.east"), 3);
  EXPECT_EQ(slice_of("b"), 3);
  EXPECT_THROW(slice_of("a"), Error);
  EXPECT_THROW(slice_of("a.north"), Error);
  EXPECT_THROW(slice_of("b.west"), Error);
}

TEST_F(Files, KeepTheirRatesBesideAProfileOfOneHost) {
  const std::string rates = path + ".rates";
  std::ofstream(rates) << R"({"version": 1, "slice_gbit": 100})";
  const auto rate_with = [&](const std::string& text) {
    return Description::read(rates, holding(text)).fabric->profile.links[Level::slice].wire;
  };
  Profile measured;
  measured.links[Level::slice].wire = wire_of(2);
  EXPECT_EQ(rate_with(measured.json()), wire_of(100));
  measured.hosts = {{"a", wire_of(2), {}}, {"b", wire_of(2), {}}};
  EXPECT_EQ(rate_with(measured.json()), wire_of(2));
  std::remove(rates.c_str());
}

TEST_F(Files, GiveTransfersTheRatesOfTheirTorus) {
  const Cluster ring(
      {.topology = holding(R"({"version": 1, "torus": {"shape": [8], "gbit": 1}})")});
  const auto seconds = [&](std::vector<Transfer> transfers) {
    return ring.exchange_time(transfers);
  };
  constexpr std::size_t kSecond = 125'000'000;
  EXPECT_NEAR(seconds({{0, 2, kSecond}, {1, 7, kSecond}}), 1, 0.1);
  EXPECT_NEAR(seconds({{0, 2, kSecond}, {1, 3, kSecond}}), 2, 0.1);
}

TEST_F(Files, AVersion1TopologyOpensWhole) {
  const Topology read = imagine({.topology = holding(topology)});
  EXPECT_EQ(read.size(), 8);
  EXPECT_EQ(std::pair(read.slice_of(0), read.slice_of(1)), std::pair(1, 0));
  EXPECT_EQ(read[5].coordinates, (Coordinates{1, 0, 0}));
  EXPECT_EQ(read.grid().wraps, (std::array{true, false, false}));
  EXPECT_EQ(read.grid().wire[1], wire_of(50));
  EXPECT_EQ(read.wire(0, Level::slice), wire_of(100));
  EXPECT_EQ(read.wire(1, Level::slice), wire_of(25));
  EXPECT_EQ(read.wire(1, Level::cluster), wire_of(12.5));
}

TEST_F(Files, AVersion1ProfileOpensWhole) {
  EXPECT_EQ(Profile::from(Json::read(holding(profile))).json(), profile);
  EXPECT_EQ(imagine({.profile = path}).hosts().size(), 4);
}

TEST_F(Files, AreReadAlikeHoweverTheyWereSaved) {
  std::string crlf, little = "\xff\xfe", big = "\xfe\xff";
  for (const char letter : topology) {
    crlf += letter == '\n' ? "\r\n" : std::string(1, letter);
    little += {letter, 0};
    big += {0, letter};
  }
  const std::string digest = Description::read(holding(topology), "").topology_digest;
  for (const std::string& text : {crlf, "\xef\xbb\xbf" + crlf, little, big, little.substr(2)}) {
    EXPECT_EQ(Description::read(holding(text), "").topology_digest, digest);
  }
}

TEST_F(Files, AWrongTopologyIsRefusedByItsField) {
  const std::string cases[][3] = {
      {R"("version": 1,)", "", "version: this field is missing"},
      {R"("version": 1)", R"("version": 2)", "version: 2 needs a later Ringlet"},
      {R"("size": 8)", R"("size": 9)", "expects 9 ranks, but the job has 8"},
      {R"("size": 8)", R"("size": 8.5)", "size: expected a whole number"},
      {R"("size": 8)", R"("size": 1e30)", "size: expected a whole number"},
      {R"("size": 8)", R"("size": 8, "size": 8)", R"("size" stands twice)"},
      {R"("size": 8)", R"("pod": "4x4")", "pod: give a pod or a torus"},
      {R"("size": 8)", R"("size": )", "line 3"},
      {"[2, 2]", "[2, 3]", "expects 6 hosts in slice 3, but the job has 4"},
      {"[2, 2]", "[1024, 1024]", "torus.shape: it has more than 65535 hosts"},
      {"[2, 2]", std::string(100'000, '['), "nests deeper than 32"},
      {"[true, false]", "[true]", "torus.wrap: expected a list of 2"},
      {R"("gbit": 25)", R"("gbits": 25)", "hosts[1].gbits: unknown field; did you mean gbit?"},
      {R"("gbit": 25)", R"("gbit": 0)", "hosts[1].gbit: expected a number"},
      {R"("name": "host2", )", "", "hosts[2].name: this field is missing"},
      {"host2", "host1", "hosts[2].name: this host is listed twice"},
      {"[0, 1]", "[0, 2]", "hosts[4].coordinates[1]: expected a whole number from 0 to 1"},
      {"[0, 1]", "[0, 0]", "hosts[4].coordinates: another host has these"},
      {"host0", std::string(Json::kMostBytes, 'x'), "larger than 16 MiB"},
  };
  for (const auto& [from, to, words] : cases)
    expect_refusal({.topology = holding(changed(topology, from, to))}, words);
  expect_refusal({.topology = holding("")}, "unexpected end of input");
  expect_refusal({.topology = holding("[]")}, "expected an object");
  std::remove(path.c_str());
  expect_refusal({.topology = path}, "No such file");
}

TEST_F(Files, AWrongProfileIsRefusedByItsField) {
  const std::string cases[][3] = {
      {R"("step_ns")", R"("steps_ns")", "costs.steps_ns: unknown field"},
      {R"("step_ns": )", R"("step_ns": -)", "costs.step_ns: expected a number from 0"},
      {R"("latency_ns": 120, )", "", "links.numa.latency_ns: this field is missing"},
      {"[0, ", "[", "hosts[0].latency_ns: expected a list of 4"},
      {"host1", "host0", "hosts[1].name: this host is listed twice"},
  };
  for (const auto& [from, to, words] : cases)
    expect_refusal({.profile = holding(changed(profile, from, to))}, words);
  expect_refusal({.profile = holding(topology)}, "unknown field");
}

TEST_F(Files, HostsAreFoundWithOrWithoutTheirDomain) {
  const Description description = Description::read(
      holding(
          R"({"version": 1, "hosts": [{"name": "a.x.org", "slice": 1}, {"name": "b", "slice": 2}]})"),
      "");
  const auto slice_of = [&](const char* name) {
    return description.locate(std::array{Whereabouts{name}}, std::array{0}, true)[0].slice;
  };
  EXPECT_EQ(slice_of("a"), 1);
  EXPECT_EQ(slice_of("b.x.org"), 2);
  EXPECT_THAT(
      [&] { slice_of("c"); },
      testing::ThrowsMessage<Error>(testing::HasSubstr("rank 0 is on c, which is not listed")));
}

}  // namespace
}  // namespace ringlet::test
