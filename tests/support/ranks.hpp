// The fixture of ranks_test, whose every test is run by all ranks of one job.
#pragma once

#include "tests/support/trial.hpp"

namespace ringlet::test {

/// Each test has a communicator of its own, so that one failure does not spoil the rest.
class RanksTest : public testing::Test {
 protected:
  RanksTest();
  void TearDown() override;

  Communicator world;
  const int rank = world.rank();
  const int size = world.size();
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
};

}  // namespace ringlet::test
