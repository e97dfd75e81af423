// The allreduce under a TensorCodec.
#pragma once

#include "collectives/call/sequence.hpp"
#include "compression/registry.hpp"

namespace ringlet {

/// `call` is an aggregator's sum of f32 values. Its error feedback lists the tensors' shapes.
Script script_for_tensors(const Call& call, const Compression& compression);

}  // namespace ringlet
