// Stores that are cut short, corrupt, foreign or old.
#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "shm/metrics/layout.hpp"
#include "tests/metrics/scrape.hpp"

namespace ringlet::test {
namespace {

using metrics::WriterSlotLayout, metrics::StoreLayout;

constexpr const char* kDamaged = "ringlet_metrics_damaged_parts";

/// Two writer slots, each with 1 in first_total and then 1 in second_total.
void fill_two_writer_slots(const std::string& job) {
  const Latch written(2);
  run_job(workers(2, job), [&](int) {
    metrics::Counter("first_total", "First.").add();
    metrics::Counter("second_total", "Second.").add();
    written.arrive_and_wait();
  });
}

void overwrite(const std::filesystem::path& file, std::size_t offset, const std::string& bytes) {
  std::fstream(file, std::ios::in | std::ios::out).seekp(static_cast<long>(offset)) << bytes;
}

using Damage = MetricsTest;

TEST_F(Damage, OfAWriterKilledInMidUpdateLeavesAHistogramWhole) {
  double before = 0;
  for (int round = 1; round <= 20; ++round) {
    {
      const Job killed_at_scope_end(workers(1), [](int) {
        const metrics::Histogram size("size", "Sizes.", {1});
        while (true) size.observe(1);
      });
      ASSERT_TRUE(eventually([&] { return total("size_count") > before; }));
    }
    before = total("size_count").value_or(0);
    EXPECT_EQ(total("size_bucket", {"le=\"1\""}), before);
    EXPECT_NEAR(total("size_sum").value_or(0), before, round);
    EXPECT_EQ(total("ringlet_metrics_lost_writers_total"), round);
  }
}

TEST_F(Damage, ByTruncationIsCountedAndTheRestIsServed) {
  fill_two_writer_slots("cut");
  const std::filesystem::path store = stores().at(0);
  fill_two_writer_slots("whole");
  struct Cut {
    std::size_t size;
    double first, second, damaged;
  };
  for (const Cut& cut : {Cut{file_size(store) - 1, 2, 1, 1},
                         {StoreLayout::offset_of(1) + 100, 1, 1, 1},
                         {StoreLayout::offset_of(1), 1, 1, 1},
                         {sizeof(StoreLayout), 0, 0, 2},
                         {20, 0, 0, 1},
                         {0, 0, 0, 1}}) {
    resize_file(store, cut.size);
    EXPECT_EQ(total("first_total", {"cut"}).value_or(0), cut.first) << cut.size;
    EXPECT_EQ(total("second_total", {"cut"}).value_or(0), cut.second) << cut.size;
    EXPECT_EQ(total(kDamaged), cut.damaged) << cut.size;
    EXPECT_EQ(total("second_total", {"whole"}), 2);
  }
}

TEST_F(Damage, ToAWriterSlotIsPassedByNewWriters) {
  fill_two_writer_slots("test");
  resize_file(stores().at(0), StoreLayout::offset_of(1));
  overwrite(stores().at(0), StoreLayout::offset_of(0) + sizeof(WriterSlotLayout) + 25, "?");
  fill_two_writer_slots("test");
  EXPECT_EQ(total("first_total"), 2);
  EXPECT_EQ(total(kDamaged), 2);
}

TEST_F(Damage, AnywhereStillGivesWellFormedText) {
  fill_two_writer_slots("test");
  const std::filesystem::path store = stores().at(0);
  const std::string whole = read_file(store);
  for (const auto& [start, end] : {std::pair{std::size_t{8}, sizeof(StoreLayout)},
                                   {StoreLayout::offset_of(1), whole.size()}}) {
    for (std::size_t at = start; at < end; at += 4) {
      overwrite(store, at, "\xff\n\"\x7f");
      const std::string text = metrics::text();
      overwrite(store, at, whole.substr(at, 4));
      if (start > 8) {
        ASSERT_TRUE(has(text, "\nsecond_total{ringlet_job=\"test\"} ")) << at;
      }
      std::istringstream lines(text);
      for (std::string line; std::getline(lines, line);) {
        ASSERT_TRUE(line.starts_with("# ") || line.starts_with("ringlet_") ||
                    line.starts_with("first_total{") || line.starts_with("second_total{"))
            << at << ": " << line;
      }
    }
  }
}

TEST_F(Damage, IncludesAnotherVersionButNoOtherFile) {
  fill_two_writer_slots("test");
  overwrite(stores().at(0), offsetof(StoreLayout, version), "\x02");
  must(mkfifo("/dev/shm/ringlet-metrics-0123456789abcdef", 0600), "mkfifo");
  std::ofstream("/dev/shm/ringlet-metrics-notes") << "mine";
  EXPECT_EQ(total("first_total"), std::nullopt);
  EXPECT_EQ(total(kDamaged), 1);
  fill_two_writer_slots("other");
  EXPECT_EQ(read_file("/dev/shm/ringlet-metrics-notes"), "mine");
}

using Format = MetricsTest;

TEST_F(Format, OfVersionOneIsStillRead) {
  const std::string sample = RINGLET_SOURCE "/tests/metrics/store-v1";
  ASSERT_EQ(shell("gunzip <'" + sample + ".gz' >/dev/shm/ringlet-metrics-0000000000000001").status,
            0);
  EXPECT_EQ(metrics::text(), read_file(sample + ".txt"));
}

}  // namespace
}  // namespace ringlet::test
