// XLA's sharding text. What is accepted must keep its meaning when it is written and read again.
// Sources: base/text.cpp sharding/axes.cpp sharding/boxes.cpp sharding/mesh.cpp
// Sources: sharding/sharding.cpp sharding/text/hlo_specs.cpp sharding/text/hlo_text.cpp
// Sources: sharding/text/shardy_text.cpp
#include <ringlet/sharding.hpp>

#include <cstdlib>

#include "tests/fuzz/no_communicator.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ringlet;
  static const Mesh mesh({2, 1, 2, 2}, {}, {3, 1, 4, 7, 5, 0, 2, 6});
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  std::optional<std::string> normal;
  std::optional<Sharding> layout;
  try {
    normal = normalise_hlo(text);
    layout = Sharding::from_hlo(text, mesh);
  } catch (const Error&) {
  }
  if (normal && normalise_hlo(*normal) != *normal) std::abort();
  if (layout) {
    const TensorShape shape(layout->spec().size(), 1);
    const Sharding again =
        Sharding::from_hlo(layout->hlo(Numbering::ids), mesh, shape.size(), Numbering::ids);
    if (again.slices(shape) != layout->slices(shape)) std::abort();
  }
  return 0;
}
