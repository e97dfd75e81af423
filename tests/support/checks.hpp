// Small helpers for all suites.
#pragma once

#include <gtest/gtest.h>
#include <ringlet/ringlet.hpp>

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace ringlet::test {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using std::this_thread::sleep_for;
using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

struct Expected {
  ErrorCode code;
  std::vector<std::string> words = {};  ///< The message has each of these.
  std::vector<int> ranks = {};          ///< Empty accepts any.
};

inline AssertionResult matches(const Expected& expected, const Error& error) {
  const std::string message = error.what();
  const auto said = [&](const std::string& word) { return message.find(word) != message.npos; };
  if (error.code() == expected.code && std::ranges::all_of(expected.words, said) &&
      (expected.ranks.empty() || error.ranks() == expected.ranks)) {
    return AssertionSuccess();
  }
  return AssertionFailure() << "got code " << static_cast<int>(error.code()) << ", ranks "
                            << testing::PrintToString(error.ranks()) << ": " << message;
}

inline AssertionResult throws(const Expected& expected, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return matches(expected, error);
  }
  return AssertionFailure() << "nothing was thrown";
}

/// Polls without calling the library. False if a minute passes first.
inline bool eventually(const std::function<bool()>& condition) {
  for (const auto deadline = Clock::now() + 1min; Clock::now() < deadline; sleep_for(2ms)) {
    if (condition()) return true;
  }
  return false;
}

/// A number from the environment, by which a run is made longer or different.
inline std::size_t knob(const char* name, std::size_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : fallback;
}

}  // namespace ringlet::test
