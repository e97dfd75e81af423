#include "topology/profile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/json.hpp"

namespace ringlet {
namespace {

constexpr double kKibAtOneGbit = 8'192'000;
constexpr double kPerNanosecond = 1000;

/// A number in the file, and how many of its member's units make one of the file's.
template <class Owner>
struct Field {
  std::string_view name;
  std::uint64_t Owner::*member;
  double unit = kPerNanosecond;
  double most = 1e9;
};

constexpr Field<LinkCost> kLinkFields[] = {{"latency_ns", &LinkCost::latency},
                                           {"message_ns", &LinkCost::per_message},
                                           {"kib_ns", &LinkCost::per_kib},
                                           {"wire_kib_ns", &LinkCost::wire}};

constexpr Field<Profile> kCostFields[] = {{"call_ns", &Profile::per_call},
                                          {"step_ns", &Profile::per_step},
                                          {"switch_ns", &Profile::per_switch},
                                          {"copy_kib_ns", &Profile::copy_per_kib},
                                          {"sum_kib_ns", &Profile::sum_per_kib},
                                          {"memory_kib_ns", &Profile::memory_per_kib},
                                          {"run_ns", &Profile::per_run},
                                          {"cache_bytes", &Profile::cache_bytes, 1, 1e12},
                                          {"burst_bytes", &Profile::burst_bytes, 1},
                                          {"credit_bytes", &Profile::credit_bytes, 1},
                                          {"cpu_spill", &Profile::cpu_spill, 1000, 1},
                                          {"wire_spill", &Profile::wire_spill, 1000, 1},
                                          {"path_share", &Profile::path_share, 1000, 10},
                                          {"one_way_share", &Profile::one_way_share, 1000, 1},
                                          {"wire_load", &Profile::wire_load, 1000, 100}};

template <class Owner, std::size_t N>
void read_fields(const Json& object, const Field<Owner> (&fields)[N], Owner& owner) {
  std::array<std::string_view, N> names;
  std::ranges::transform(fields, names.begin(), &Field<Owner>::name);
  object.allow(names);
  for (const auto& [name, member, unit, most] : fields) {
    owner.*member = std::llround(object[name].number(0, most) * unit);
  }
}

template <class Owner, std::size_t N>
std::string write_fields(const Field<Owner> (&fields)[N], const Owner& owner,
                         std::string_view gap) {
  std::array<std::string, N> entries;
  std::ranges::transform(fields, entries.begin(), [&](const Field<Owner>& field) {
    return fmt::format("\"{}\": {}", field.name,
                       static_cast<double>(owner.*field.member) / field.unit);
  });
  return fmt::format("{}", fmt::join(entries, gap));
}

HostCost read_host(const Json& entry, std::size_t hosts) {
  entry.allow({"name", "gbit", "latency_ns"});
  HostCost host{entry["name"].text(), read_wire(entry["gbit"]), {}};
  if (const auto latencies = entry.find("latency_ns")) {
    for (const Json& latency : latencies->items(hosts, hosts)) {
      host.latencies.push_back(std::llround(latency.number(0, 1e9) * kPerNanosecond));
    }
  }
  return host;
}

std::string write_host(const HostCost& host) {
  std::vector<std::uint64_t> latencies = host.latencies;
  for (std::uint64_t& latency : latencies) latency /= 1000;
  return fmt::format(
      R"(    {{"name": {}, "gbit": {:.4g}{}}})", json_text(host.name), gbit_of(host.wire),
      latencies.empty() ? "" : fmt::format(", \"latency_ns\": [{}]", fmt::join(latencies, ", ")));
}

}  // namespace

std::uint64_t wire_of(double gbit) { return std::llround(kKibAtOneGbit / gbit); }
double gbit_of(std::uint64_t wire) { return kKibAtOneGbit / static_cast<double>(wire); }
std::uint64_t read_wire(const Json& gbit) { return wire_of(gbit.number(1e-4, 1e5)); }

Profile Profile::from(const Json& file) {
  file.version(kVersion);
  file.allow({"version", "links", "costs", "hosts"});
  Profile profile;
  file["links"].allow(kLevelNames);
  for (std::size_t i = 0; i < kLevels.size(); ++i) {
    read_fields(file["links"][kLevelNames[i]], kLinkFields, profile.links.items[i]);
  }
  read_fields(file["costs"], kCostFields, profile);
  const std::vector<Json> hosts = file["hosts"].items(0, kMostHosts);
  std::set<std::string> names;
  for (const Json& entry : hosts) {
    profile.hosts.push_back(read_host(entry, hosts.size()));
    if (!names.insert(profile.hosts.back().name).second)
      entry["name"].refuse("this host is listed twice");
  }
  return profile;
}

// The algorithm decides the order of a sum. Round trips therefore fall into just three classes, so
// that repeated runs on one link choose alike. The first threshold lies between the round trips
// within a cloud's region and those between regions.
void Profile::note_round_trip(Level level, std::chrono::microseconds round_trip) {
  using namespace std::chrono_literals;
  if (round_trip < 4ms) return;
  const std::uint64_t milliseconds = round_trip < 32ms ? 12 : 96;
  LinkCost& link = links[level];
  link.latency = std::max(link.latency, milliseconds * 1'000'000'000 / 2);
  if (link.wire == Profile().links[level].wire) link.wire = wire_of(1);
  if (level == Level::slice) note_round_trip(Level::cluster, round_trip);
}

std::string Profile::json() const {
  std::array<std::string, kLevels.size()> levels;
  for (std::size_t i = 0; i < kLevels.size(); ++i) {
    levels[i] = fmt::format(R"(    "{}": {{{}}})", kLevelNames[i],
                            write_fields(kLinkFields, links.items[i], ", "));
  }
  std::vector<std::string> entries(hosts.size());
  std::ranges::transform(hosts, entries.begin(), write_host);
  return fmt::format(
      "{{\n  \"version\": {},\n  \"links\": {{\n{}\n  }},\n  \"costs\": {{\n    {}\n  }},\n"
      "  \"hosts\": [\n{}\n  ]\n}}\n",
      kVersion, fmt::join(levels, ",\n"), write_fields(kCostFields, *this, ",\n    "),
      fmt::join(entries, ",\n"));
}

}  // namespace ringlet
