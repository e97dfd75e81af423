#include "perf/memory.hpp"

#include <sys/mman.h>
#include <ringlet/ringlet.hpp>

#include <cstring>
#include <fstream>

#include "base/error.hpp"

namespace perf {
namespace {

std::size_t status_bytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stoul(line.substr(key.size())) * 1024;
  }
  return 0;
}

}  // namespace

Pages::Pages(std::size_t bytes, bool shared) : shared_(shared) {
  if (bytes == 0) return;
  void* start =
      shared ? ringlet::allocate(bytes)
             : ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    ringlet::fail(ringlet::ErrorCode::system, "cannot allocate {} bytes: {}", bytes,
                  ringlet::errno_text());
  }
  std::memset(start, 0, bytes);
  bytes_ = {static_cast<std::byte*>(start), bytes};
}

Pages::~Pages() {
  if (bytes_.empty()) return;
  shared_ ? ringlet::deallocate(bytes_.data()) : void(::munmap(bytes_.data(), bytes_.size()));
}

std::size_t resident_bytes() { return status_bytes("VmRSS:"); }
std::size_t peak_resident_bytes() { return status_bytes("VmHWM:"); }
void forget_peak() { std::ofstream("/proc/self/clear_refs") << "5"; }

}  // namespace perf
