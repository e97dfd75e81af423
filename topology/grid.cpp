#include "topology/grid.hpp"

#include <algorithm>
#include <set>

namespace ringlet {
namespace {

int there_and_back(int lap, int position, int length) {
  return lap * length + (lap % 2 == 0 ? position : length - 1 - position);
}

// One axis gives the rows, and a winding path through the other two gives the columns. The ring
// winds through the rows without their first column, and comes back along that column. It gets
// there in one hop if the rows are even in number, or else if the columns wrap around.
int turn_of(const Grid& grid, Coordinates at) {
  const Coordinates& shape = grid.shape;
  const auto first_axis = [](auto suits) {
    int axis = 0;
    while (axis < kAxes && !suits(axis)) ++axis;
    return axis;
  };
  const int even = first_axis([&](int axis) { return shape[axis] % 2 == 0; });
  const int round = first_axis([&](int axis) { return grid.wraps[axis] && shape[axis] > 1; });
  const int a = even < kAxes ? even : round % kAxes;
  const int b = (a + 1) % kAxes;
  const int c = (a + 2) % kAxes;
  std::array place = {at[a], there_and_back(at[c], at[b], shape[b])};
  std::array length = {shape[a], shape[b] * shape[c]};
  if (length[0] == 1 || length[1] == 1) return place[0] + place[1];
  const int rows = even < kAxes ? 0 : 1;
  const int row = place[rows];
  const int column = place[1 - rows];
  return column == 0 ? grid.size() - 1 - row
                     : there_and_back(row, column - 1, length[1 - rows] - 1);
}

}  // namespace

Coordinates Grid::route(Coordinates from, Coordinates to) const {
  Coordinates hops{};
  for (int axis = 0; axis < kAxes; ++axis) {
    int& way = hops[axis] = to[axis] - from[axis];
    if (wraps[axis] && 2 * std::abs(way) > shape[axis]) way += way > 0 ? -shape[axis] : shape[axis];
  }
  return hops;
}

std::vector<int> Grid::ring_through(std::span<const Coordinates> points) const {
  Grid box;
  std::vector<Coordinates> within(points.size());
  for (int axis = 0; axis < kAxes; ++axis) {
    std::set<int> distinct;
    for (const Coordinates& point : points) distinct.insert(point[axis]);
    const std::vector<int> used(distinct.begin(), distinct.end());
    box.shape[axis] = static_cast<int>(used.size());
    box.wraps[axis] = wraps[axis] && box.shape[axis] == shape[axis];
    for (std::size_t i = 0; i < points.size(); ++i) {
      within[i][axis] =
          static_cast<int>(std::ranges::lower_bound(used, points[i][axis]) - used.begin());
    }
  }
  std::vector<int> turns(points.size());
  for (std::size_t i = 0; i < points.size(); ++i) turns[i] = turn_of(box, within[i]);
  return turns;
}

}  // namespace ringlet
