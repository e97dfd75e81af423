// Runs bootstraps on threads, and checks what they exchange.
#pragma once

#include <gtest/gtest.h>

#include <future>

#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet::exchanges {

using namespace std::chrono_literals;
using Outcome = std::future<std::string>;

/// The message of the Error that `action` throws, or nothing.
inline std::string error_of(const std::function<void()>& action,
                            ErrorCode code = ErrorCode::startup) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    return error.what();
  }
  return "";
}

inline Outcome in_thread(std::function<void()> action) {
  return std::async(std::launch::async, [action = std::move(action)] { return error_of(action); });
}

inline testing::AssertionResult says(const std::string& message, std::string_view part) {
  return testing::AssertionResult(message.find(part) != message.npos) << "'" << message << "'";
}

/// Binary, and empty, short or as long as allowed.
inline std::string payload(int rank, int round) {
  if (round == 2) return "";
  std::string bytes(round == 1 && rank == 1 ? kMaxExchangeBytes : std::size_t{7} * rank, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i * rank + round);
  return bytes;
}

inline void expect_exchanges(const Bootstrap& bootstrap) {
  for (int round = 0; round < 3; ++round) {
    const auto all = bootstrap.exchange(payload(bootstrap.rank, round));
    ASSERT_EQ(std::ssize(all), bootstrap.size);
    for (int rank = 0; rank < bootstrap.size; ++rank)
      EXPECT_TRUE(all[rank] == payload(rank, round));
  }
}

inline void on_ranks(int size, const std::function<void(int rank)>& action) {
  std::vector<Outcome> ranks(size);
  for (int rank = 0; rank < size; ++rank) ranks[rank] = in_thread([&, rank] { action(rank); });
  for (Outcome& rank : ranks) EXPECT_EQ(rank.get(), "");
}

}  // namespace ringlet::exchanges
