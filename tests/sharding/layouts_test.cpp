// Meshes, specs and the boxes that they give.
#include <fstream>

#include "base/json.hpp"
#include "sharding/strided_copy.hpp"
#include "tests/sharding/random_layouts.hpp"
#include "tests/sharding/refusals.hpp"

namespace ringlet::test {
namespace {

using Ids = std::vector<int>;
using IdGroups = std::vector<Ids>;

template <class Number>
std::vector<Number> numbers_in(const Json& list) {
  std::vector<Number> numbers;
  for (const Json& item : list.items(0, 1000)) numbers.emplace_back(item.integer(0, 1 << 20));
  return numbers;
}

Sharding sharding_in(const Json& vector) {
  std::vector<std::string> names;
  for (const Json& name : vector["axis_names"].items(0, 9)) names.emplace_back(name.text());
  PartitionSpec spec;
  for (const Json& entry : vector["spec"].items(0, 9)) {
    spec.emplace_back();
    if (entry.is_null()) continue;
    for (const Json& axis : entry.is_list() ? entry.items(0, 9) : std::vector{entry}) {
      spec.back().emplace_back(axis.text());
    }
  }
  return {Mesh(numbers_in<int>(vector["mesh_shape"]), names, numbers_in<int>(vector["device_ids"])),
          spec};
}

TEST(Vectors, AllMatchInTextAndSlicesAndAreReadBack) {
  std::ifstream file(RINGLET_SOURCE "/tests/sharding/sharding_vectors.jsonl");
  int count = 0;
  for (std::string line; std::getline(file, line); ++count) {
    SCOPED_TRACE(line);
    const Json vector = Json::parse(line, "vector");
    const TensorShape shape = numbers_in<std::size_t>(vector["tensor_shape"]);
    std::map<int, Box> slices;
    for (const auto& [device, box] : vector["slices"].fields(1000)) {
      Box& intervals = slices[std::stoi(device)];
      for (const Json& ends : box.items(0, 9)) {
        intervals.push_back({numbers_in<std::size_t>(ends)[0], numbers_in<std::size_t>(ends)[1]});
      }
    }
    const Sharding layout = sharding_in(vector);
    EXPECT_EQ(layout.hlo(), vector["hlo_sharding"].text());
    EXPECT_TRUE(layout.slices(shape) == slices);
    EXPECT_TRUE(Sharding::from_hlo(vector["hlo_sharding"].text(), layout.mesh(), shape.size()) ==
                sharding::simplified(layout));
  }
  EXPECT_EQ(count, 300);
}

TEST(Meshes, GroupDevicesAlongAnyAxesInTheOrderGiven) {
  const Mesh mesh({2, 3}, {"x", "y"}, {5, 4, 3, 2, 1, 0});
  EXPECT_EQ(mesh.groups({"x"}), (IdGroups{{5, 2}, {4, 1}, {3, 0}}));
  EXPECT_EQ(mesh.groups({1}), (IdGroups{{5, 4, 3}, {2, 1, 0}}));
  EXPECT_EQ(mesh.groups({"y", "x"}), (IdGroups{{5, 2, 4, 1, 3, 0}}));
  EXPECT_EQ(mesh.groups({}).size(), 6);
  EXPECT_EQ(mesh.coordinates(1), (Ids{1, 1}));
}

TEST(Meshes, ThatAreWrongAreRefused) {
  EXPECT_REFUSED(Mesh({2, 0}), "[2,0]", "below 1");
  EXPECT_REFUSED(Mesh({65536, 65536}), "limit of 1048576");
  EXPECT_REFUSED(Mesh(Ids(65, 1)), "limit is 64");
  EXPECT_REFUSED(Mesh({2, 2}, {"x"}), "2 axes, but 1 names");
  EXPECT_REFUSED(Mesh({2, 2}, {"x", "x"}), "two axes \"x\"");
  EXPECT_REFUSED(Mesh({2}, {}, {0, 1, 2}), "needs 2 device ids");
  EXPECT_REFUSED(Mesh({2}, {}, {1, 1}), "device 1 twice");
  EXPECT_REFUSED(Mesh({2}, {}, {0, -1}), "negative");
  EXPECT_REFUSED(Mesh({2}).groups({0, 0}), "twice");
}

std::vector<Chip> chips_of(int slices, int x, int y, int z) {
  std::vector<Chip> chips(slices * x * y * z);
  for (int id = 0; id < std::ssize(chips); ++id) {
    chips[id] = {id, 7 * (id / (x * y * z)), {id / (y * z) % x, id / z % y, id % z}};
  }
  std::ranges::reverse(chips);
  return chips;
}

TEST(HybridMeshes, HaveTheOrderOfPyTorchXla) {
  EXPECT_EQ(hybrid_mesh(chips_of(1, 2, 2, 1), {2, 2}).device_ids(), (Ids{0, 2, 1, 3}));
  EXPECT_EQ(hybrid_mesh(chips_of(1, 2, 2, 2), {2, 4}).device_ids(), (Ids{0, 2, 4, 6, 1, 3, 5, 7}));
  EXPECT_EQ(hybrid_mesh(chips_of(1, 4, 4, 1), {2, 8}).device_ids(),
            (Ids{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15}));
  EXPECT_TRUE(hybrid_mesh(chips_of(2, 2, 2, 1), {2, 2}, {2, 1}) ==
              Mesh({4, 2}, {}, {0, 2, 1, 3, 4, 6, 5, 7}));
  EXPECT_TRUE(hybrid_mesh(chips_of(2, 2, 2, 1), {2, 2}, {1, 2}) ==
              Mesh({2, 4}, {}, {0, 2, 4, 6, 1, 3, 5, 7}));
}

TEST(HybridMeshes, ThatDoNotFitTheDevicesAreRefused) {
  EXPECT_REFUSED(hybrid_mesh(chips_of(2, 2, 2, 1), {2, 2}), "1 slices, but there are 2");
  EXPECT_REFUSED(hybrid_mesh(chips_of(1, 2, 2, 1), {2, 3}), "6 devices, but slice 0 has 4");
  EXPECT_REFUSED(hybrid_mesh(chips_of(1, 2, 2, 1), {2, 2}, {1}), "dcn has 1");
  std::vector<Chip> twins = chips_of(1, 2, 2, 1);
  twins[1].coordinates = twins[2].coordinates;
  EXPECT_REFUSED(hybrid_mesh(twins, {4}), "do not fill a block");
}

TEST(Specs, LeaveEveryUnusedAxisToReplicate) {
  EXPECT_EQ(Sharding(Mesh({2, 4, 1}), {{2}, {1}}).replication_groups(),
            (IdGroups{{0, 4}, {1, 5}, {2, 6}, {3, 7}}));
  EXPECT_EQ(Sharding(Mesh({2, 2, 2}), {{2}, {0}}).replication_groups(),
            (IdGroups{{0, 2}, {4, 6}, {1, 3}, {5, 7}}));
  EXPECT_EQ(Sharding(Mesh({2, 2}), {}, {0}).replication_groups(), (IdGroups{{0, 1}, {2, 3}}));
}

TEST(Specs, CutUnevenLengthsByEitherRule) {
  const auto sizes = [](std::size_t length, const Ids& shape, Uneven uneven) {
    const MeshAxes axes = shape.size() == 1 ? MeshAxes{0} : MeshAxes{0, 1};
    Ids result;
    for (const auto& [id, box] : Sharding(Mesh(shape), {axes}, {}, uneven).slices({length})) {
      EXPECT_EQ(box[0].start, std::reduce(result.begin(), result.end()));
      result.emplace_back(box[0].size());
    }
    return result;
  };
  EXPECT_EQ(sizes(5, {4}, Uneven::xla), (Ids{2, 2, 1, 0}));
  EXPECT_EQ(sizes(5, {4}, Uneven::dtensor), (Ids{2, 2, 1, 0}));
  EXPECT_EQ(sizes(5, {2, 2}, Uneven::xla), (Ids{2, 2, 1, 0}));
  EXPECT_EQ(sizes(5, {2, 2}, Uneven::dtensor), (Ids{2, 1, 1, 1}));
  EXPECT_EQ(sizes(10, {2, 2}, Uneven::xla), (Ids{3, 3, 3, 1}));
  EXPECT_EQ(sizes(10, {2, 2}, Uneven::dtensor), (Ids{3, 2, 3, 2}));
}

TEST(Specs, ThatAreWrongAreRefusedByEntry) {
  const Mesh mesh({2, 2}, {"x", "y"});
  EXPECT_REFUSED(Sharding(mesh, {{}, {"z"}}), "entry 1", "no axis \"z\"", "x, y");
  EXPECT_REFUSED(Sharding(mesh, {{2}}), "entry 0", "no axis 2");
  EXPECT_REFUSED(Sharding(mesh, {{"x"}, {0}}), "entry 1", "x is already used in entry 0");
  EXPECT_REFUSED(Sharding(mesh, {{"x"}}, {"x"}), "partial: ", "already used");
  EXPECT_REFUSED(Sharding(mesh, PartitionSpec(65)), "limit is 64");
  EXPECT_REFUSED(Sharding(mesh, {{"x"}}).slices({4, 4}), "1 entries", "2 dimensions");
  EXPECT_REFUSED(Sharding(mesh, {{}, {}}).slices({1UL << 40, 1UL << 40}), "2^52");
  EXPECT_REFUSED(Sharding(mesh, {{"x"}}).slice({4}, 9), "device 9 is not in the mesh");
}

TEST(StridedCopies, MoveExactlyTheirBoxInChunksOfAnySize) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const std::size_t item = std::size_t{1} << below(random, 5);
    TensorShape shape;
    Box part, source, target;
    for (std::size_t d = below(random, 5); d > 0; --d) {
      const std::size_t length = 1 + below(random, d + trial % 2 == 2 ? 20 : 2);
      const auto around = [&] {
        return Interval{1 - below(random, 2), 1 + length + below(random, 2)};
      };
      shape.push_back(length + 2);
      part.push_back({1, 1 + length});
      source.push_back(around());
      target.push_back(around());
    }
    const auto image = [&](const Box& box, const Box& filled) {
      const std::vector<std::size_t> wanted = elements_of(filled, shape);
      std::vector<std::byte> bytes;
      for (const std::size_t number : elements_of(box, shape)) {
        const bool in = std::ranges::binary_search(wanted, number);
        for (std::size_t i = 0; i < item; ++i)
          bytes.push_back(std::byte(in ? number * 7 + i : 0xff));
      }
      return bytes;
    };
    const std::vector<std::byte> input = image(source, source);
    std::vector<std::byte> output(sharding::volume(target) * item, std::byte{0xff});
    const sharding::StridedCopy copy(part, source, target, item);
    for (std::size_t at = 0; at < copy.bytes();) {
      const std::size_t stop = std::min(copy.bytes(), at + 1 + below(random, 700));
      copy.run({std::exchange(at, stop), stop}, input.data(), output.data());
    }
    ASSERT_TRUE(output == image(target, part)) << "trial " << trial;
  }
}

}  // namespace
}  // namespace ringlet::test
