#include "sharding/boxes.hpp"

#include <algorithm>

namespace ringlet::sharding {
namespace {

Interval cut(Interval whole, std::size_t parts, std::size_t part) {
  const std::size_t each = (whole.size() + parts - 1) / parts;
  return {std::min(whole.start + part * each, whole.stop),
          std::min(whole.start + (part + 1) * each, whole.stop)};
}

}  // namespace

std::size_t count_elements(const TensorShape& shape) {
  std::size_t count = 1;  // Of the lengths other than 0.
  for (const std::size_t length : shape) {
    if (length > kMostElements / count) {
      reject("the shape [{}] is past the limit of 2^52 elements", fmt::join(shape, ","));
    }
    count *= std::max<std::size_t>(length, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

void check_shape(const Sharding& sharding, const TensorShape& shape) {
  if (shape.size() != sharding.spec().size()) {
    reject("the spec {} has {} entries, but the shape [{}] has {} dimensions", sharding.text(),
           sharding.spec().size(), fmt::join(shape, ","), shape.size());
  }
  count_elements(shape);
}

Interval tile_interval(const Sharding& sharding, std::size_t dimension, std::size_t length,
                       int tile) {
  const Axes& axes = sharding.spec()[dimension];
  int tiles = size_along(sharding.mesh(), axes);
  Interval interval{0, length};
  if (sharding.uneven() == Uneven::xla) return cut(interval, tiles, tile);
  for (const int axis : axes) {
    const int parts = sharding.mesh().shape()[axis];
    tiles /= parts;
    interval = cut(interval, parts, tile / tiles % parts);
  }
  return interval;
}

Box largest_box(const Sharding& sharding, const TensorShape& shape) {
  Box box(shape.size());
  for (std::size_t d = 0; d < box.size(); ++d) box[d] = tile_interval(sharding, d, shape[d], 0);
  return box;
}

std::size_t volume(const Box& box) {
  std::size_t count = 1;
  for (const Interval& interval : box) count *= interval.size();
  return count;
}

Interval overlap(Interval a, Interval b) {
  const std::size_t start = std::max(a.start, b.start);
  return {start, std::max(start, std::min(a.stop, b.stop))};
}

Box overlap(const Box& a, const Box& b) {
  Box box(a.size());
  for (std::size_t d = 0; d < box.size(); ++d) box[d] = overlap(a[d], b[d]);
  return box;
}

std::size_t run_length(const Box& part, const Box& whole) {
  std::size_t run = 1;
  for (std::size_t d = part.size(); d-- > 0;) {
    run *= part[d].size();
    if (part[d].size() != whole[d].size()) break;
  }
  return run;
}

}  // namespace ringlet::sharding
