#include "collectives/call/signature.hpp"

#include <fmt/format.h>

#include <bit>

#include "collectives/call/shape.hpp"
#include "collectives/plan/catalog.hpp"

namespace ringlet {

std::uint64_t Signature::digest() const {
  std::uint64_t digest = 0;
  for (const auto word : std::bit_cast<std::array<std::uint64_t, sizeof(Signature) / 8>>(*this))
    digest = mix(digest, word);
  return digest;
}

std::string describe(const Signature& signature, const Signature& other) {
  const auto& [collective, type, op, algorithm, root, count, scale_bits, list, codec, codec_text] =
      signature;
  if (static_cast<std::size_t>(collective) >= kCollectives) return "an unknown call";
  const Shape& shape = shape_of(collective);
  const bool alike = name_of_call(signature) == name_of_call(other);

  std::vector<std::string> parts;
  if (!alike || collective == Collective::barrier) parts.emplace_back(name_of_call(signature));
  if ((shape.reduces || codec != 0) && collective != Collective::barrier) {
    parts.push_back(fmt::format("{} x {}", count, name_of(type)));
  } else if (count > 0 || (alike && other.count > 0)) {
    parts.push_back(fmt::format("{} bytes", count));
  }
  if (alike && op != other.op) parts.push_back(fmt::format("operator {}", name_of(op)));
  if (op == other.op && scale_bits != other.scale_bits) {
    parts.push_back(fmt::format("scale {}", std::bit_cast<double>(scale_bits)));
  }
  if (alike && root != other.root) parts.push_back(fmt::format("root {}", root));
  if (alike && list != other.list) {
    parts.push_back(
        fmt::format("{} with the digest {:x}", shape.listed ? "counts" : "destinations", list));
  }
  if (codec != other.codec) {
    const std::string_view text(codec_text.begin(), std::ranges::find(codec_text, '\0'));
    parts.push_back(codec == 0 ? "no codec"
                               : fmt::format("codec {}{}", text,
                                             text.size() == codec_text.size() ? "..." : ""));
    if (codec_text == other.codec_text)
      parts.back() +=
          fmt::format(" (the digest of its parameters, seed and feedback is {:x})", codec);
  }
  if (const auto all = algorithms_for(collective); algorithm != other.algorithm) {
    const bool named = algorithm > 0 && algorithm <= all.size();
    parts.push_back(named ? fmt::format("algorithm {}", all[algorithm - 1].name) : "no algorithm");
  }
  return fmt::format("{}", fmt::join(parts, " and "));
}

}  // namespace ringlet
