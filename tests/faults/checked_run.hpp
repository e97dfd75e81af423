#pragma once

#include "tests/support/trial.hpp"

namespace ringlet::test {

inline const Expected kUnknown{ErrorCode::outcome_unknown, {"outcome is unknown"}};

/// A wrong result fails the test, and an Error passes on.
inline void checked_run(Communicator& communicator, const Case& what) {
  const Trial trial(communicator, what);
  communicator.run(trial.call());
  EXPECT_TRUE(trial.is_right());
}

}  // namespace ringlet::test
