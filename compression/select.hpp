// Picks values by magnitude, in linear time. NaNs count as largest. Zeros are never picked.
#pragma once

#include "compression/entries.hpp"
#include "compression/loops.hpp"

namespace ringlet {

/// `least` is 1 or more. Room for `expected` entries is made ahead.
Entries at_least(std::span<const float> values, Magnitude least, std::size_t expected = 0);

/// The k largest, for k above 0. Ties go to the lower index.
Entries top_of(std::span<const float> values, std::size_t k);
void keep_top(Entries& entries, std::size_t k);

}  // namespace ringlet
