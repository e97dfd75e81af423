// Finds the program's MPI, and the build for it.
#include "bindings/mpi/loader/loader.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

namespace ringlet::mpi {
namespace {

std::filesystem::path file_of(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

const std::filesystem::path& own_file() {
  static const auto* const file = new auto(file_of(reinterpret_cast<void*>(entry_for)));
  return *file;
}

/// An MPI that was loaded late, as by mpi4py, may be private to the module that loaded it.
void* find_symbol(const std::string& name) {
  if (void* found = dlsym(RTLD_NEXT, name.c_str())) return found;
  std::vector<std::string> files;
  const auto add = [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(info->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &files);
  for (const std::string& file : files) {
    void* const library = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* const found = dlsym(library, name.c_str());
    dlclose(library);
    if (found != nullptr && file_of(found) != own_file()) return found;
  }
  return nullptr;
}

/// The MPI's binary interface, as it appears in a build's file name. Empty if it is unknown.
std::string interface_of(const std::filesystem::path& library) {
  if (library.filename().string().starts_with("libmpi_abi")) return "abi";
  if (find_symbol("ompi_mpi_comm_world") != nullptr) return "openmpi";
  std::string version(1 << 16, '\0');
  int length = 0;
  if (void* const ask = find_symbol("PMPI_Get_library_version"))
    reinterpret_cast<int (*)(char*, int*)>(ask)(version.data(), &length);
  for (const char* maker : {"MPICH", "Intel(R) MPI"}) {  // MVAPICH and Cray's name the first too.
    if (version.find(maker) != version.npos || version.starts_with("MVAPICH")) return "mpich";
  }
  return {};
}

decltype(&ringlet_mpi_bind) load_build() {
  const auto library = file_of(find_symbol("PMPI_Comm_rank"));
  const std::string interface = interface_of(library);
  std::string problem = "it is not Open MPI, of the MPICH family or of the MPI 5 ABI";
  if (!interface.empty()) {
    // A build links no MPI, so that it can never bring in a second one.
    dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    std::error_code ignored;
    const auto build = std::filesystem::canonical(own_file(), ignored)
                           .replace_filename("libringlet_mpi_" + interface + ".so");
    if (void* const loaded = dlopen(build.c_str(), RTLD_NOW))
      return reinterpret_cast<decltype(&ringlet_mpi_bind)>(dlsym(loaded, "ringlet_mpi_bind"));
    problem = std::string(dlerror()) + "; build Ringlet with -Dmpis=THAT_MPI_PREFIX";
  }
  warn("MPI runs its own collectives, since Ringlet has no build for " + library.string() + ": " +
       problem);
  return nullptr;
}

int call_as_it_is(const Entry& entry, const Words& words) { return std::apply(entry.next, words); }

int pass_on(const Entry& entry, Words& words) { return entry.call_next(entry, words); }

int refuse(const Entry& /*entry*/, Words& /*words*/) { return kUnavailable; }

}  // namespace

// Open MPI 4 has the persistent collectives only as extensions.
Function find_function(const std::string& name) {
  void* found = find_symbol(name);
  if (found == nullptr) found = find_symbol((name[0] == 'M' ? "MPIX" : "mpix") + name.substr(3));
  return reinterpret_cast<Function>(found);
}

Entry entry_for(const char* name) {
  static const auto bind = load_build();
  Entry entry{name, find_function(name), call_as_it_is};
  if (const std::string_view whole = name; entry.next == nullptr && whole.ends_with("_c"))
    entry = {name, find_function(std::string(whole.substr(0, whole.size() - 2))), call_narrowed};
  if (entry.next == nullptr) {
    warn(std::string("the program's MPI has no ") + name);
    entry.serve = refuse;
  } else if (bind != nullptr) {
    bind(entry, find_function);
  }
  if (entry.serve == nullptr) entry.serve = pass_on;
  return entry;
}

}  // namespace ringlet::mpi
