#include "topology/machine.hpp"

#include <hwloc.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "base/error.hpp"

namespace ringlet {
namespace {

using Hardware = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;
using CpuSet = std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)>;

/// Null if hwloc fails, or if `configure` gives anything but 0.
template <class Configure>
Hardware load_hardware(Configure configure) {
  hwloc_topology_t topology = nullptr;
  Hardware hardware(hwloc_topology_init(&topology) == 0 ? topology : nullptr,
                    hwloc_topology_destroy);
  if (!hardware) return hardware;
  // Otherwise discovery moves this thread across all CPUs.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (configure(topology) != 0 || hwloc_topology_load(topology) != 0) hardware.reset();
  return hardware;
}

CpuSet allowed_cpus(const Hardware& hardware) {
  CpuSet cpus(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (hwloc_get_cpubind(hardware.get(), cpus.get(), HWLOC_CPUBIND_PROCESS) != 0)
    hwloc_bitmap_zero(cpus.get());
  return cpus;
}

int holder_of(const Hardware& hardware, hwloc_const_cpuset_t cpus, hwloc_obj_type_t type) {
  for (hwloc_obj_t object = nullptr;
       (object = hwloc_get_next_obj_by_type(hardware.get(), type, object)) != nullptr;) {
    if (hwloc_bitmap_isincluded(cpus, object->cpuset) != 0)
      return static_cast<int>(object->logical_index);
  }
  return -1;
}

CpuLocation locate_cpus(const Hardware& hardware, hwloc_const_cpuset_t cpus) {
  return {holder_of(hardware, cpus, HWLOC_OBJ_PACKAGE),
          holder_of(hardware, cpus, HWLOC_OBJ_NUMANODE),
          holder_of(hardware, cpus, HWLOC_OBJ_L3CACHE)};
}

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
  std::ifstream("/proc/sys/kernel/random/boot_id") >> machine.kernel;

  const Hardware hardware = load_hardware([](hwloc_topology_t) { return 0; });
  if (!hardware) return machine;
  const CpuSet allowed = allowed_cpus(hardware);
  hwloc_obj_t cpu = nullptr;
  while ((cpu = hwloc_get_next_obj_inside_cpuset_by_type(hardware.get(), allowed.get(),
                                                         HWLOC_OBJ_PU, cpu)) != nullptr) {
    if (machine.cpus.empty()) read_caches(cpu, machine);
    machine.cpus.push_back(static_cast<int>(cpu->os_index));
  }
  machine.cpu_location = locate_cpus(hardware, allowed.get());
  return machine;
}

}  // namespace

const Machine& this_machine() {
  // Never destroyed: communicators close while the process exits.
  static const auto* const machine = new Machine(discover());
  return *machine;
}

int spare_cpus(std::size_t cpus, int processes) {
  // A container's quota may be far below the CPUs that it sees. Without one the file says "max".
  std::size_t quota = 0, period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0)
    cpus = std::min(cpus, quota / period);
  const std::size_t own = std::min(cpus / processes, this_machine().cpus.size());
  return std::clamp(static_cast<int>(own) - 1, 0, 7);
}

std::string nearest_network_device() {
  const Hardware hardware = load_hardware([](hwloc_topology_t topology) {
    return hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  });
  if (!hardware) return {};
  const CpuSet allowed = allowed_cpus(hardware);
  std::string name;
  std::pair nearest(INT_MAX, true);  // The CPUs that it shares a bus with, then RDMA before others.
  for (hwloc_obj_t device = nullptr;
       (device = hwloc_get_next_osdev(hardware.get(), device)) != nullptr;) {
    const hwloc_obj_osdev_type_t type = device->attr->osdev.type;
    if (type != HWLOC_OBJ_OSDEV_NETWORK && type != HWLOC_OBJ_OSDEV_OPENFABRICS) continue;
    hwloc_obj_t above = hwloc_get_non_io_ancestor_obj(hardware.get(), device);
    while (above->parent != nullptr && hwloc_bitmap_isincluded(allowed.get(), above->cpuset) == 0)
      above = above->parent;
    const std::pair distance(hwloc_bitmap_weight(above->cpuset), type == HWLOC_OBJ_OSDEV_NETWORK);
    if (distance >= nearest) continue;
    nearest = distance;
    name = device->name;
  }
  return name;
}

std::vector<CpuLocation> cpu_locations_on(const std::string& machine, int ranks) {
  constexpr double kMostCpus = 16384;
  double cpus = 1;
  for (std::size_t at = 0; at < machine.size(); ++at) {
    const bool is_count = at == 0 || machine[at - 1] == ':' || machine[at - 1] == ' ';
    if (is_count) cpus *= std::max(std::strtod(&machine[at], nullptr), 1.0);
  }
  const Hardware hardware = load_hardware([&](hwloc_topology_t topology) {
    return cpus <= kMostCpus ? hwloc_topology_set_synthetic(topology, machine.c_str()) : -1;
  });
  if (!hardware) {
    fail(ErrorCode::invalid_argument,
         "'{}' is not a machine of up to {} CPUs, such as 'package:2 numa:2 l3:2 core:8 pu:1'",
         machine, kMostCpus);
  }
  const std::int64_t count = hwloc_get_nbobjs_by_type(hardware.get(), HWLOC_OBJ_PU);
  std::vector<CpuLocation> cpu_locations(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    hwloc_obj_t cpu = hwloc_get_obj_by_type(hardware.get(), HWLOC_OBJ_PU, rank * count / ranks);
    cpu_locations[rank] = locate_cpus(hardware, cpu->cpuset);
  }
  return cpu_locations;
}

}  // namespace ringlet
