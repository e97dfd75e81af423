// The allreduce under a TensorCodec.
#pragma once

#include "collectives/call/sequence.hpp"
#include "compression/registry.hpp"

namespace ringlet {

/// The call is an aggregator's sum of f32 values in place, whose feedback knows the tensors.
Script script_for_tensors(const Call& call, const Compression& compression);

}  // namespace ringlet
