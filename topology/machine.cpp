#include "topology/machine.hpp"

#include <hwloc.h>
#include <sys/utsname.h>

#include <memory>

namespace ringlet {
namespace {

void read_caches(hwloc_obj_t cpu, Machine& machine) {
  for (hwloc_obj_t above = cpu; above != nullptr; above = above->parent) {
    if (hwloc_obj_type_is_dcache(above->type) == 0 || above->attr->cache.size == 0) continue;
    if (above->type == HWLOC_OBJ_L2CACHE) machine.core_cache = above->attr->cache.size;
    machine.last_cache = above->attr->cache.size;
    machine.cpus_per_last_cache = hwloc_bitmap_weight(above->cpuset);
  }
}

Machine discover() {
  Machine machine;
  if (utsname system{}; uname(&system) == 0) machine.name = system.nodename;

  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return machine;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology,
                                                                          hwloc_topology_destroy);
  // Otherwise discovery moves this thread across all CPUs.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> allowed(hwloc_bitmap_alloc(),
                                                                          hwloc_bitmap_free);
  if (hwloc_topology_load(topology) != 0 ||
      hwloc_get_cpubind(topology, allowed.get(), HWLOC_CPUBIND_PROCESS) != 0) {
    return machine;
  }
  hwloc_obj_t cpu = nullptr;
  while ((cpu = hwloc_get_next_obj_inside_cpuset_by_type(topology, allowed.get(), HWLOC_OBJ_PU,
                                                         cpu)) != nullptr) {
    if (machine.cpus.empty()) read_caches(cpu, machine);
    machine.cpus.push_back(static_cast<int>(cpu->os_index));
  }
  return machine;
}

}  // namespace

const Machine& this_machine() {
  // Never destroyed: communicators close while the process exits.
  static const auto* const machine = new Machine(discover());
  return *machine;
}

}  // namespace ringlet
