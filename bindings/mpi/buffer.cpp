#include "bindings/mpi/buffer.hpp"

#include <numeric>

#include "bindings/mpi/job.hpp"
#include "collectives/call/host_memory.hpp"

namespace ringlet::mpi {

bool Argument::valid() const {
  if (address == MPI_IN_PLACE || count < 0) return false;
  for (int block = 0; block < (counts ? blocks : 1); ++block) {
    if (count_of(block) < 0 || (count_of(block) > 0 && type_of(block) == MPI_DATATYPE_NULL))
      return false;
  }
  return true;
}

// Addresses are added as integers, since the buffer may be MPI_BOTTOM and displacements negative.
Buffer::Buffer(const Argument& argument, bool needs_copy)
    : originals_(argument.blocks), bytes_(argument.blocks), offsets_(argument.blocks) {
  TypeInfo info;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  std::int64_t before = 0;
  std::uintptr_t lowest = UINTPTR_MAX;
  bool is_dense = true;
  for (int block = 0; block < argument.blocks; ++block) {
    const std::int64_t count = argument.count_of(block);
    if (count == 0) continue;
    if (argument.type_of(block) != type) info = info_of(type = argument.type_of(block));
    const std::int64_t place = argument.displacements ? argument.displacements[block] : before;
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(argument.address) +
                                   place * (argument.types ? 1 : info.extent);
    before += count;
    if (info.size == 0) continue;
    originals_[block] = {address, static_cast<std::size_t>(count), type};
    bytes_[block] = count * info.size;
    lowest = std::min(lowest, address);
    is_dense &= info.dense;
  }
  if (lowest == UINTPTR_MAX) return;

  data_ = reinterpret_cast<std::byte*>(lowest);
  is_on_device_ =
      is_dense && data_ != nullptr &&
      !(job().minds_devices ? HostMemory::is_readable(data_) : HostMemory::holds(data_));
  if (is_dense && !is_on_device_ && !needs_copy) {
    for (int block = 0; block < argument.blocks; ++block)
      offsets_[block] = bytes_[block] == 0 ? 0 : originals_[block].address - lowest;
    return;
  }
  std::exclusive_scan(bytes_.begin(), bytes_.end(), offsets_.begin(), std::size_t{0});
  copy_ = std::make_unique_for_overwrite<std::byte[]>(offsets_.back() + bytes_.back());
  data_ = copy_.get();
}

Buffer::~Buffer() {
  for (MPI_Datatype& type : kept_) PMPI_Type_free(&type);
}

void Buffer::load(int number) const {
  if (copy_) convert(Direction::pack, originals_[number], block(number), is_on_device_);
}

void Buffer::load() const {
  for (int number = 0; copy_ && number < std::ssize(bytes_); ++number) load(number);
}

void Buffer::store() const {
  for (int number = 0; copy_ && number < std::ssize(bytes_); ++number)
    convert(Direction::unpack, originals_[number], block(number), is_on_device_);
}

// A contiguous type of one element stands in for MPI_Type_dup, which would run the callbacks of the
// type's attributes.
void Buffer::keep_types() {
  MPI_Datatype last = MPI_DATATYPE_NULL;
  for (Elements& original : originals_) {
    if (!copy_ || original.count == 0) continue;
    if (std::exchange(last, original.type) != original.type) {
      PMPI_Type_contiguous(1, original.type, &kept_.emplace_back());
      PMPI_Type_commit(&kept_.back());
    }
    original.type = kept_.back();
  }
}

}  // namespace ringlet::mpi
