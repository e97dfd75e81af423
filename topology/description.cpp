#include "topology/description.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace ringlet {
namespace {

constexpr int kMostSlices = 65535;
constexpr int kLongestAxis = 1024;
constexpr Coordinates kChipsOfAHost = {2, 2, 1};

/// Runs a function on a variable's text, if it has one, and names the variable in its errors.
template <class Use>
void with_variable(std::string_view name, Use use) {
  try {
    if (const auto text = environment(name)) use(*text);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", name, error.what());
  }
}

Coordinates parse_shape(std::string_view text, char separator, int longest) {
  const auto sides = split(text, separator);
  if (sides.empty() || sides.size() > kAxes)
    fail(ErrorCode::invalid_argument, "'{}' has not 1 to 3 sides", text);
  Coordinates shape = {1, 1, 1};
  for (std::size_t axis = 0; axis < sides.size(); ++axis)
    shape[axis] = parse_int(sides[axis], 1, longest);
  return shape;
}

// A pod of three axes (v4, v5p) wraps all of them from 4x4x4 chips on, and else none. A flat one
// wraps each axis of 16 chips or more.
void set_grid(Description& description, Coordinates hosts, Coordinates chips_of_a_host) {
  Grid& grid = description.fabric->grid;
  grid.shape = hosts;
  Coordinates chips;
  std::ranges::transform(hosts, chips_of_a_host, chips.begin(), std::multiplies());
  for (int axis = 0; axis < kAxes; ++axis)
    grid.wraps[axis] = chips[2] > 1 ? std::ranges::min(chips) >= 4 : chips[axis] >= 16;
  description.hosts_per_slice = grid.size();
}

void read_pod(std::string_view name, Description& description) {
  const Coordinates chips =
      names_a_pod(name) ? parse_shape(name, 'x', INT_MAX) : Coordinates{1, 1, 1};
  if (chips[0] % 2 != 0 || chips[1] % 2 != 0 || std::ranges::max(chips) > 32) {
    fail(ErrorCode::invalid_argument,
         "'{}' is not a pod's shape: its sides are even, from 2x2 to 32x32", name);
  }
  set_grid(description, {chips[0] / 2, chips[1] / 2, chips[2]}, kChipsOfAHost);
}

void read_environment(Description& description) {
  description.source = "the TPU environment (RINGLET_TOPOLOGY=none ignores it)";
  Coordinates chips = kChipsOfAHost;
  with_variable("TPU_WORKER_HOSTNAMES", [&](auto text) {
    description.hosts_per_slice = static_cast<int>(split(text, ',').size());
  });
  with_variable("TPU_CHIPS_PER_HOST_BOUNDS",
                [&](auto text) { chips = parse_shape(text, ',', 64); });
  with_variable("TPU_HOST_BOUNDS", [&](auto text) {
    set_grid(description, parse_shape(text, ',', kLongestAxis), chips);
  });
  with_variable("TPU_TOPOLOGY_WRAP", [&](auto text) {
    constexpr std::string_view kNames[] = {"false", "true"};
    const auto flags = split(text, ',');
    if (flags.size() > kAxes) fail(ErrorCode::invalid_argument, "'{}' has more than 3 axes", text);
    for (std::size_t axis = 0; axis < kAxes; ++axis)
      description.fabric->grid.wraps[axis] =
          axis < flags.size() && parse_choice(flags[axis], kNames, "value") == 1;
  });
  with_variable("MEGASCALE_NUM_SLICES",
                [&](auto text) { description.slices = parse_int(text, 1, kMostSlices); });
  const Grid& grid = description.fabric->grid;
  if (description.hosts_per_slice == 0 && description.slices == 0) return;
  description.topology_digest = fmt::format("{} slices of {} hosts ({}, wrapped {})",
                                            description.slices, description.hosts_per_slice,
                                            fmt::join(grid.shape, "x"), fmt::join(grid.wraps, ","));
}

/// Returns the number of axes.
std::size_t read_torus(const Json& torus, Description& description) {
  torus.allow({"shape", "wrap", "gbit"});
  Grid& grid = description.fabric->grid;
  const std::vector<Json> shape = torus["shape"].items(1, kAxes);
  // One value stands for all axes.
  const auto along = [&](const Json& value, std::size_t axis) {
    return value.is_list() ? value.items(shape.size(), shape.size())[axis] : value;
  };
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    grid.shape[axis] = static_cast<int>(shape[axis].integer(1, kLongestAxis));
    const auto wrap = torus.find("wrap");
    grid.wraps[axis] = !wrap || along(*wrap, axis).boolean();
    if (const auto gbit = torus.find("gbit")) grid.wire[axis] = read_wire(along(*gbit, axis));
  }
  if (grid.size() > Description::kMostHosts)
    torus["shape"].refuse(fmt::format("it has more than {} hosts", Description::kMostHosts));
  description.hosts_per_slice = grid.size();
  return shape.size();
}

void read_hosts(const Json& list, std::size_t axes, Description& description) {
  const Grid& grid = description.fabric->grid;
  std::set<std::string> names;
  std::map<int, std::set<Coordinates>> taken;  // By slice.
  for (const Json& entry : list.items(1, Description::kMostHosts)) {
    // `ringlet topo` notes the ranks.
    entry.allow({"name", "slice", "coordinates", "gbit", "ranks"});
    Location& host = description.hosts.emplace_back(entry["name"].text(), Location{}).second;
    if (!names.insert(description.hosts.back().first).second)
      entry["name"].refuse("this host is listed twice");
    if (const auto slice = entry.find("slice"))
      host.slice = static_cast<int>(slice->integer(0, kMostSlices - 1));
    if (const auto gbit = entry.find("gbit")) host.wire = read_wire(*gbit);
    const auto given = entry.find("coordinates");
    if (given && axes == 0) given->refuse("coordinates need a torus or a pod");
    if (axes == 0) continue;
    if (std::ssize(taken[host.slice]) == grid.size())
      entry.refuse(fmt::format("a slice has only {} hosts", grid.size()));
    host.coordinates = grid.coordinates_of(static_cast<int>(taken[host.slice].size()));
    for (int axis = 0;
         const Json& value : given ? given->items(axes, kAxes) : std::vector<Json>()) {
      host.coordinates[axis] = static_cast<int>(value.integer(0, grid.shape[axis] - 1));
      ++axis;
    }
    if (!taken[host.slice].insert(host.coordinates).second)
      given.value_or(entry).refuse("another host has these coordinates");
  }
}

void read_topology(const Json& file, Description& description) {
  file.version(Description::kVersion);
  file.allow({"version", "size", "slices", "pod", "torus", "slice_gbit", "cluster_gbit", "hosts"});
  if (const auto size = file.find("size"))
    description.ranks = static_cast<int>(size->integer(1, 65535));
  if (const auto slices = file.find("slices"))
    description.slices = static_cast<int>(slices->integer(1, kMostSlices));
  std::size_t axes = 0;
  if (const auto torus = file.find("torus")) axes = read_torus(*torus, description);
  if (const auto pod = file.find("pod")) {
    if (axes > 0) pod->refuse("give a pod or a torus, not both");
    const std::string name = pod->text();
    try {
      read_pod(name, description);
    } catch (const Error& error) {
      pod->refuse(error.what());
    }
    axes = split(name, 'x').size();
  }
  ByLevel<LinkCost>& links = description.fabric->profile.links;
  if (const auto gbit = file.find("slice_gbit")) links[Level::slice].wire = read_wire(*gbit);
  if (const auto gbit = file.find("cluster_gbit")) links[Level::cluster].wire = read_wire(*gbit);
  if (const auto hosts = file.find("hosts")) read_hosts(*hosts, axes, description);
  description.topology_digest = fmt::format("a file with the digest {:x}", file.digest());
}

}  // namespace

bool names_a_pod(std::string_view text) {
  return text.find_first_not_of("0123456789x") == std::string_view::npos &&
         text.find('x') != std::string_view::npos;
}

Whereabouts Whereabouts::here(bool ask_environment) {
  Whereabouts mine{this_machine().name, this_machine().cpu_location};
  if (!ask_environment) return mine;
  with_variable("MEGASCALE_SLICE_ID",
                [&](auto text) { mine.slice = parse_int(text, 0, kMostSlices - 1); });
  with_variable("TPU_WORKER_ID",
                [&](auto text) { mine.worker = parse_int(text, 0, Description::kMostHosts - 1); });
  for (const unsigned char letter : environment("TPU_WORKER_HOSTNAMES").value_or(""))
    mine.pod = mix(mine.pod, letter);
  return mine;
}

Description Description::read(const std::string& topology, const std::string& profile) {
  Description description;
  description.source = description.topology_digest = topology;
  if (topology.empty()) {
    read_environment(description);
  } else if (names_a_pod(topology)) {
    description.source = "the pod " + topology;
    read_pod(topology, description);
  } else if (topology != "none") {
    read_topology(Json::read(topology), description);
  }
  if (profile.empty()) return description;
  const Json file = Json::read(profile);
  Profile& measured = description.fabric->profile;
  const Profile described = std::exchange(measured, Profile::from(file));
  // Measured rates win over those in a topology file, unless the profile was made on one host and
  // so measured no network.
  for (const Level level : {Level::slice, Level::cluster}) {
    if (measured.hosts.empty() && described.links[level].wire != Profile().links[level].wire)
      measured.links[level].wire = described.links[level].wire;
  }
  description.profile_digest = fmt::format("a file with the digest {:x}", file.digest());
  return description;
}

}  // namespace ringlet
