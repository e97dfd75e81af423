// The store: what is added up, what outlives a writer, and its limits.
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cmath>
#include <csignal>

#include "tests/metrics/scrape.hpp"

namespace ringlet::test {
namespace {

using metrics::Counter, metrics::Gauge, metrics::Histogram;

void count_steps(double steps) { Counter("steps_total", "Steps.").add(steps); }

/// Runs a function in a child, and returns how the child ended.
int in_child(const std::function<void()>& body) {
  const pid_t child = must(fork(), "fork");
  if (child == 0) {
    body();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

using Store = MetricsTest;

TEST_F(Store, AddsUpTheProcessesOfAJobAndKeepsJobsApart) {
  const Latch written(4), read;
  const auto work = [&](int worker) {
    Counter("steps_total", "Steps.", {{"b", "2"}, {"a", "1"}}).add(worker + 0.5);
    Counter("steps_total", "Steps.", {{"a", "1"}, {"b", "2"}, {"empty", ""}}).add();
    const Gauge queue("queue", "Waiting.");
    queue.set(10);
    queue.add(-worker);
    const Histogram size("size", "Sizes.", {1, 2, 4});
    for (const double value : {-1.0, 1.0, 1.5, 4.0, 9.0}) size.observe(value);
    written.arrive();
    read.wait();
  };
  Job three(workers(3, "three"), work), one(workers(1, "one"), work);
  written.wait();
  const std::string text = metrics::text();
  EXPECT_TRUE(has(text, "\nsteps_total{ringlet_job=\"three\",a=\"1\",b=\"2\"} 7.5\n"));
  EXPECT_TRUE(has(text, "\nsteps_total{ringlet_job=\"one\",a=\"1\",b=\"2\"} 1.5\n"));
  EXPECT_EQ(total("queue", {"three"}), 27);
  EXPECT_TRUE(has(text, R"(size_bucket{ringlet_job="three",le="1"} 6
size_bucket{ringlet_job="three",le="2"} 9
size_bucket{ringlet_job="three",le="4"} 12
size_bucket{ringlet_job="three",le="+Inf"} 15
size_sum{ringlet_job="three"} 43.5
size_count{ringlet_job="three"} 15
)"));
  EXPECT_EQ(total("ringlet_metrics_writers", {"three"}), 3);
  read.arrive();
  three.finish();
  one.finish();
}

TEST_F(Store, PutsAValueInTheFirstBucketThatHoldsItForAnyNumberOfBounds) {
  run_job(workers(1), [](int) {
    std::vector<double> bounds;
    for (int count = 0; count <= 62; bounds.push_back(++count)) {
      const Histogram histogram("h" + std::to_string(count), "H.", bounds);
      for (int halves = 1; halves <= 2 * count + 2; ++halves) histogram.observe(halves / 2.0);
      histogram.observe(INFINITY);
    }
  });
  const std::string text = metrics::text();
  for (const int count : {0, 1, 2, 3, 4, 7, 8, 31, 32, 62}) {
    const std::string name = "h" + std::to_string(count);
    EXPECT_EQ(total(name + "_count", {}, text), 2 * count + 3);
    for (int bound = 1; bound <= count; ++bound)
      EXPECT_EQ(total(name + "_bucket", {"le=\"" + std::to_string(bound) + '"'}, text), 2 * bound);
  }
}

TEST_F(Store, KeepsADeadWorkersCountsAndDropsItsGauges) {
  for (const int round : {1, 2}) {
    const Latch written(2), may_leave;
    Job job(workers(2), [&](int worker) {
      count_steps(5);
      Gauge("level", "A level.", {{"round", std::to_string(round)}}).add(1 + worker);
      written.arrive();
      worker == 0 ? may_leave.wait() : sleep_for(1h);
    });
    written.wait();
    EXPECT_EQ(total("level"), 3);
    job.signal(1, SIGKILL);
    EXPECT_TRUE(eventually([] { return total("level") == 1; }));
    may_leave.arrive();
    job.finish({1});
    EXPECT_EQ(total("level"), std::nullopt);
    EXPECT_EQ(total("steps_total"), 10 * round);
    EXPECT_EQ(total("ringlet_metrics_lost_writers_total"), round);
  }
}

TEST_F(Store, GivesTheChildOfAForkItsOwnWriterSlotInTheParentsJob) {
  run_job({1}, [](int) {
    const Counter steps("steps_total", "Steps.");
    const Gauge level("level", "A level.");
    level.set(1);
    const auto child = [&] {
      steps.add(2);
      level.set(10);
      EXPECT_EQ(total("level"), 11);
      EXPECT_EQ(total("ringlet_metrics_writers", {metrics::job()}), 2);
    };
    EXPECT_EQ(in_child(child), 0);
    steps.add();
    EXPECT_EQ(total("steps_total", {metrics::job()}), 3);
    EXPECT_EQ(total("level"), 1);
  });
  EXPECT_TRUE(stores().empty());
}

TEST_F(Store, SeesAParentsDeathThoughItsChildLives) {
  const Latch forked, noticed, child_ended;
  Job job(workers(1), [&](int) {
    Gauge("level", "A level.").set(1);
    if (fork() != 0) raise(SIGKILL);
    forked.arrive();
    noticed.wait();
    child_ended.arrive();
    _exit(0);
  });
  forked.wait();
  EXPECT_TRUE(eventually([] { return !total("level"); }));
  noticed.arrive();
  child_ended.wait();
}

TEST_F(Store, TellsTwoWritersWithOnePidApart) {
  const Latch written(2), first_dies, read;
  Job job(workers(2), [&](int worker) {
    must(unshare(CLONE_NEWPID), "unshare");
    const int status = in_child([&] {
      count_steps(getpid());
      Gauge("level", "A level.").set(1 + worker);
      written.arrive();
      (worker == 0 ? first_dies : read).wait();
      _exit(0);
    });
    _exit(status);  // No sanitizer's helper can be forked into a namespace that has ended.
  });
  written.wait();
  EXPECT_EQ(total("level"), 3);
  first_dies.arrive();
  EXPECT_TRUE(eventually([] { return total("level") == 2; }));
  EXPECT_EQ(total("steps_total"), 2);
  read.arrive();
  job.finish();
}

TEST_F(Store, LosesNoUpdateAmongThreads) {
  run_job(workers(1), [](int) {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([] {
        const Counter steps("steps_total", "Steps.");
        const Histogram size("size", "Sizes.", {1});
        for (int i = 0; i < 50'000; ++i) {
          steps.add();
          size.observe(2);
        }
      });
    }
  });
  EXPECT_EQ(total("steps_total"), 200'000);
  EXPECT_EQ(total("size_sum"), 400'000);
}

TEST_F(Store, CountsTheUpdatesPastItsLimit) {
  constexpr int kSeries = 3000;
  run_job(workers(1), [](int) {
    int warnings = 0;
    set_log_sink([&](LogLevel, std::string_view) { ++warnings; });
    for (int i = 0; i < kSeries; ++i) {
      const Counter steps("steps_total", "Steps.", {{"number", std::to_string(i)}});
      steps.add();
      steps.add();
    }
    EXPECT_EQ(warnings, 1);
    set_log_sink({});
  });
  const double kept = total("steps_total").value_or(0);
  EXPECT_GT(kept, 2 * 1000);
  EXPECT_LT(kept, 2 * kSeries);
  EXPECT_EQ(total("ringlet_metrics_dropped_updates_total"), 2 * kSeries - kept);
}

TEST_F(Store, CountsTheUpdatesOfAWriterThatFindsNoMemory) {
  const Change shm = fresh_shm("8k");
  run_job(workers(2), [](int) {
    set_log_sink([](LogLevel, std::string_view) {});
    count_steps(1);
  });
  EXPECT_EQ(total("steps_total"), std::nullopt);
  EXPECT_EQ(total("ringlet_metrics_dropped_updates_total"), 2);
}

TEST_F(Store, RefusesBadSeriesAndUpdates) {
  run_job(workers(1), [](int) {
    const auto refused = [](const char* word, const std::function<void()>& action) {
      return throws({ErrorCode::invalid_argument, {word}}, action);
    };
    for (const char* name : {"", "9lives", "a-b", "a b", "é"})
      EXPECT_TRUE(refused("a name has", [&] { Counter(name, "Help."); }));
    for (const char* name : {"", "a:b", "__name__", "le", "ringlet_job"})
      EXPECT_TRUE(refused("label", [&] { Counter("c", "Help.", {{name, "x"}}); }));
    EXPECT_TRUE(refused("twice", [] { Counter("c", "Help.", {{"a", "x"}, {"a", "y"}}); }));
    EXPECT_TRUE(refused("bytes", [] { Counter("c", std::string(20'000, 'x')); }));
    for (const auto& bounds :
         {std::vector{2.0, 1.0}, {1, 1}, {NAN}, {1, INFINITY}, std::vector(63, 0.0)})
      EXPECT_TRUE(refused("bounds", [&] { Histogram("h", "Help.", bounds); }));
    EXPECT_TRUE(refused("name", [] { metrics::set_job(""); }));

    const Counter steps("steps_total", "Steps.");
    EXPECT_TRUE(refused("already a counter", [] { Gauge("steps_total", "Help.", {{"a", "b"}}); }));
    for (const float amount : {-1.0F, NAN, INFINITY})
      EXPECT_TRUE(refused("steps_total", [&] { steps.add(amount); }));
    Histogram("size", "Sizes.", {1}).observe(NAN);
    EXPECT_TRUE(refused("other bounds", [] { Histogram("size", "Sizes.", {2}); }));
  });
  EXPECT_EQ(total("steps_total"), 0);
  EXPECT_EQ(total("size_sum"), 0);
  EXPECT_EQ(total("ringlet_metrics_dropped_updates_total"), 1);
}

TEST_F(Store, MovesSeriesToTheJobThatIsNamedLater) {
  run_job({2}, [](int) {
    const Counter steps("steps_total", "Steps.");
    steps.add(3);
    Gauge("level", "A level.").set(7);
    for (const char* job : {"late", "other", "late"}) metrics::set_job(job);
    steps.add();
    EXPECT_GE(total("level", {"late"}), 7);
  });
  EXPECT_EQ(total("steps_total", {"late"}), 8);
  EXPECT_EQ(total("steps_total"), 8);
}

TEST_F(Store, OfANamedJobIsKeptForTenMinutes) {
  run_job(workers(1, "old"), [](int) { count_steps(1); });
  const std::filesystem::path store = stores().at(0);
  for (const auto age : {9min, 11min}) {
    last_write_time(store, std::filesystem::file_time_type::clock::now() - age);
    run_job({1}, [](int) { count_steps(1); });
    EXPECT_EQ(stores().size(), age < 10min ? 1U : 0U);
  }
}

using Crowd = MetricsTest;

TEST_F(Crowd, OfShortLivedWritersNeverLowersACounterNorGrowsTheStore) {
  constexpr int kAtOnce = 4, kWriters = 2000;
  const Latch done(kAtOnce);
  Job parents(workers(kAtOnce), [&](int) {
    for (int i = 0; i < kWriters / kAtOnce; ++i) {
      in_child([&] {
        count_steps(1);
        Gauge("level", "A level.").set(1);
        if (i % 2 == 1) raise(SIGKILL);
      });
    }
    done.arrive();
  });
  std::map<std::string, double> highest;
  for (int pass = 0; !done.is_open(); ++pass) {
    if (pass % 64 == 0) {
      const Job killed_in_mid_pass({1}, [](int) {
        while (true) metrics::text();
      });
      sleep_for(1ms);
    }
    const std::string text = metrics::text();
    for (const char* name : {"steps_total", "ringlet_metrics_lost_writers_total"}) {
      const double value = total(name, {}, text).value_or(0);
      ASSERT_GE(value, std::exchange(highest[name], value)) << name;
    }
    ASSERT_EQ(total("ringlet_metrics_damaged_parts", {}, text), 0);
  }
  parents.finish();
  EXPECT_EQ(total("steps_total"), kWriters);
  EXPECT_EQ(total("ringlet_metrics_lost_writers_total"), kWriters / 2);
  EXPECT_EQ(total("level"), std::nullopt);
  // A scrape's time grows with the number of writer slots, so they must be reused. The bound allows
  // for a writer that skips a slot which is just being freed.
  struct stat status {};
  must(stat(stores().at(0).c_str(), &status), "stat");
  EXPECT_LE(status.st_blocks * 512, (1 + 2 * kAtOnce) * getpagesize());
}

}  // namespace
}  // namespace ringlet::test
