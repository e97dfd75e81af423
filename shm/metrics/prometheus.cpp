// Adds a host's samples up, and writes them in Prometheus's text format 0.0.4.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "shm/metrics/reader.hpp"

namespace ringlet::metrics {
namespace {

/// The bytes of the character that `text` starts with, or 0 if that is not well formed.
std::size_t character_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const std::size_t bytes = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < bytes) return 0;
  std::uint32_t code = lead & (0x7f >> bytes);
  for (const unsigned char next : text.substr(1, bytes - 1)) {
    if (next >> 6 != 2) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= kLeast[bytes] && code <= 0x10ffff && code >> 11 != 0x1b ? bytes : 0;
}

std::string escaped(std::string_view text, bool quotes) {
  std::string result;
  for (const char c : valid_utf8(text)) {
    if (c == '\\' || c == '\n' || (quotes && c == '"')) result += '\\';
    result += c == '\n' ? 'n' : c;
  }
  return result;
}

std::string number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  return fmt::format("{}", value);
}

class Exposition {
 public:
  /// An empty job is the host as a whole.
  void add(std::string_view job, const Description& series, const std::vector<double>& values);
  void add(std::string_view job, Kind kind, const char* name, const char* help, double value,
           std::vector<std::string> labels = {}) {
    add(job, {kind, name, help, std::move(labels), {}}, {value});
  }
  double clashes() const { return clashes_; }
  std::string text() const;

 private:
  struct Total {
    double value = 0;
    std::map<double, double> at_most;  // A histogram's counts, by bound.
  };
  struct Family {
    Kind kind;
    std::string help;
    std::map<std::string, Total> series;  // By the text of their labels.
  };
  bool is_free(const std::string& name, Kind kind) const;

  std::map<std::string, Family> families_;
  double clashes_ = 0;
};

// A histogram also takes three longer names.
bool Exposition::is_free(const std::string& name, Kind kind) const {
  return std::ranges::none_of(std::array{"_bucket", "_sum", "_count"}, [&](std::string_view end) {
    if (kind == Kind::histogram && families_.contains(name + std::string(end))) return true;
    if (!name.ends_with(end)) return false;
    const auto stem = families_.find(name.substr(0, name.size() - end.size()));
    return stem != families_.end() && stem->second.kind == Kind::histogram;
  });
}

void Exposition::add(std::string_view job, const Description& series,
                     const std::vector<double>& values) {
  auto family = families_.find(series.name);
  if (family == families_.end() && is_free(series.name, series.kind))
    family = families_.emplace(series.name, Family{series.kind, series.help, {}}).first;
  if (family == families_.end() || family->second.kind != series.kind) return void(++clashes_);

  std::string labels = job.empty() ? "" : fmt::format("{}=\"{}\"", kJobLabel, escaped(job, true));
  for (std::size_t i = 0; i < series.labels.size(); i += 2)
    labels += fmt::format(",{}=\"{}\"", series.labels[i], escaped(series.labels[i + 1], true));
  const auto [entry, is_new] = family->second.series.try_emplace(std::move(labels));
  Total& total = entry->second;
  total.value += values[0];

  // Where processes chose different bounds, the counts are still exact at those that all have.
  std::map<double, double> at_most;
  double count = 0;
  for (std::size_t i = 1; i < values.size(); ++i) {
    const double bound = i <= series.bounds.size() ? series.bounds[i - 1] : INFINITY;
    count += values[i];
    if (is_new || total.at_most.contains(bound)) at_most[bound] = total.at_most[bound] + count;
  }
  total.at_most = std::move(at_most);
}

std::string Exposition::text() const {
  std::string text;
  const auto line = [&](const std::string& name, const std::string& labels, double value) {
    text += labels.empty() ? name : name + '{' + labels + '}';
    text += ' ' + number(value) + '\n';
  };
  for (const auto& [name, family] : families_) {
    text +=
        fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name,
                    family.help.empty() ? name : escaped(family.help, false), name_of(family.kind));
    for (const auto& [labels, total] : family.series) {
      for (const auto& [bound, count] : total.at_most)
        line(name + "_bucket", fmt::format("{},le=\"{}\"", labels, number(bound)), count);
      line(total.at_most.empty() ? name : name + "_sum", labels, total.value);
      if (!total.at_most.empty()) line(name + "_count", labels, total.at_most.rbegin()->second);
    }
  }
  return text;
}

void add_rank(Exposition& all, const std::string& job, const RankStatus& status) {
  const std::string rank = std::to_string(status.rank);
  const double now = host_seconds();
  all.add(job, Kind::gauge, "ringlet_rank_silence_seconds",
          "Since the rank last wrote its status, which it does every 20 ms.",
          std::max(now - status.written, 0.0), {"rank", rank});
  if (status.activities.empty() || !status.activities[0].under_way()) return;
  const Activity& call = status.activities[0];
  all.add(job, Kind::gauge, "ringlet_rank_current_call_seconds",
          "The age of the rank's call under way.", std::max(now - call.since, 0.0),
          {"collective", call.call, "communicator", call.communicator, "rank", rank});
  for (const int peer : call.waits_for) {
    all.add(job, Kind::gauge, "ringlet_rank_waits_for", "1 for each peer that this call waits for.",
            1, {"peer", std::to_string(peer), "rank", rank});
  }
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const std::size_t bytes = character_bytes(text);
    valid += bytes > 0 ? text.substr(0, bytes) : "\xef\xbf\xbd";
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return valid;
}

std::string prometheus_text(const HostReading& host) {
  Exposition all;
  const auto add_clashes = [&](double count) {
    all.add("", Kind::gauge, "ringlet_metrics_clashes",
            "Series left out because another kind of metric has their name.", count);
  };
  add_clashes(0);
  all.add("", Kind::gauge, "ringlet_metrics_damaged_parts",
          "Stores and seats that are cut short, corrupt or of another version.", host.damaged);
  for (const JobReading& job : host.jobs) {
    all.add(job.name, Kind::gauge, "ringlet_metrics_writers", "Processes that hold a seat.",
            job.writers);
    all.add(job.name, Kind::counter, "ringlet_metrics_lost_writers_total",
            "Processes that were killed or called _exit, perhaps in mid-update.", job.lost_writers);
    all.add(job.name, Kind::counter, "ringlet_metrics_dropped_updates_total",
            "Updates of series that found no room, and NaNs given to histograms.",
            job.dropped_updates);
    for (const RankReading& rank : job.ranks) {
      if (rank.state == RankReading::lives) add_rank(all, job.name, rank.status);
    }
    for (const Sample& sample : job.samples) all.add(job.name, sample.description, sample.values);
  }
  add_clashes(all.clashes());
  return all.text();
}

}  // namespace ringlet::metrics
