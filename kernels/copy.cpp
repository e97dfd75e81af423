#include "kernels/copy.hpp"

#include <cstring>

#include "kernels/reduce.hpp"

namespace ringlet {

void copy_bytes(const std::byte* source, std::size_t bytes, std::byte* result, std::byte* copy,
                bool stream) {
  // Below this a second read hits the first-level cache, and a fence costs more than it saves.
  constexpr std::size_t kShort = 2048;
  if (bytes == 0) return;  // The pointers may be null, which memcpy forbids.
  if (bytes < kShort || (copy == nullptr && !stream)) {
    std::memcpy(result, source, bytes);
    if (copy != nullptr) std::memcpy(copy, source, bytes);
    return;
  }
  // A reduction of one operand is a copy.
  const Operand only[] = {{source, false}};
  find_reducer(DataType::byte, Op::bit_or)
      .combine(
          {.operands = only, .count = bytes, .result = result, .copy = copy, .stream = stream});
}

}  // namespace ringlet
