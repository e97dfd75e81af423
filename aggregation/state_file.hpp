// Named arrays in a file. Each of its sections is padded to 8 bytes, and numbers are little-endian:
//
//   "RINGLETS", the version (u32) and the index's length (u32)
//   the index: each array's name, type and shape, as base/wire.hpp packs them
//   each array's elements
//   a checksum of all that (u64)
#pragma once

#include <ringlet/aggregation.hpp>

namespace ringlet::aggregation {

/// A digest of an array's elements, as a file's checksum is made.
std::uint64_t digest_of(const Tensor& array);

/// Whatever happens, the path holds either the old file or all of the new one.
void write_state_file(const std::string& path, std::span<const Tensor> arrays);

/// A file that has been checked, mapped into memory.
class StateFile {
 public:
  explicit StateFile(const std::string& path);
  /// They are read-only.
  const std::vector<Tensor>& arrays() const { return arrays_; }

 private:
  std::shared_ptr<void> mapping_;
  std::vector<Tensor> arrays_;
};

}  // namespace ringlet::aggregation
