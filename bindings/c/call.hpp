// From a C call to a C++ one.
#pragma once

#include "bindings/c/arguments.hpp"
#include "bindings/c/enumerations.hpp"
#include "bindings/c/feedback.hpp"

namespace ringlet::c {

inline DataType to_type(int type) { return enumerator(type, DataType::c128, "ringlet_type"); }
inline Op to_op(int op) { return enumerator(op, Op::bit_xor, "ringlet_op"); }

template <class T>
std::span<const T> per_rank(const auto& ranks, const T* entries) {
  if (entries == nullptr) return {};
  return {entries, static_cast<std::size_t>(ranks.size())};
}

Layout to_layout(const auto& ranks, ringlet_layout layout) {
  return {per_rank(ranks, layout.counts), per_rank(ranks, layout.offsets)};
}

/// `ranks` is a communicator or a cluster.
Call to_call(const auto& ranks, const ringlet_call& call) {
  return {.collective = enumerator(call.collective, Collective::receive, "ringlet_collective"),
          .input = call.input,
          .output = call.output,
          .count = call.count,
          .type = to_type(call.type),
          .op = to_op(call.op),
          .scale = call.op == RINGLET_SCALED_SUM ? call.scale : 1,
          .root = call.root,
          .tag = call.tag,
          .input_layout = to_layout(ranks, call.input_layout),
          .output_layout = to_layout(ranks, call.output_layout),
          .destinations = per_rank(ranks, call.destinations),
          .algorithm = call.algorithm == nullptr ? "" : call.algorithm,
          .codec = call.codec == nullptr ? "" : call.codec,
          .feedback = call.feedback == nullptr ? nullptr : &call.feedback->value,
          .seed = call.seed};
}

}  // namespace ringlet::c
