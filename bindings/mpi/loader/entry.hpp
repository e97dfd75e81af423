// What libringlet_mpi.so shares with the builds that it loads.
//
// MPIs differ in their binary interfaces, so libringlet_mpi.so links none of them and only exports
// the functions' names. At the first call it finds the program's MPI, and loads the matching build
// from its own folder: libringlet_mpi_openmpi.so, _mpich.so or _abi.so.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "base/text.hpp"

namespace ringlet::mpi {

/// Every argument of these functions is a pointer or an integer, and none has more than twelve. So
/// one signature fits all. The words past a function's own arguments mean nothing.
using Word = std::uintptr_t;
using Words = std::array<Word, 12>;
using Function = int (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

enum class Form : std::uint8_t { blocking, non_blocking, persistent };

/// One exported function, such as MPI_Iallreduce_c or mpi_wait_. It does not change once it is
/// made.
struct Entry {
  const char* name;
  Function next;  ///< MPI's own, or that of the next tool.
  int (*call_next)(const Entry& entry, const Words& words);

  // The build fills in the rest.
  int (*serve)(const Entry& entry, Words& words) = nullptr;
  int row = 0;        ///< In the table of its kind.
  int arguments = 0;  ///< Without Fortran's error code.
  Form form = Form::blocking;
  bool is_fortran = false;
  bool has_large_counts = false;
  Function testing = nullptr;  ///< For a Wait function: the Test function of its language.
};

using Find = Function (*)(const std::string& name);

/// A build's only export. It leaves `serve` empty for a function that it does not take.
extern "C" [[gnu::visibility("default")]] void ringlet_mpi_bind(Entry& entry, Find find);

inline bool log_level_is(std::string_view name) {
  const char* level = std::getenv("RINGLET_LOG");
  return level != nullptr && as_word(level) == name;
}

inline void warn(std::string_view text) {
  if (log_level_is("off") || log_level_is("none")) return;
  std::fprintf(stderr, "ringlet: warning: %.*s\n", static_cast<int>(text.size()), text.data());
}

}  // namespace ringlet::mpi
