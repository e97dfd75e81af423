// This program's run path leads to the libraries, from a build tree, a prefix or a wheel alike.
#include "cli/libraries.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <span>
#include <vector>

#include "base/error.hpp"

namespace ringlet {
namespace {

namespace fs = std::filesystem;

/// The folders that the dynamic loader searches. Letting the loader search would load the library,
/// and MPI with it.
std::vector<std::string> search_path() {
  void* const program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo size{};
  if (dlinfo(program, RTLD_DI_SERINFOSIZE, &size) != 0) return {};
  std::vector<Dl_serinfo> room(size.dls_size / sizeof size + 1, size);
  if (dlinfo(program, RTLD_DI_SERINFO, room.data()) != 0) return {};
  std::vector<std::string> folders;
  for (const Dl_serpath& entry : std::span(&room[0].dls_serpath[0], size.dls_cnt)) {
    folders.emplace_back(entry.dls_name);
  }
  return folders;
}

}  // namespace

std::string library_path(const std::string& name) {
  const std::vector<std::string> folders = search_path();
  for (const fs::path folder : folders) {
    std::error_code ignored;
    if (fs::exists(folder / name, ignored)) return fs::canonical(folder) / name;
  }
  fail(ErrorCode::startup, "{} is not installed; it is in none of {}", name,
       fmt::join(folders, ", "));
}

}  // namespace ringlet
