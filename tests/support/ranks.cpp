#include "tests/support/ranks.hpp"

#include <iostream>

namespace ringlet::test {
namespace {

Communicator* whole_job = nullptr;

class FailurePrinter : public testing::EmptyTestEventListener {
 public:
  explicit FailurePrinter(int rank) : rank_(rank) {}

 private:
  void OnTestStart(const testing::TestInfo& test) override { test_ = &test; }
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    std::cerr << (testing::Message() << "rank " << rank_ << ", " << test_->test_suite_name() << '.'
                                     << test_->name() << ": " << result << '\n');
  }

  int rank_;
  const testing::TestInfo* test_ = nullptr;
};

}  // namespace

RanksTest::RanksTest() : world(whole_job->duplicate()) {}

void RanksTest::TearDown() {
  if (HasFailure()) {
    world.abort("the test failed on rank " + std::to_string(rank));
  } else {
    EXPECT_NO_THROW(world.close());
  }
  whole_job->run(barrier());
}

}  // namespace ringlet::test

int main(int argc, char** argv) try {
  testing::InitGoogleTest(&argc, argv);
  ringlet::Communicator job = ringlet::init();
  ringlet::test::whole_job = &job;
  testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  if (job.rank() != 0) {
    delete tests.listeners().Release(tests.listeners().default_result_printer());
    tests.listeners().Append(new ringlet::test::FailurePrinter(job.rank()));
  }
  const int status = RUN_ALL_TESTS();
  job.close();
  return tests.test_to_run_count() > 0 ? status : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
