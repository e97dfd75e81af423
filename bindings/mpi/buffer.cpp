#include "bindings/mpi/buffer.hpp"

#include <algorithm>

namespace ringlet::mpi {

bool Argument::valid() const {
  if (type == MPI_DATATYPE_NULL || address == MPI_IN_PLACE || count < 0) return false;
  return counts == nullptr || *std::min_element(counts, counts + blocks) >= 0;
}

Buffer::Buffer(const Argument& argument)
    : argument_(argument),
      info_(info_of(argument.type)),
      data_(static_cast<std::byte*>(const_cast<void*>(argument.address))) {
  if (argument.counts != nullptr) list_blocks();
  if (info_.dense) return;
  const int last = argument.blocks - 1;
  copy_ = std::make_unique_for_overwrite<std::byte[]>(
      (counts_.empty() ? last * bytes_in(0) : offsets_[last]) + bytes_in(last));
  data_ = copy_.get();
}

// Displacements may be negative, and offsets may not.
void Buffer::list_blocks() {
  const int blocks = argument_.blocks;
  const int* displacements = argument_.displacements;
  const MPI_Aint lowest = std::min(0, *std::min_element(displacements, displacements + blocks));
  if (lowest < 0) data_ += lowest * info_.extent;
  counts_.resize(blocks);
  offsets_.resize(blocks);
  std::size_t total = 0;
  for (int block = 0; block < blocks; ++block) {
    offsets_[block] = info_.dense ? (displacements[block] - lowest) * info_.size : total;
    total += counts_[block] = bytes_in(block);
  }
}

// By integers, since the address may be MPI_BOTTOM.
std::byte* Buffer::original(int block) const {
  const MPI_Aint elements = argument_.counts != nullptr ? argument_.displacements[block]
                                                        : MPI_Aint{block} * argument_.count;
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::intptr_t>(argument_.address) +
                                      elements * info_.extent);
}

void Buffer::load(int number) const {
  if (copy_) pack(original(number), count_of(number), argument_.type, block(number));
}

void Buffer::load() const {
  for (int number = 0; copy_ && number < argument_.blocks; ++number) load(number);
}

void Buffer::store() const {
  for (int number = 0; copy_ && number < argument_.blocks; ++number) {
    unpack(block(number), original(number), count_of(number), argument_.type);
  }
}

}  // namespace ringlet::mpi
