// What the tests of metrics share. Their own process only reads: it must never register a series.
#pragma once

#include <ringlet/metrics.hpp>

#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {

/// Gives each test an empty /dev/shm.
class MetricsTest : public testing::Test {
 protected:
  void SetUp() override {
    NEEDS_TEST_HOSTS();
    shm_.emplace("mount -t tmpfs -o size=64m tmpfs /dev/shm", "umount --lazy /dev/shm");
  }

 private:
  std::optional<Change> shm_;
};

/// The sum of a metric's samples whose lines hold all these pieces. Empty if there is none.
std::optional<double> total(const std::string& name, const std::vector<std::string>& pieces = {},
                            const std::string& text = metrics::text());

/// The files of the stores.
std::vector<std::filesystem::path> stores();

/// `count` processes that belong to the job named `job`.
JobShape workers(int count, const std::string& job = "test");

struct Outcome {
  int status;
  std::string output;  ///< With stderr.
};
Outcome shell(const std::string& command);
inline const std::string kRinglet = "'" RINGLET_COMMAND "' ";

AssertionResult has(const std::string& text, const std::string& piece);
AssertionResult promtool_accepts_the_metrics();
std::string read_file(const std::filesystem::path& path);

}  // namespace ringlet::test
