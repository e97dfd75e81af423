// From a text such as "int8:links=slices" to a codec, and the links that it compresses.
#pragma once

#include <ringlet/codec.hpp>

#include "topology/topology.hpp"

namespace ringlet {

class Sparsifier;

struct Compression {
  enum class Links : std::uint8_t { hosts, slices, all };

  /// Null for none. It computes in the default floating-point mode, keeps to its max_bytes, and
  /// throws nothing but Error.
  const Codec* codec = nullptr;
  /// The same codec, if it is a built-in sparse one.
  const Sparsifier* sparsifier = nullptr;
  Links links = Links::hosts;
  std::string text = "none";  ///< The same for all ways to write it.
  std::uint64_t digest = 0;   ///< Of the text. Zero for none.

  /// Whether what one rank sends to the other is encoded.
  bool covers(const Topology& topology, int a, int b) const {
    if (codec == nullptr || a == b) return false;
    if (links == Links::slices) return topology.slice_of(a) != topology.slice_of(b);
    return links == Links::all || topology.host_of(a) != topology.host_of(b);
  }
};

/// Any thread may call. The result lasts as long as the process. An empty text is none.
const Compression& compression_named(std::string_view text);

/// What to use under error feedback. Feeding back the error of a scaled randomk would diverge.
const Compression& with_feedback(const Compression& compression);

}  // namespace ringlet
