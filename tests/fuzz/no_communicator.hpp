// A Mesh can make communicators. Fuzzers that never ask for one are spared the library behind them.
#pragma once

#include <ringlet/ringlet.hpp>

#include <cstdlib>

// NOLINTBEGIN(misc-definitions-in-headers): each fuzzer has it once.
int ringlet::Communicator::rank() const { std::abort(); }
int ringlet::Communicator::size() const { std::abort(); }
ringlet::Communicator ringlet::Communicator::subset(std::span<const int>, std::uint64_t) {
  std::abort();
}
// NOLINTEND(misc-definitions-in-headers)
