// What MPI's datatypes and operators are to Ringlet.
#pragma once

#include <mpi.h>
#include <ringlet/types.hpp>

namespace ringlet::mpi {

struct Reduction {
  DataType type;
  Op op;
};

/// Empty unless both are predefined, MPI allows the pair, and Ringlet has it.
std::optional<Reduction> reduction_for(MPI_Datatype type, MPI_Op op);

struct TypeInfo {
  std::size_t size = 0;  ///< The bytes of data in an element.
  MPI_Aint extent = 0;
  bool dense = false;  ///< An array of it is just its data, in order.
};

/// The size of a common predefined type, or zero for any other type.
std::size_t predefined_size(MPI_Datatype type);
/// The type must not be null.
TypeInfo info_of(MPI_Datatype type);

/// An array of `count` elements in the program's memory.
struct Elements {
  std::uintptr_t address = 0;
  std::size_t count = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;
};

enum class Direction : std::uint8_t { pack, unpack };

/// Packs the elements into `data` with no gaps, or unpacks them. Where all hosts have one byte
/// order, the packed form is the same as MPI_PACKED.
void convert(Direction direction, const Elements& elements, std::byte* data, bool is_on_device);

}  // namespace ringlet::mpi
