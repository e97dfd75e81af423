#pragma once

#include "tests/support/checks.hpp"

/// The statement is an invalid_argument whose message has these words.
#define EXPECT_REFUSED(statement, ...) \
  EXPECT_TRUE(throws({ErrorCode::invalid_argument, {__VA_ARGS__}}, [&] { (void)(statement); }))
