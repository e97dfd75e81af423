// What this process holds of the system.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace ringlet::test {

inline std::size_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

inline std::size_t open_descriptors() { return entries_in("/proc/self/fd"); }
inline std::size_t running_threads() { return entries_in("/proc/self/task"); }

inline std::size_t mapped_segments() {
  std::ifstream maps("/proc/self/maps");
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find("/dev/shm/ringlet-") != line.npos ? 1 : 0;
  return count;
}

/// Such as "RssAnon:" of /proc/self/status.
inline std::size_t status_kilobytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  std::size_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes;
}

}  // namespace ringlet::test
