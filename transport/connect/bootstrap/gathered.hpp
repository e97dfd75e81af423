// Checks on the bytes of an exchange, whatever carried them.
#pragma once

#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet {

void check_exchange_length(int rank, std::size_t bytes);

/// Unpacks the list that rank 0 packed, of one string for each rank.
std::vector<std::string> unpack_gathered(std::string_view bytes, int size);

}  // namespace ringlet
