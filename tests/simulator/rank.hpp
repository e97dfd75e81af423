#pragma once

#include "tests/simulator/network.hpp"

namespace ringlet::sim {

/// Starts a rank of the whole network's job, which runs `program` and then exits.
inline void start_rank(Node& node, const std::shared_ptr<Configuration>& configuration,
                       const std::function<void(Node&, Communicator&)>& program) {
  const std::lock_guard setting_up(data_mutex);
  GroupSpec spec{node.connect_all(1024), "world", configuration};
  node.threads.start_thread("main", [&node, program, spec = std::move(spec)]() mutable {
    node.runtime.start_threads();
    std::unique_lock lock(data_mutex);
    Communicator job(node.runtime.add_first(std::move(spec)));
    lock.unlock();
    program(node, job);
    job = {};
    lock.lock();
    node.runtime.stop(true);
    node.end();
  });
}

}  // namespace ringlet::sim
