// Matches a description with a job's processes.
#include <functional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "topology/description.hpp"

namespace ringlet {
namespace {

/// Finds a host by its full name. A name without a dot also matches the same name with a domain, if
/// just one host fits.
class Directory {
 public:
  template <class List, class Name>
  Directory(const List& list, Name name_of) {
    for (int index = 0; const auto& entry : list) {
      const std::string_view name = trim(std::invoke(name_of, entry));
      by_name_.emplace(name, index);
      if (!by_stem_.emplace(stem(name), index++).second) by_stem_[stem(name)] = -1;
    }
  }
  /// Negative if there is none.
  int find(std::string_view name) const {
    name = trim(name);
    if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
    const auto& index = stem(name) == name ? by_stem_ : by_name_;
    const auto found = index.find(stem(name));
    return found == index.end() ? -1 : found->second;
  }

 private:
  static std::string_view stem(std::string_view name) { return name.substr(0, name.find('.')); }
  std::map<std::string_view, int> by_name_;
  std::map<std::string_view, int> by_stem_;
};

/// A host's name and worker number. Unlike in the glossary, its processes need not share memory.
using Identity = std::pair<std::string, int>;
using Slices = std::map<int, std::map<Identity, int>>;

void check_sizes(const Description& description, std::size_t ranks, const Slices& slices) {
  const auto check = [&](std::size_t expected, std::size_t found, std::string_view what) {
    if (expected == 0 || expected == found) return;
    fail(ErrorCode::invalid_argument, "{} expects {} {}, but the job has {}", description.source,
         expected, what, found);
  };
  check(description.ranks, ranks, "ranks");
  check(description.slices, slices.size(), "slices");
  for (const auto& [slice, hosts] : slices) {
    check(description.hosts_per_slice, hosts.size(),
          slices.size() > 1 ? fmt::format("hosts in slice {}", slice) : "hosts");
  }
}

/// Numbers slices that are separate TPU resources, and so have no slice id. They are told apart by
/// their lists of host names, or else by a worker id that occurs again.
class SliceNumbers {
 public:
  int of(const Whereabouts& process) {
    if (process.slice >= 0 || process.worker < 0) return std::max(process.slice, 0);
    auto& namesakes = workers_[{process.pod, process.worker}];
    const std::size_t copy =
        namesakes.try_emplace(process.host_name, namesakes.size()).first->second;
    return slices_.try_emplace({process.pod, copy}, static_cast<int>(slices_.size())).first->second;
  }

 private:
  std::map<std::pair<std::uint64_t, int>, std::map<std::string, std::size_t>> workers_;
  std::map<std::pair<std::uint64_t, std::size_t>, int> slices_;
};

}  // namespace

std::vector<Location> Description::locate(std::span<const Whereabouts> processes,
                                          std::span<const int> memories, bool whole_job) const {
  const Directory listed(hosts, &std::pair<std::string, Location>::first);
  const Directory profiled(fabric->profile.hosts, &HostCost::name);
  const Grid& grid = fabric->grid;
  std::vector<Location> locations(processes.size());
  Slices found;
  SliceNumbers slice_numbers;
  std::map<std::pair<int, int>, int> labels;
  for (std::size_t rank = 0; rank < processes.size(); ++rank) {
    const auto& [name, cpu_location, slice, worker, pod] = processes[rank];
    const int entry = listed.find(name);
    if (entry < 0 && !hosts.empty()) {
      fail(ErrorCode::invalid_argument, "{}: hosts: rank {} is on {}, which is not listed", source,
           rank, name);
    }
    Location& location = locations[rank] =
        entry >= 0 ? hosts[entry].second : Location{.slice = slice_numbers.of(processes[rank])};
    auto& numbers = found[location.slice];
    const int number =
        numbers.try_emplace({name, worker}, static_cast<int>(numbers.size())).first->second;
    if (entry < 0)
      location.coordinates = grid.coordinates_of((worker >= 0 ? worker : number) % grid.size());
    location.host =
        labels.try_emplace({memories[rank], worker}, static_cast<int>(labels.size())).first->second;
    location.cpu_location = cpu_location;
    location.profiled = profiled.find(name);
    if (location.profiled >= 0) location.wire = fabric->profile.hosts[location.profiled].wire;
  }
  if (whole_job) check_sizes(*this, processes.size(), found);
  return locations;
}

}  // namespace ringlet
