#pragma once

#include <array>
#include <string>

#include "transport/process_id.hpp"

namespace ringlet {

/// The process at the end of a chain of waits, which waits for nobody or does not answer.
struct WaitRoot {
  static WaitRoot at(ProcessId process, std::string_view host) {
    WaitRoot root{process_in(process)};
    host.copy(root.host.data(), root.host.size());
    return root;
  }
  std::string host_name() const { return {host.begin(), std::ranges::find(host, '\0')}; }
  bool is_nearer_than(const WaitRoot& other) const {
    return process != 0 && (other.process == 0 || hops < other.hops);
  }

  ProcessId process = 0;   ///< Zero if it is not known.
  std::int32_t rank = -1;  ///< In its largest communicator.
  std::uint32_t hops = 0;
  std::array<char, 64> host{};
};

}  // namespace ringlet
