// Seeded layouts, and a slow but plain way to tell what a box holds.
#pragma once

#include <ringlet/sharding.hpp>

#include <algorithm>
#include <numeric>
#include <random>

namespace ringlet::test {

inline std::size_t below(std::mt19937& random, std::size_t limit) { return random() % limit; }

/// Of up to 4 axes and some of the ranks, shuffled.
inline Mesh random_mesh(std::mt19937& random, int ranks) {
  std::vector<int> shape(1 + below(random, 4));
  int size = 1;
  for (int& length : shape) {
    const int most = ranks / size;
    size *= length = most > 1 && below(random, 2) == 0 ? 2 : 1 + below(random, most);
  }
  std::vector<int> ids(ranks);
  std::iota(ids.begin(), ids.end(), 0);
  std::shuffle(ids.begin(), ids.end(), random);
  ids.resize(size);
  return Mesh(shape, {}, ids);
}

/// Each axis splits a dimension, replicates, or at times is partial.
inline Sharding random_layout(std::mt19937& random, const Mesh& mesh, std::size_t rank,
                              Uneven uneven) {
  std::vector<int> axes(mesh.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::shuffle(axes.begin(), axes.end(), random);
  PartitionSpec spec(rank);
  MeshAxes partial;
  for (const int axis : axes) {
    const std::size_t use = below(random, rank + 2);
    if (use < rank) spec[use].emplace_back(axis);
    if (use == rank) partial.emplace_back(axis);
  }
  return {mesh, spec, partial, uneven};
}

/// The row-major numbers, in the whole tensor, of a box's elements.
inline std::vector<std::size_t> elements_of(const Box& box, const TensorShape& shape) {
  std::vector<std::size_t> numbers = {0};
  for (std::size_t d = 0; d < shape.size(); ++d) {
    std::vector<std::size_t> longer;
    for (const std::size_t number : numbers) {
      for (std::size_t i = box[d].start; i < box[d].stop; ++i) {
        longer.push_back(number * shape[d] + i);
      }
    }
    numbers = std::move(longer);
  }
  return numbers;
}

}  // namespace ringlet::test
