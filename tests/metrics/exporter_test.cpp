// `ringlet metrics`, as promtool and Prometheus see it. All servers here are on a test host's
// loopback.
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/metrics/scrape.hpp"

namespace ringlet::test {
namespace {

using namespace std::string_literals;

const std::string kAwkward = "a\"} 1\nevil{b=\"\\n\\ \r\t\x1b[2J#,é😀\0z\\"s;

void write_awkward_series(int /*worker*/) {
  metrics::set_job("a \"job\"\n");
  metrics::Counter("steps_total", kAwkward, {{"text", kAwkward}}).add(21);
  for (const char* broken : {"\xff", "\xc3", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"})
    metrics::Counter("broken_total", "", {{"text", broken}}).add();
  metrics::Histogram("step_seconds", "Steps.", {-1e-9, 0.1, 1e30}).observe(0.05);
}

/// A command that runs until the end of the scope.
Job in_background(const std::string& command) {
  return {{1}, [&](int) { execlp("sh", "sh", "-c", ("exec " + command).c_str(), nullptr); }};
}

using Exporter = MetricsTest;

TEST_F(Exporter, PassesPromtoolWithNoJobsAndWithAnyText) {
  EXPECT_TRUE(promtool_accepts_the_metrics());
  run_job({2}, write_awkward_series);
  EXPECT_TRUE(promtool_accepts_the_metrics());
  EXPECT_EQ(total("evil"), std::nullopt);
  EXPECT_EQ(total("broken_total", {"text=\"\xef\xbf\xbd\""}), 4);
  EXPECT_EQ(shell(kRinglet + "metrics").output, metrics::text());
}

TEST_F(Exporter, StaysWellFormedWhenProcessesDisagree) {
  run_job(workers(1), [](int) {
    metrics::Histogram("size", "Sizes.", {1, 2, 4}).observe(2);
    metrics::Counter("steps_total", "Steps.").add();
  });
  run_job(workers(1), [](int) {
    metrics::Histogram("size", "Other words.", {2, 3, 4}).observe(3);
    metrics::Gauge("steps_total", "Steps.").set(5);
    metrics::Gauge("size_count", "A histogram's name.").set(5);
    metrics::Gauge("odd", "No number.").set(NAN);
    EXPECT_TRUE(promtool_accepts_the_metrics());
    EXPECT_EQ(total("ringlet_metrics_clashes"), 2);
    EXPECT_EQ(total("steps_total"), 1);
    EXPECT_TRUE(has(metrics::text(), R"(histogram
size_bucket{ringlet_job="test",le="2"} 1
size_bucket{ringlet_job="test",le="4"} 2
size_bucket{ringlet_job="test",le="+Inf"} 2
)"));
  });
}

TEST_F(Exporter, ListensOnLoopbackUnlessToldOtherwiseAndRefusesABadPort) {
  const Job plain = in_background(kRinglet + "metrics --serve 9401 >/dev/null");
  const Job told = in_background(kRinglet + "metrics --serve 9402 --bind 127.0.0.2 >/dev/null");
  for (const char* address : {"127.0.0.1:9401", "127.0.0.2:9402"})
    ASSERT_TRUE(eventually([&] { return bool(has(shell("ss -ltnH").output, address)); }));
  for (const auto& [words, why] : {std::pair{"--serve 9401", "Address already in use"},
                                   {"--serve 65536", "65535"},
                                   {"--serve http", "http"},
                                   {"--bind 127.0.0.1", "--serve"}}) {
    const Outcome refused = shell("timeout 20 " + kRinglet + "metrics " + words);
    EXPECT_NE(refused.status, 0);
    EXPECT_TRUE(has(refused.output, why));
  }
}

using Prometheus = MetricsTest;

TEST_F(Prometheus, ScrapesTheValuesAndTheirLabelsUnchanged) {
  run_job({2}, write_awkward_series);
  const ScratchDirectory folder;
  std::ofstream(folder / "config") << R"({global: {scrape_interval: 200ms}, scrape_configs:
      [{job_name: ringlet, static_configs: [{targets: ["127.0.0.1:9401"]}]}]})";
  const Job exporter = in_background(kRinglet + "metrics --serve 9401 >/dev/null");
  const Job prometheus = in_background(
      "prometheus --log.level=error --web.listen-address=127.0.0.1:9403 --config.file=" +
      (folder / "config").string() + " --storage.tsdb.path=" + (folder / "data").string());

  nlohmann::json found;
  const auto query = [&](const std::string& text) {
    const Outcome answer =
        shell("promtool query instant -o json http://127.0.0.1:9403 '" + text + "'");
    found = nlohmann::json::parse(answer.output, nullptr, false);
    return found.is_array() && found.size() == 1;
  };
  ASSERT_TRUE(eventually([&] { return sleep_for(300ms), query("steps_total"); }));
  EXPECT_EQ(found[0]["value"][1], "42");
  EXPECT_EQ(found[0]["metric"]["text"], kAwkward);
  EXPECT_EQ(found[0]["metric"]["ringlet_job"], "a \"job\"\n");
  ASSERT_TRUE(query("histogram_quantile(1, step_seconds_bucket)"));
  EXPECT_EQ(found[0]["value"][1], "0.1");
}

}  // namespace
}  // namespace ringlet::test
