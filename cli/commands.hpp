#pragma once

namespace ringlet {

void print_info();

}  // namespace ringlet
