// One call of an MPI function, with one way to read its arguments from both C and Fortran.
#pragma once

#include <mpi.h>

#include <span>

#include "bindings/mpi/loader/entry.hpp"

#ifdef OPEN_MPI
extern "C" int mpi_fortran_bottom_, mpi_fortran_in_place_;
#define RINGLET_FROM_FORTRAN(Kind) PMPI_##Kind##_f2c
#define RINGLET_TO_FORTRAN(Kind) PMPI_##Kind##_c2f
#elif defined(MPI_ABI_VERSION)
#define RINGLET_FROM_FORTRAN(Kind) PMPI_##Kind##_fromint
#define RINGLET_TO_FORTRAN(Kind) PMPI_##Kind##_toint
#endif

namespace ringlet::mpi {

template <class Handle>
Handle from_fortran(int number) {
#ifdef RINGLET_FROM_FORTRAN
  if constexpr (std::is_same_v<Handle, MPI_Comm>) return RINGLET_FROM_FORTRAN(Comm)(number);
  if constexpr (std::is_same_v<Handle, MPI_Datatype>) return RINGLET_FROM_FORTRAN(Type)(number);
  if constexpr (std::is_same_v<Handle, MPI_Op>) return RINGLET_FROM_FORTRAN(Op)(number);
  if constexpr (std::is_same_v<Handle, MPI_Request>) return RINGLET_FROM_FORTRAN(Request)(number);
#else
  return number;  // MPICH's handles are ints in every language.
#endif
}

inline int to_fortran(MPI_Request request) {
#ifdef RINGLET_TO_FORTRAN
  return RINGLET_TO_FORTRAN(Request)(request);
#else
  return request;
#endif
}

/// The program's array of handles.
template <class Handle>
struct Handles {
  explicit operator bool() const { return data != nullptr; }
  Handle operator[](int index) const {
    return is_fortran ? from_fortran<Handle>(static_cast<int*>(data)[index])
                      : static_cast<Handle*>(data)[index];
  }
  void set(int index, Handle handle) const {
    if (is_fortran) {
      static_cast<int*>(data)[index] = to_fortran(handle);
    } else {
      static_cast<Handle*>(data)[index] = handle;
    }
  }

  void* data = nullptr;
  bool is_fortran = false;
};

/// The program's array of counts or displacements.
struct Numbers {
  explicit operator bool() const { return data != nullptr; }
  std::int64_t operator[](int index) const {
    return is_large ? static_cast<const std::int64_t*>(data)[index]
                    : static_cast<const int*>(data)[index];
  }

  const void* data = nullptr;
  bool is_large = false;
};

/// Each reading function takes the next argument. Fortran passes all of them by address.
class Invocation {
 public:
  Invocation(const Entry& entry, Words& words)
      : Invocation(entry, words, entry.is_fortran, entry.has_large_counts) {}
  /// With constant flags, the compiler removes the branches from the reading functions.
  Invocation(const Entry& entry, Words& words, bool is_fortran, bool has_large_counts)
      : entry(entry), words(words), is_fortran_(is_fortran), is_large_(has_large_counts) {}

  template <class T = void>
  T* pointer() {
    return reinterpret_cast<T*>(words[next_++]);
  }
  int integer() { return is_fortran_ ? *pointer<int>() : static_cast<int>(words[next_++]); }
  std::int64_t count() { return is_large_ ? static_cast<std::int64_t>(words[next_++]) : integer(); }
  Numbers numbers() { return {pointer(), is_large_}; }
  template <class Handle>
  Handles<Handle> handles() {
    return {pointer(), is_fortran_};
  }
  /// A handle that C passes by value.
  template <class Handle>
  Handles<Handle> by_value() {
    return is_fortran_ ? handles<Handle>() : Handles<Handle>{&words[next_++]};
  }
  template <class Handle>
  Handle handle() {
    return is_fortran_ ? handles<Handle>()[0] : (Handle)words[next_++];
  }
  void* buffer() {
    void* const address = pointer();
#ifdef OPEN_MPI
    if (is_fortran_ && address == &mpi_fortran_in_place_) return MPI_IN_PLACE;
    if (is_fortran_ && address == &mpi_fortran_bottom_) return MPI_BOTTOM;
#endif
    return address;
  }
  /// The last argument, where a function returns the request or communicator that it makes.
  template <class Handle>
  Handles<Handle> last() const {
    return {reinterpret_cast<void*>(words[entry.arguments - 1]), is_fortran_};
  }

  /// Returns the code, and stores it in Fortran's `ierror`, which is optional in `use mpi_f08`.
  int reply(int code) const {
    if (is_fortran_ && words[entry.arguments] != 0)
      *reinterpret_cast<int*>(words[entry.arguments]) = code;
    return code;
  }
  /// Calls an MPI function of the caller's language. `arguments` is how many it takes, without
  /// Fortran's `ierror`.
  int call(Function function, Words given, int arguments) const {
    if (!is_fortran_) return std::apply(function, given);
    int code = MPI_SUCCESS;
    given[arguments] = reinterpret_cast<Word>(&code);
    std::apply(function, given);
    return code;
  }
  int pass_on() const {
    return is_fortran_ ? reply(call(entry.next, words, entry.arguments))
                       : entry.call_next(entry, words);
  }

  const Entry& entry;
  Words& words;

 private:
  bool is_fortran_;
  bool is_large_;
  int next_ = 0;
};

/// A row in a table of MPI functions.
struct Served {
  std::string_view name;  ///< In lower case, without "mpi_".
  int arguments;
  int (*serve)(const Entry& entry, Words& words);
};

// The tables, each in the file that serves its functions.
std::span<const Served> collective_functions();
std::span<const Served> request_functions();
std::span<const Served> communicator_functions();
std::span<const Served> job_functions();
std::span<const Served> memory_functions();

}  // namespace ringlet::mpi
