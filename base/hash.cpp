#include "base/hash.hpp"

#include <random>

namespace ringlet {

std::uint64_t random_id() {
  std::random_device source("/dev/urandom");
  return std::uniform_int_distribution<std::uint64_t>(1)(source);
}

}  // namespace ringlet
