#pragma once

#include <random>

#include "tests/support/checks.hpp"
#include "tests/support/trial.hpp"

namespace ringlet::test {

/// Any collective, type, operator, root and algorithm, on up to 65535 elements a block, times
/// TEST_SCALE.
inline Case random_case(std::mt19937_64& random, int size) {
  Case what{.collective = kCollectives[random() % std::size(kCollectives)],
            .type = static_cast<DataType>(random() % (static_cast<int>(DataType::c128) + 1)),
            .root = static_cast<int>(random() % size),
            .in_place = random() % 2 == 0,
            .seed = random() % 100'000};
  const std::size_t most = knob("TEST_SCALE", 1) << (random() % 17);
  what.count = random() % most;
  if (name_of(what.collective).find("reduce") != std::string_view::npos) {
    const std::vector<Op> operators = operators_of(what.type);
    what.op = operators[random() % operators.size()];
  }
  const std::vector<std::string_view> names = algorithms(what.collective);
  if (const std::size_t pick = random() % (names.size() + 1); pick < names.size()) {
    what.algorithm = names[pick];
  }
  return what;
}

}  // namespace ringlet::test
