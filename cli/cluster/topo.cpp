// `ringlet topo`.
#include <fmt/format.h>

#include "base/display.hpp"
#include "base/json.hpp"
#include "cli/cluster/tools.hpp"
#include "collectives/api/process.hpp"
#include "topology/blueprint.hpp"

namespace ringlet {
namespace {

struct Map {
  Topology topology;
  // By rank.
  std::vector<std::string> host_names;
  std::vector<std::string> devices;
  bool imagined;
  std::vector<std::string> paths = {};  // Lines, from a host's first rank.
};

struct Branch {
  std::string label;
  int rank = -1;
  std::vector<Branch> below = {};
};

std::string describe_grid(const Grid& grid) {
  if (grid.size() == 1) return {};
  std::vector<char> wrapped;
  for (int axis = 0; axis < kAxes; ++axis) {
    if (grid.wraps[axis]) wrapped.push_back("xyz"[axis]);
  }
  return fmt::format(": a {} grid{}{}", fmt::join(grid.shape, "x"),
                     wrapped.empty() ? "" : ", wrapped around in ", fmt::join(wrapped, " and "));
}

/// From the slice down to the rank. A rank that is not bound within one of a kind lacks that label.
std::vector<std::string> labels_of(const Map& map, int rank) {
  const Topology& topology = map.topology;
  const Location& at = topology[rank];
  std::vector labels = {fmt::format("slice {}{}", at.slice, describe_grid(topology.grid())),
                        fmt::format("host {}: {}", at.host, printable(map.host_names[rank]))};
  if (topology.grid().size() > 1)
    labels[1] += fmt::format(" at ({})", fmt::join(at.coordinates, ", "));
  if (at.wire != 0) labels[1] += fmt::format(", {:.3g} Gbit/s", gbit_of(at.wire));
  for (const auto& [kind, number] : {std::pair{"socket", at.cpu_location.socket},
                                     {"NUMA node", at.cpu_location.numa},
                                     {"cache", at.cpu_location.cache}}) {
    if (number >= 0) labels.push_back(fmt::format("{} {}", kind, number));
  }
  const std::string& device = map.devices[rank];
  labels.push_back(
      fmt::format("rank {}{}{}", rank, device.empty() ? "" : ", nearest to ", printable(device)));
  return labels;
}

Branch tree_of(const Map& map) {
  const Topology& topology = map.topology;
  Branch root{fmt::format("{}cluster: {} on {}", map.imagined ? "imagined " : "",
                          quantity(topology.size(), "rank"),
                          quantity(topology.hosts().size(), "host"))};
  for (const int rank : topology.order()) {
    Branch* branch = &root;
    for (const std::string& label : labels_of(map, rank)) {
      if (branch->below.empty() || branch->below.back().label != label)
        branch->below.push_back({label});
      branch = &branch->below.back();
    }
    branch->rank = rank;
  }
  return root;
}

void print_tree(const Branch& branch, const std::string& margin) {
  fmt::print("{}\n", branch.label);
  for (const Branch& next : branch.below) {
    const bool last = &next == &branch.below.back();
    fmt::print("{}{}", margin, last ? "`- " : "|- ");
    print_tree(next, margin + (last ? "   " : "|  "));
  }
}

void print_subgraph(const Branch& branch, int& subgraphs) {
  std::string label;
  for (const char letter : branch.label)
    label +=
        letter == '&' ? "&amp;" : std::string(letter == '"' || letter == '\\' ? "\\" : "") + letter;
  if (branch.rank >= 0) return fmt::print("r{} [label=\"{}\"]\n", branch.rank, label);
  fmt::print("subgraph cluster_{} {{\nlabel=\"{}\"\n", subgraphs++, label);
  for (const Branch& next : branch.below) print_subgraph(next, subgraphs);
  fmt::print("}}\n");
}

/// Prints a graph whose edges are those of the ring.
void print_graph(const Map& map) {
  fmt::print("digraph ringlet {{\nnode [shape=box]\n");
  int subgraphs = 0;
  print_subgraph(tree_of(map), subgraphs);
  const Domain ring = map.topology.by_level();
  for (int i = 0; i < ring.size() && ring.size() > 1; ++i) {
    fmt::print("r{} -> r{} [label={}]\n", ring[i], ring[i + 1],
               kLevelNames[static_cast<int>(map.topology.between(ring[i], ring[i + 1]))]);
  }
  fmt::print("}}\n");
}

std::string host_entry(const Map& map, const std::vector<int>& ranks) {
  const Location& host = map.topology[ranks[0]];
  std::string entry = fmt::format(R"(    {{"name": {}, "slice": {})",
                                  json_text(map.host_names[ranks[0]]), host.slice);
  if (map.topology.grid().size() > 1)
    entry += fmt::format(R"(, "coordinates": [{}])", fmt::join(host.coordinates, ", "));
  if (host.wire != 0) entry += fmt::format(R"(, "gbit": {:.4g})", gbit_of(host.wire));
  std::vector<std::string> cpu_locations(ranks.size());
  std::ranges::transform(ranks, cpu_locations.begin(), [&](int rank) {
    const auto& [socket, numa, cache] = map.topology[rank].cpu_location;
    return fmt::format(
        R"(      {{"rank": {}, "socket": {}, "numa": {}, "cache": {}, "device": {}}})", rank,
        socket, numa, cache, json_text(map.devices[rank]));
  });
  return fmt::format("{}, \"ranks\": [\n{}]}}", entry, fmt::join(cpu_locations, ",\n"));
}

/// Hosts stand in the order of their ranks, as an imagined cluster fills them.
void print_json(const Map& map) {
  const Topology& topology = map.topology;
  std::vector<std::vector<int>> hosts;
  std::map<std::string_view, std::size_t> numbers;
  for (int rank = 0; rank < topology.size(); ++rank) {
    const auto [entry, is_new] = numbers.try_emplace(map.host_names[rank], hosts.size());
    (is_new ? hosts.emplace_back() : hosts[entry->second]).push_back(rank);
  }
  std::vector<std::string> entries(hosts.size());
  std::ranges::transform(hosts, entries.begin(),
                         [&](const auto& ranks) { return host_entry(map, ranks); });
  fmt::print("{{\n  \"version\": {},\n  \"size\": {},\n", Description::kVersion, topology.size());
  if (const Grid& grid = topology.grid(); grid.size() > 1) {
    // Axes that a file left out have no speed, and no links either.
    std::array<double, kAxes> gbit{};
    std::ranges::transform(grid.wire, gbit.begin(), [&](auto wire) {
      return gbit_of(wire != 0 ? wire : std::max<std::uint64_t>(grid.wire[0], 1));
    });
    fmt::print(
        "  \"torus\": {{\"shape\": [{}], \"wrap\": [{}]{}}},\n", fmt::join(grid.shape, ", "),
        fmt::join(grid.wraps, ", "),
        grid.wire[0] == 0 ? "" : fmt::format(R"(, "gbit": [{:.4g}])", fmt::join(gbit, ", ")));
  }
  for (const Level level : {Level::slice, Level::cluster}) {
    const std::uint64_t wire = topology.profile().links[level].wire;
    if (wire == Profile().links[level].wire || wire == 0) continue;
    fmt::print("  \"{}_gbit\": {:.4g},\n", kLevelNames[static_cast<int>(level)], gbit_of(wire));
  }
  fmt::print("  \"hosts\": [\n{}\n  ]\n}}\n", fmt::join(entries, ",\n"));
}

/// Collective. On a host's first rank, a line for each of the next few hosts.
std::string describe_paths(Communicator& world, const Map& map) {
  constexpr int kHostsShown = 3;
  SystemLinks& links = Process::instance().links;
  std::vector<ProcessId> ids(world.size());
  world.run(all_gather(&links.id, ids.data(), 1, DataType::u64));
  const auto& hosts = map.topology.hosts();
  const int count = static_cast<int>(hosts.size());
  const int own = map.topology.host_of(world.rank());
  std::string lines;
  for (int step = 1; step <= std::min(kHostsShown, count - 1) && world.rank() == hosts[own][0];
       ++step) {
    const int next = hosts[(own + step) % count][0];
    const int last = hosts[(own + count - step) % count][0];
    // Only an answer shows that UCX gets through.
    for (const auto& [to, from] : {std::pair{next, last}, {last, next}}) {
      world.run(send(nullptr, 0, DataType::byte, to));
      world.run(receive(nullptr, 0, DataType::byte, from));
    }
    const std::lock_guard lock(data_mutex);
    lines += fmt::format("{} to {}: {}\n", printable(map.host_names[world.rank()]),
                         printable(map.host_names[next]), links.describe_path(ids[next]));
  }
  return lines;
}

/// Empty on all ranks but rank 0.
std::optional<Map> map_of_job() {
  Communicator world = init();
  Map map{topology_of(Cluster(world)), gather_texts(world, this_machine().name),
          gather_texts(world, nearest_network_device()), false};
  map.paths = gather_texts(world, describe_paths(world, map));
  return world.rank() == 0 ? std::optional(map) : std::nullopt;
}

Map map_of(const Blueprint& blueprint) {
  std::vector<Whereabouts> processes;
  Map map{imagine(blueprint, &processes), {}, {}, true};
  for (const Whereabouts& process : processes) map.host_names.push_back(process.host_name);
  map.devices.resize(processes.size());
  return map;
}

}  // namespace

void print_topology(const std::optional<Blueprint>& blueprint, std::string_view format) {
  const std::optional<Map> map = blueprint ? map_of(*blueprint) : map_of_job();
  if (!map) return;
  if (format == "json") return print_json(*map);
  if (format == "dot") return print_graph(*map);
  print_tree(tree_of(*map), "");
  const std::string paths = fmt::format("{}", fmt::join(map->paths, ""));
  if (!paths.empty()) fmt::print("\npaths between hosts:\n{}", paths);
}

}  // namespace ringlet
