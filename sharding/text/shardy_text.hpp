// The sharding text of Shardy, XLA's newer partitioner, which names a mesh's axes.
#pragma once

#include <ringlet/sharding.hpp>

namespace ringlet::sharding {

bool is_shardy(std::string_view text);
std::string normalise_shardy(std::string_view text);
Sharding from_shardy(std::string_view text, const Mesh& mesh, std::optional<std::size_t> ndim);

}  // namespace ringlet::sharding
