#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ringlet {

/// The smallest thing that two ranks share, and so the kind of link between them, from fast to
/// slow.
enum class Level : std::uint8_t { cache, numa, socket, host, slice, cluster };

inline constexpr std::array kLevels = {Level::cache, Level::numa,  Level::socket,
                                       Level::host,  Level::slice, Level::cluster};
inline constexpr std::array<std::string_view, kLevels.size()> kLevelNames = {
    "cache", "numa", "socket", "host", "slice", "cluster"};

constexpr bool is_network(Level level) { return level > Level::host; }

template <class T>
struct ByLevel {
  T& operator[](Level level) { return items[static_cast<std::size_t>(level)]; }
  const T& operator[](Level level) const { return items[static_cast<std::size_t>(level)]; }
  bool operator==(const ByLevel&) const = default;

  std::array<T, kLevels.size()> items{};
};

}  // namespace ringlet
