// The fields of aggregation's input structs, for Current and CurrentSpan.
#pragma once

#include <ringlet/aggregation.hpp>

#include "base/inputs.hpp"

namespace ringlet {

RINGLET_FIELDS(Tensor, name, data, type, shape, strides, codec)
RINGLET_FIELDS(AggregatorOptions, op, mode, staleness, exchange, bucket_bytes, agree, codec,
               feedback, seed, name, weights)
RINGLET_FIELDS(LocalOptions, local_steps, outer_lr, outer_momentum, controls, warmup_steps,
               max_rounds, participation, fragments, overlap, blend, part_bytes, codec, feedback,
               seed, name, borrow, keep, error_decay)

}  // namespace ringlet
