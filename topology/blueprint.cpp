#include "topology/blueprint.hpp"

#include <set>

#include "base/error.hpp"

namespace ringlet {
namespace {

/// A topology file's hosts, or else a profile's if there are as many of them, or else made up.
std::vector<std::string> host_names(const Description& description, std::int64_t count) {
  std::vector<std::string> names;
  for (const auto& [name, location] : description.hosts) names.push_back(name);
  if (count > std::ssize(names) && !names.empty()) {
    fail(ErrorCode::invalid_argument, "{} lists {} hosts, but the job has {}", description.source,
         names.size(), count);
  }
  const std::vector<HostCost>& profiled = description.fabric->profile.hosts;
  for (std::int64_t i = std::ssize(names); i < count; ++i) {
    names.push_back(std::ssize(profiled) == count ? profiled[i].name : fmt::format("node{}", i));
  }
  return names;
}

}  // namespace

Topology imagine(const Blueprint& blueprint, std::vector<Whereabouts>* processes) {
  const auto& [hosts, ranks_per_host, slices, pod, topology, profile, machine] = blueprint;
  if (!pod.empty() && !topology.empty())
    fail(ErrorCode::invalid_argument, "give a pod or a topology file, not both");
  if (!pod.empty() && !names_a_pod(pod))
    fail(ErrorCode::invalid_argument, "'{}' is not a pod's shape, such as 4x4", pod);
  const Description description = Description::read(!pod.empty()        ? pod
                                                    : !topology.empty() ? topology
                                                                        : "none",
                                                    profile);

  const std::int64_t slice_count = slices == 1 ? std::max(description.slices, 1) : slices;
  std::int64_t count = hosts;
  for (const std::int64_t known :
       {std::ssize(description.hosts), description.hosts_per_slice * slice_count,
        std::ssize(description.fabric->profile.hosts), slice_count}) {
    if (count == 0) count = known;
  }
  if (count < 1 || ranks_per_host < 1 || slice_count < 1 || count > 65535 ||
      count * ranks_per_host > 65535 || count % slice_count != 0) {
    fail(ErrorCode::invalid_argument,
         "{} hosts of {} ranks in {} slices: a cluster has 1 to 65535 ranks, and as many hosts in "
         "each slice",
         count, ranks_per_host, slice_count);
  }

  const std::vector<std::string> names = host_names(description, count);
  const std::vector<CpuLocation> cpu_locations = machine.empty()
                                                     ? std::vector<CpuLocation>(ranks_per_host)
                                                     : cpu_locations_on(machine, ranks_per_host);
  std::vector<Whereabouts> ranks;
  std::vector<int> memories;
  for (int host = 0; host < count; ++host) {
    for (const CpuLocation& cpu_location : cpu_locations)
      ranks.push_back({names[host], cpu_location, static_cast<int>(host * slice_count / count)});
    memories.resize(ranks.size(), host);
  }
  if (processes != nullptr) *processes = ranks;
  std::vector<Location> locations = description.locate(ranks, memories, true);
  std::set<int> found;
  for (const Location& location : locations) found.insert(location.slice);
  if (slices != 1 && std::ssize(found) != slices) {
    fail(ErrorCode::invalid_argument, "{} puts the hosts in {} slices, not in {}",
         description.source, found.size(), slices);
  }
  return {std::move(locations), description.fabric};
}

}  // namespace ringlet
