// The measurements of `ringlet calibrate`. All are collective, and give every rank the same result.
#pragma once

#include "cli/cluster/tools.hpp"
#include "topology/topology.hpp"

namespace ringlet {

/// Times copies on rank 0.
void measure_memory(Communicator& world, Profile& profile);
/// Times streams and echoes between hosts. Returns each rank's location with its host's figures.
std::vector<Location> measure_links(Communicator& world, Profile& profile);

/// One algorithm at one size.
struct Trial {
  Call call;
  std::size_t bytes = 0;
  double predicted = 0;
  double measured = 0;
};

/// Times the algorithms that stand a chance at each size, for about `seconds` in all. Trials of one
/// collective and size follow each other, the cheapest by prediction first.
std::vector<Trial> time_collectives(Communicator& world, const Topology& topology,
                                    std::span<const std::size_t> sizes, double seconds);

/// Adjusts the profile's costs, except the links' speeds, to predict the trials best.
void fit(Profile& profile, const Topology& topology, std::vector<Trial>& trials);

}  // namespace ringlet
