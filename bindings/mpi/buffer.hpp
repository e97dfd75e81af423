// One of an MPI call's buffers, as the plain bytes that Ringlet moves.
//
// Ranks may describe the same bytes with different datatypes, so a rank whose type has gaps cannot
// leave the call to MPI. It packs its data into a copy instead.
#pragma once

#include <ringlet/call.hpp>

#include <memory>

#include "bindings/mpi/datatypes.hpp"

namespace ringlet::mpi {

/// A buffer as the program passed it: equal blocks, or else listed ones.
struct Argument {
  const void* address = nullptr;
  MPI_Datatype type = MPI_BYTE;
  int count = 0;
  int blocks = 1;
  const int* counts = nullptr;
  const int* displacements = nullptr;

  /// MPI is left to refuse one that is not.
  bool valid() const;
};

inline Argument listed(const void* address, MPI_Datatype type, const int* counts,
                       const int* displacements) {
  return {address, type,   counts != nullptr && displacements != nullptr ? 0 : -1,
          1,       counts, displacements};
}

class Buffer {
 public:
  explicit Buffer(const Argument& argument);

  std::byte* data() const { return data_; }
  Layout layout() const { return {counts_, offsets_}; }
  std::size_t bytes_in(int block) const { return count_of(block) * info_.size; }
  std::byte* block(int block) const {
    return data_ + (counts_.empty() ? block * bytes_in(0) : offsets_[block]);
  }

  /// From the program's memory to the copy, and back, if there is one.
  void load(int number) const;
  void load() const;
  void store() const;

 private:
  std::size_t count_of(int block) const {
    return argument_.counts != nullptr ? argument_.counts[block] : argument_.count;
  }
  std::byte* original(int block) const;
  void list_blocks();

  const Argument& argument_;
  TypeInfo info_;
  std::byte* data_;
  std::unique_ptr<std::byte[]> copy_;
  std::vector<std::size_t> counts_;
  std::vector<std::size_t> offsets_;
};

}  // namespace ringlet::mpi
