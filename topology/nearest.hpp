#pragma once

#include <vector>

namespace ringlet {

/// The 8 positions on either side, and those 16, 32 and so on away.
inline std::vector<int> nearest_in_ring(int position, int size) {
  std::vector<int> positions;
  for (int distance = 1; distance <= size / 2; distance += distance < 8 ? 1 : distance) {
    positions.push_back((position + distance) % size);
    if (2 * distance < size) positions.push_back((position + size - distance) % size);
  }
  return positions;
}

}  // namespace ringlet
