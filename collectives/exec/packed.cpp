// Steps under the `lossless` codec. They are the same steps as without a codec, so they give the
// same bits. A sender may pack any value, and the receiver recognises a packed one by its shorter
// length.
#include "collectives/exec/stepper.hpp"
#include "compression/planes.hpp"

namespace ringlet {

bool Stepper::packs(const ReadyStep& ready) const {
  const std::optional<Level> from = run_.prepared->packs_from;
  return from && std::ranges::any_of(ready.step->sends, [&](int to) {
           return members_.topology.between(members_.rank, to) >= *from;
         });
}

Operand Stepper::unpacked(std::span<const std::byte> value, std::size_t items, int terms) {
  const std::size_t bytes = items * width(terms);
  if (value.size() == bytes) return {value.data(), terms > 1};
  std::byte* const room = unpacked_.emplace_back(buffers_.take(bytes)).get();
  unpack_planes(value, width(terms), {room, bytes});
  return {room, terms > 1};
}

std::size_t Stepper::combine_packed(const ReadyStep& ready, int terms, std::byte* room) {
  const std::size_t operands = ready.origins.size(), item = width(terms_after(terms));
  const std::size_t bytes = ready.items * item;
  const bool lies_somewhere =
      ready.step->store.area != Place::none || (operands == 1 && terms != run_.prepared->ranks);
  const Buffer spare = lies_somewhere ? Buffer() : buffers_.take(bytes);
  return pack_planes({combine<false>(ready, operands, terms, spare.get()), bytes}, item, room);
}

}  // namespace ringlet
