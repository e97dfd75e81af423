#include "bindings/c/errors.hpp"

#include <algorithm>
#include <cstdio>
#include <span>

namespace ringlet::c {
namespace {

// Of fixed size, so that it works when memory has run out, and in an atexit handler, which runs
// after the destructors of thread-local objects.
struct Failure {
  char text[4096];
  int ranks[256];
  std::size_t rank_count;
};
thread_local Failure latest;

ringlet_code remember(ErrorCode code, const char* text, std::span<const int> ranks = {}) {
  std::snprintf(latest.text, sizeof latest.text, "%s", text);
  latest.rank_count = std::min(ranks.size(), std::size(latest.ranks));
  std::ranges::copy(ranks.first(latest.rank_count), latest.ranks);
  return static_cast<ringlet_code>(code);
}

}  // namespace

ringlet_code remember(const Error& error) noexcept {
  return remember(error.code(), error.what(), error.ranks());
}

ringlet_code remember_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return remember(error);
  } catch (const std::exception& error) {
    return remember(ErrorCode::system, error.what());
  } catch (...) {
    return remember(ErrorCode::system, "a callback threw an unknown exception");
  }
}

}  // namespace ringlet::c

const char* ringlet_last_error() { return ringlet::c::latest.text; }

size_t ringlet_last_error_ranks(const int** ranks) {
  if (ranks != nullptr) *ranks = ringlet::c::latest.ranks;
  return ringlet::c::latest.rank_count;
}
