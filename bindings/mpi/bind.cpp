// Reads a function's language and form from its name, and finds it in the tables.
#include "bindings/mpi/invocation.hpp"

namespace ringlet::mpi {
namespace {

bool strip(std::string& name, std::string_view ending) {
  if (!name.ends_with(ending)) return false;
  name.resize(name.size() - ending.size());
  return true;
}

bool find_in(std::span<const Served> table, std::string_view name, Entry& entry) {
  const auto row = std::ranges::find(table, name, &Served::name);
  if (row == table.end()) return false;
  entry.serve = row->serve;
  entry.row = static_cast<int>(row - table.begin());
  entry.arguments = row->arguments;
  return true;
}

void find_collective(std::string name, Entry& entry) {
  entry.form = strip(name, "_init")    ? Form::persistent
               : name.starts_with('i') ? Form::non_blocking
                                       : Form::blocking;
  find_in(collective_functions(), name.substr(entry.form == Form::non_blocking ? 1 : 0), entry);
  // Non-blocking calls add a request; persistent ones add an info too.
  entry.arguments += static_cast<int>(entry.form);
}

/// Whether we must intercept a Fortran function itself. Open MPI's call PMPI_ directly, so we must.
/// MPICH's call the C MPI_ functions, which we intercept anyway. The exceptions are those of `use
/// mpi_f08` that have no buffer, whose names end in _f08_.
bool needs_fortran_form([[maybe_unused]] bool is_f08) {
#ifdef OPEN_MPI
  return std::is_same_v<MPI_Fint, int>;
#else
  return is_f08;
#endif
}

}  // namespace

void ringlet_mpi_bind(Entry& entry, Find find) {
  std::string name = as_word(entry.name);
  name.erase(0, name.find('_') + 1);
  entry.is_fortran = strip(name, "_");
  entry.has_large_counts = strip(name, "_c");
  if (const bool is_f08 = strip(name, "_f08"); entry.is_fortran && !needs_fortran_form(is_f08))
    return;
  if (name.starts_with("wait"))
    entry.testing = find(std::string(entry.name).replace(4, 4, entry.is_fortran ? "test" : "Test"));
  for (const auto table :
       {request_functions, communicator_functions, job_functions, memory_functions}) {
    if (find_in(table(), name, entry)) return;
  }
  find_collective(name, entry);
}

}  // namespace ringlet::mpi
