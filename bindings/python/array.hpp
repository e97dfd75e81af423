// A Python array, as the core wants it: one run of elements, in row-major order.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <ringlet/types.hpp>

#include <memory>

namespace ringlet::python {

namespace nb = nanobind;

[[noreturn]] inline void refuse(const std::string& why) {
  throw Error(ErrorCode::invalid_argument, why);
}

/// Borrows the memory of an object with the buffer protocol or DLPack, and keeps it alive.
/// Only a strided or misaligned array is copied. Making and destroying one needs the GIL.
class Array {
 public:
  enum Access { read, write };

  /// An empty array, for a buffer that this rank does not use.
  Array() = default;
  Array(nb::handle object, Access access);
  /// For callers that follow the strides themselves. It never copies.
  static Array view(nb::handle object, Access access);

  explicit operator bool() const { return buffer_ || tensor_.is_valid(); }
  void* data() const { return copy_ ? copy_.get() : first_; }
  bool is_copy() const { return copy_ != nullptr; }
  std::size_t count() const { return count_; }
  DataType type() const { return type_; }
  /// Only a view has these. Strides are in bytes.
  const std::vector<std::size_t>& shape() const { return shape_; }
  const std::vector<std::ptrdiff_t>& strides() const { return strides_; }

  /// If data() is a copy of an output, writes the copy back to the Python array.
  void write_back() const;

 private:
  struct Axis {
    std::ptrdiff_t length;
    std::ptrdiff_t stride;  // In bytes.
  };
  struct Release {
    void operator()(Py_buffer* buffer) const;
  };

  bool borrow_buffer(nb::handle object);
  void borrow_dlpack(nb::handle object);
  void add_axis(Axis axis);
  template <class Visit>
  void for_each_run(Visit visit) const;

  std::unique_ptr<Py_buffer, Release> buffer_;
  nb::ndarray<nb::ro> tensor_;
  Access access_ = read;
  DataType type_ = DataType::byte;
  std::byte* first_ = nullptr;
  std::size_t count_ = 0;
  std::ptrdiff_t run_ = 0;  // The length of each contiguous run, in bytes.
  std::vector<Axis> axes_;  // The axes that step from run to run, innermost first.
  std::unique_ptr<std::byte[]> copy_;
  bool is_view_ = false;
  std::vector<std::size_t> shape_;
  std::vector<std::ptrdiff_t> strides_;
};

}  // namespace ringlet::python
