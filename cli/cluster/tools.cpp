#include "cli/cluster/tools.hpp"

#include <numeric>

#include "collectives/call/shape.hpp"

namespace ringlet {

Call call_of(Collective collective, std::size_t bytes, DataType type, int ranks) {
  const std::size_t item = size_of(type) * (shape_of(collective).input == Shape::whole ? 1 : ranks);
  return {.collective = collective, .count = (bytes + item - 1) / item, .type = type};
}

std::vector<std::string> gather_texts(Communicator& world, std::string_view mine) {
  std::vector<std::size_t> lengths(world.size());
  lengths[world.rank()] = mine.size();
  world.run(all_gather(&lengths[world.rank()], lengths.data(), 1, DataType::u64));
  std::string all(std::reduce(lengths.begin(), lengths.end()), ' ');
  world.run(all_gather_v(mine.data(), all.data(), {lengths}, DataType::byte));
  std::vector<std::string> texts(world.size());
  for (std::size_t rank = 0, at = 0; rank < texts.size(); at += lengths[rank++])
    texts[rank] = all.substr(at, lengths[rank]);
  return texts;
}

}  // namespace ringlet
