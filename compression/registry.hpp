// From a text such as "int8:links=slices" to a codec, and the links that it compresses.
#pragma once

#include <ringlet/codec.hpp>

#include "topology/topology.hpp"

namespace ringlet {

class Sparsifier;

struct Compression {
  enum class Links : std::uint8_t { hosts, slices, all };

  bool is_lossy() const { return codec != nullptr || for_tensors != nullptr || allowed_error; }
  [[noreturn]] void refuse_outside_aggregation() const;

  /// Null for none, and for the three kinds below. It computes in the default floating-point mode,
  /// keeps to its max_bytes, and throws nothing but Error.
  const Codec* codec = nullptr;
  /// For whole tensors, if the codec is a built-in sparse one.
  const Sparsifier* sparsifier = nullptr;
  Links links = Links::hosts;
  std::string text = "none";  ///< Canonical: equal for all ways to write the same codec.
  std::uint64_t digest = 0;   ///< Of the text. Zero for none.

  bool is_lossless = false;
  const TensorCodec* for_tensors = nullptr;
  std::optional<double> allowed_error = {};  ///< For auto, which stands for another codec.
};

std::string_view name_of(Compression::Links links);

/// Any thread may call. The result lasts as long as the process. An empty text is none.
const Compression& compression_named(std::string_view text);

/// What to use under error feedback. Feeding back the error of a scaled randomk would diverge.
const Compression& with_feedback(const Compression& compression);

}  // namespace ringlet
