// One of an MPI call's buffers, as the plain bytes that Ringlet moves.
//
// Ranks may describe the same bytes with different datatypes, so a rank whose type has gaps cannot
// leave the call to MPI. It packs its data into a copy instead.
#pragma once

#include <ringlet/call.hpp>

#include <memory>

#include "bindings/mpi/datatypes.hpp"
#include "bindings/mpi/invocation.hpp"

namespace ringlet::mpi {

/// A buffer as the program passed it: blocks of one `count`, or blocks with listed `counts`.
struct Argument {
  std::int64_t count_of(int block) const { return counts ? counts[block] : count; }
  MPI_Datatype type_of(int block) const { return types ? types[block] : type; }
  /// A call with an invalid argument is passed on, so that MPI reports the error.
  bool valid() const;

  void* address = nullptr;
  std::int64_t count = 0;  ///< Negative if a list is null.
  MPI_Datatype type = MPI_BYTE;
  Numbers counts = {};
  Numbers displacements = {};        ///< Without them, the blocks are packed.
  Handles<MPI_Datatype> types = {};  ///< With them, displacements are in bytes.
  int blocks = 1;
};

/// Once constructed, a Buffer no longer reads the program's arrays of counts and displacements.
class Buffer {
 public:
  explicit Buffer(const Argument& argument, bool needs_copy = false);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::byte* data() const { return data_; }
  /// In bytes.
  Layout layout() const { return {bytes_, offsets_}; }
  std::size_t bytes_in(int block) const { return bytes_[block]; }
  std::byte* block(int block) const { return data_ + offsets_[block]; }
  bool is_on_device() const { return is_on_device_; }

  /// `load` packs the program's data into the copy, and `store` unpacks it again. They do nothing
  /// if the buffer needs no copy.
  void load(int number) const;
  void load() const;
  void store() const;
  /// Lets the program free its datatypes before the call has ended.
  void keep_types();

 private:
  std::byte* data_ = nullptr;
  std::vector<Elements> originals_;
  std::vector<std::size_t> bytes_;
  std::vector<std::size_t> offsets_;
  std::unique_ptr<std::byte[]> copy_;
  std::vector<MPI_Datatype> kept_;
  bool is_on_device_ = false;
};

}  // namespace ringlet::mpi
