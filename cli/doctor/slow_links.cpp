// Compares the paths between hosts with the others of their level, and blames the hosts that the
// bad ones have in common.
#include <fmt/format.h>

#include <set>
#include <span>

#include "base/display.hpp"
#include "cli/doctor/verdict.hpp"

namespace ringlet::doctor {
namespace {

/// From one host to another, summed over the first one's processes.
struct Path : observe::LinkReport {
  /// One sample is added, so that a path that never had a backlog has a rate too.
  double rate() const { return bytes / (backlog + 0.02); }
  double loss() const { return resent / std::max(packets, 1.0); }
  bool touches(const std::string& name) const { return from == name || host == name; }

  std::string from = {};
  std::string fault = {};
};

std::map<std::string, std::vector<Path>> paths_by_level(const JobView& job) {
  std::map<std::pair<std::string, std::string>, Path> paths;
  for (const auto& [id, process] : job.processes()) {
    for (const observe::LinkReport& link : process.links) {
      const auto [entry, is_new] =
          paths.try_emplace({process.host, link.host}, Path{link, process.host});
      if (is_new) continue;
      Path& path = entry->second;
      path.backlog = std::max(path.backlog, link.backlog);
      path.bytes += link.bytes;
      path.packets += link.packets;
      path.resent += link.resent;
      path.round_trip = std::min(path.round_trip, link.round_trip);
    }
  }
  std::map<std::string, std::vector<Path>> by_level;
  for (auto& [ends, path] : paths) by_level[path.level].push_back(std::move(path));
  return by_level;
}

/// The value at the best quartile, or zero if there are none. The median would not do, because half
/// of a ring's paths may touch one bad host.
template <class Order>
double good_value(std::vector<double> values, Order is_better) {
  std::ranges::sort(values, is_better);
  return values.empty() ? 0 : values[values.size() / 4];
}

/// A kernel delays its acknowledgements while the program does not read, so the rate of a path to
/// a straggler says nothing about the link.
std::set<std::string> hosts_of(const Findings& stragglers, const JobView& job) {
  std::set<std::string> hosts;
  for (const auto& [id, process] : job.processes()) {
    if (std::ranges::count(stragglers, std::vector{process.rank}, &Finding::ranks) > 0)
      hosts.insert(process.host);
  }
  return hosts;
}

void mark_faults(std::vector<Path>& paths, const std::set<std::string>& late_readers) {
  const double most_bytes = std::ranges::max(paths, {}, &Path::bytes).bytes;
  const auto is_loaded = [&](const Path& path) { return path.bytes >= most_bytes / 20; };
  std::vector<double> rates, losses, round_trips;
  for (const Path& path : paths) {
    round_trips.push_back(path.round_trip);
    if (is_loaded(path)) rates.push_back(path.rate());
    if (is_loaded(path)) losses.push_back(path.loss());
  }
  const double rate = good_value(rates, std::greater());
  const double loss = paths.size() > 2 ? good_value(losses, std::less()) : 0;
  const double round_trip = good_value(round_trips, std::less());
  for (Path& path : paths) {
    if (is_loaded(path) && !late_readers.contains(path.host) && path.backlog > path.seconds / 4 &&
        path.rate() < rate / 4) {
      path.fault = fmt::format("carries {:.3g} Mbit/s, and good paths {:.3g} or more",
                               path.rate() * 8e-6, rate * 8e-6);
    } else if (path.resent >= 10 &&
               path.loss() > std::max(paths.size() > 2 ? 0.005 : 0.02, 5 * loss)) {
      path.fault = fmt::format("sends {:.1f}% of its packets again", 100 * path.loss());
    } else if (path.round_trip > 10 * round_trip + 5e-3) {
      path.fault = fmt::format("has a round trip of {}, and good paths {}",
                               format_seconds(path.round_trip), format_seconds(round_trip));
    }
  }
}

/// The hosts that most bad paths touch. Where one path is bad, nothing tells its two ends apart.
std::vector<std::string> likeliest_hosts(std::span<const Path> bad) {
  std::map<std::string, int> counts;
  for (const Path& path : bad) ++counts[path.from], ++counts[path.host];
  int most = 0;
  for (const auto& [host, count] : counts) most = std::max(most, count);
  std::vector<std::string> hosts;
  for (const auto& [host, count] : counts) {
    if (count == most) hosts.push_back(host);
  }
  return hosts;
}

}  // namespace

Findings find_slow_links(const JobView& job, const Findings& stragglers) {
  constexpr std::size_t kMostShown = 8;
  Findings all;
  for (auto& [level, paths] : paths_by_level(job)) {
    mark_faults(paths, hosts_of(stragglers, job));
    std::erase_if(paths, [](const Path& path) { return path.fault.empty(); });
    while (!paths.empty()) {
      const std::vector<std::string> hosts = likeliest_hosts(paths);
      Finding found{Finding::Kind::slow_link,
                    fmt::format("the link {} {} is slow or lossy",
                                hosts.size() == 1 ? "of" : "between", fmt::join(hosts, " and ")),
                    {},
                    hosts};
      std::erase_if(paths, [&](const Path& path) {
        if (std::ranges::none_of(hosts, [&](const auto& host) { return path.touches(host); }))
          return false;
        if (found.evidence.size() < kMostShown)
          found.evidence.push_back(
              fmt::format("The path from {} to {} {}.", path.from, path.host, path.fault));
        return true;
      });
      all.push_back(std::move(found));
    }
  }
  return all;
}

}  // namespace ringlet::doctor
