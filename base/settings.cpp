#include "base/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;
using Text = std::string_view;

bool parse_switch(Text text) {
  constexpr Text kNames[] = {"off", "on", "0", "1", "false", "true", "no", "yes"};
  return parse_choice(text, kNames, "value") % 2 == 1;
}

LogLevel parse_level(Text text) {
  constexpr Text kNames[] = {"off", "warning", "info", "debug"};
  return static_cast<LogLevel>(parse_choice(text, kNames, "level"));
}

std::size_t parse_tile(Text text) {
  const std::size_t bytes = parse_bytes(text);
  if (bytes < 256 || bytes > (256 << 10) || bytes % 64 != 0) {
    fail(ErrorCode::invalid_argument, "'{}' is not a multiple of 64 from 256 to 256k", text);
  }
  return bytes;
}

constexpr Setting kSettings[] = {
    {"RINGLET_TIMEOUT", "30m", "A call's deadline. 0 is none.",
     [](Text text, Settings& s) { s.timeout = parse_duration(text); }, "0"},
    {"RINGLET_PEER_TIMEOUT", "30s", "Silence until a peer counts as lost. 0 is never.",
     [](Text text, Settings& s) { s.peer_timeout = parse_duration(text); }, "0"},
    {"RINGLET_HEARTBEAT", "1s",
     "How often a rank pings a silent peer. At most a quarter of the peer timeout.",
     [](Text text, Settings& s) { s.heartbeat = parse_duration(text); }, "365d"},
    {"RINGLET_QUORUM", "living",
     "Who counts for a majority: the `living` ranks, or `all`, dead or not.",
     [](Text text, Settings& s) {
       constexpr Text kNames[] = {"living", "all"};
       s.majority_only = parse_choice(text, kNames, "quorum") == 1;
     },
     "", [](const Settings& s) { return std::string(s.majority_only ? "all" : "living"); }},
    {"RINGLET_ALGORITHM", "adaptive",
     "An algorithm for all collectives that have it, or a list such as tree,allreduce:1M-=ring.",
     [](Text text, Settings& s) { s.algorithm = text; }, "",
     [](const Settings& s) { return s.algorithm; }},
    {"RINGLET_TUNE", "off",
     "On tries the likeliest algorithms on the job's own calls, and keeps the fastest.",
     [](Text text, Settings& s) { s.tune = parse_switch(text); }, "",
     [](const Settings& s) { return std::string(s.tune ? "on" : "off"); }},
    {"RINGLET_SUMS", "fastest",
     "With `invariant`, a sum depends only on the ranks' values, and not on sizes or placement.",
     [](Text text, Settings& s) {
       constexpr Text kNames[] = {"fastest", "invariant"};
       s.invariant_sums = parse_choice(text, kNames, "value") == 1;
     },
     "", [](const Settings& s) { return std::string(s.invariant_sums ? "invariant" : "fastest"); }},
    {"RINGLET_TOPOLOGY", "from the environment",
     "A topology file, or a pod's shape such as 4x4. All ranks need the same contents.",
     [](Text text, Settings& s) { s.topology = text; }, "none"},
    {"RINGLET_PROFILE", "none",
     "A file from `ringlet calibrate`. All ranks need the same contents.",
     [](Text text, Settings& s) { s.profile = text; }},
    {"RINGLET_MEMORY", "dynamic",
     "The pool for staging and scratch: static, dynamic or pooled, as in dynamic:cap=1G.",
     [](Text text, Settings& s) { s.memory = MemoryPolicy::parse(text); }},
    {"RINGLET_INTERFACE", "those that reach the other hosts",
     "The network devices to use, such as eth0 or mlx5_0:1, with commas between them.",
     [](Text text, Settings& s) { s.interface = text; }},
    {"RINGLET_PORT", "any",
     "The first TCP port that a host's ranks listen on. They take those right after it.",
     [](Text text, Settings& s) { s.port = parse_int(text, 1, 65535); }},
    {"RINGLET_ADVERTISE", "none",
     "A host or host:port that is forwarded to this host's RINGLET_PORT.",
     [](Text text, Settings& s) { s.advertise = text; }},
    {"RINGLET_KEY_FILE", "none", "A file with a secret that all ranks have. It turns TLS on.",
     [](Text text, Settings& s) { s.key_file = text; }, "",
     [](const Settings& s) { return std::string(s.key_file.empty() ? "none" : "a key"); }},
    {"RINGLET_ENCRYPT", "all",
     "With a key: `all` data between hosts, or just that `between-slices`.",
     [](Text text, Settings& s) {
       constexpr Text kNames[] = {"all", "between-slices"};
       s.trusts_slice = parse_choice(text, kNames, "value") == 1;
       if (s.key_file.empty())
         fail(ErrorCode::invalid_argument, "it needs a key; set RINGLET_KEY_FILE");
     },
     "", [](const Settings& s) { return std::string(s.trusts_slice ? "between-slices" : "all"); }},
    {"RINGLET_SHM", "on", "Off sends everything through the network, also within a host.",
     [](Text text, Settings& s) { s.shared_memory = parse_switch(text); }, "off"},
    {"RINGLET_SINGLE_COPY", "off",
     "On reads large messages straight from the neighbours' private memory, where allowed.",
     [](Text text, Settings& s) { s.single_copy = parse_switch(text); }},
    {"RINGLET_TILE", "by the caches and links", "The most bytes in one message, from 256 to 256k.",
     [](Text text, Settings& s) { s.tile = parse_tile(text); }, "",
     [](const Settings& s) { return s.tile == 0 ? "" : std::to_string(s.tile); }},
    {"RINGLET_WORKERS", "by the spare cores",
     "Extra threads for large sums, codecs and encryption, from 0 to 64.",
     [](Text text, Settings& s) { s.workers = parse_int(text, 0, 64); }, "0"},
    {"RINGLET_MPI_CODEC", "none",
     "A quantising codec, such as int8, for an MPI program's large f32 sums.",
     [](Text text, Settings& s) { s.mpi_codec = text; }, "",
     [](const Settings& s) { return s.mpi_codec; }},
    {"RINGLET_METRICS", "on", "Off keeps the library's own metrics out of shared memory.",
     [](Text text, Settings& s) { s.metrics = parse_switch(text); }, "off"},
    {"RINGLET_METRICS_JOB", "an id that the ranks share",
     "The job's name in the metrics. Processes with one name are added up.",
     [](Text /*text*/, Settings& /*s*/) {}},  // Read where a process may not have joined a job.
    {"RINGLET_DUMP", "none", "A folder where each rank writes its recent calls after a failure.",
     [](Text text, Settings& s) { s.dump = text; }},
    {"RINGLET_TRACE", "none", "A folder where each rank writes a trace of its calls, for Perfetto.",
     [](Text text, Settings& s) { s.trace = text; }},
    {"RINGLET_LOG", "warning", "One of off, warning, info and debug.",
     [](Text text, Settings& s) { s.log = parse_level(text); }, "off"},
    {"RINGLET_RENDEZVOUS", "none",
     "With no launcher: the host:port where rank 0 listens. For `join`, a list of them.",
     [](Text text, Settings& s) { s.rendezvous = text; }},
    {"RINGLET_RANK", "none", "With a rendezvous: this process's rank.",
     [](Text text, Settings& s) { s.rank = parse_int(text, 0, 65534); }},
    {"RINGLET_SIZE", "none", "With a rendezvous: the number of ranks.",
     [](Text text, Settings& s) { s.size = parse_int(text, 1, 65535); }},
    {"RINGLET_JOB_TOKEN", "none", "With a rendezvous: a token that keeps other jobs' ranks out.",
     [](Text text, Settings& s) { s.job = text; }},
};

void warn_of_unknown_names() {
  std::vector<Text> known;
  for (const Setting& setting : kSettings) known.push_back(setting.name);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const Text name = Text(*entry).substr(0, Text(*entry).find('='));
    if (name.starts_with("RINGLET_") && std::ranges::count(known, name) == 0) {
      log(LogLevel::warning, "{} is not a setting; did you mean {}?", name, nearest(name, known));
    }
  }
}

}  // namespace

std::span<const Setting> all_settings() { return kSettings; }

std::optional<std::string> environment(std::string_view name) {
  const char* value = std::getenv(std::string(name).c_str());
  if (value == nullptr || trim(value).empty()) return std::nullopt;
  return value;
}

Settings Settings::read(const Options& options, std::string* problem) {
  Settings settings;
  settings.timeout = options.timeout;
  settings.peer_timeout = options.peer_timeout;
  settings.invariant_sums = options.sums == Options::Sums::invariant;
  settings.heartbeat = 1s;
  for (const Setting& setting : kSettings) {
    std::string value = environment(setting.name).value_or("");
    if (is_off(value)) value = setting.off;
    try {
      if (!value.empty()) setting.parse(value, settings);
    } catch (const Error& error) {
      const std::string text = fmt::format("{}: {}", setting.name, error.what());
      if (problem == nullptr) throw Error(ErrorCode::startup, text);
      *problem = text;
    }
  }
  if (settings.peer_timeout > 0s) {
    settings.heartbeat = std::min(settings.heartbeat, settings.peer_timeout / 4);
  }
  set_log_level(settings.log);
  static std::once_flag warned;
  std::call_once(warned, warn_of_unknown_names);
  return settings;
}

}  // namespace ringlet
