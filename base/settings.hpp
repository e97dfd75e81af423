// The RINGLET_* environment variables.
#pragma once

#include <ringlet/ringlet.hpp>

#include "base/buffer_pool.hpp"

namespace ringlet {

class SharedKey;

using Duration = std::chrono::milliseconds;

struct Settings {
  Duration timeout{};       ///< Zero is no limit.
  Duration peer_timeout{};  ///< Zero is no limit.
  Duration heartbeat{};
  bool majority_only = false;
  /// The ranks are a team's processes. They may be part of a job, and may go on elsewhere after
  /// they have left a communicator.
  bool for_team = false;
  std::string algorithm;
  bool tune = false;
  bool invariant_sums = false;
  std::string topology;
  std::string profile;
  MemoryPolicy memory;
  std::string interface;
  std::optional<int> port;
  std::string advertise;
  std::string key_file;
  std::shared_ptr<const SharedKey> key;  ///< Init reads it from the file.
  bool trusts_slice = false;
  bool shared_memory = true;
  bool single_copy = false;
  std::size_t tile = 0;  ///< Zero chooses by the machine.
  std::optional<int> workers;
  std::string mpi_codec;
  bool metrics = true;
  std::string dump;
  std::string trace;
  LogLevel log = LogLevel::warning;
  std::string rendezvous;
  std::optional<int> rank;
  std::optional<int> size;
  std::string job;

  /// Reads the environment. A bad value is an Error; an unknown name gets one warning.
  /// With `problem`, the Error's text goes there instead, so that the other ranks can be told.
  static Settings read(const Options& options = {}, std::string* problem = nullptr);
};

struct Setting {
  std::string_view name;
  std::string_view fallback;
  std::string_view meaning;
  void (*parse)(std::string_view text, Settings& settings);
  std::string_view off = {};  ///< What "none" and "off" are parsed as. Empty is as if unset.
  /// For a setting that all ranks must share, its value in one spelling. Null for the others.
  std::string (*shared_value)(const Settings& settings) = nullptr;
};

std::span<const Setting> all_settings();

/// A variable's text. Empty or blank counts as unset.
std::optional<std::string> environment(std::string_view name);

}  // namespace ringlet
