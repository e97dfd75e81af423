// Reaches the elements of a tensor of any strides, counted in row-major order. Arithmetic is done
// on its values: its elements in f32, or in f64 if that is their type.
#pragma once

#include <ringlet/aggregation.hpp>

#include <algorithm>
#include <array>
#include <unordered_map>

namespace ringlet::aggregation {

constexpr DataType value_type(DataType type) {
  return type == DataType::f64 ? type : DataType::f32;
}

/// Calls `body` with a zero of the values' C++ type.
template <class Body>
void with_value_type(DataType type, const Body& body) {
  type == DataType::f64 ? body(0.0) : body(0.0F);
}

/// Such as "f32 [3, 4]".
std::string form_of(const Tensor& tensor);

/// Refuses an invalid view. Null data is allowed.
void check_view(const Tensor& tensor);
void check_data(const Tensor& tensor);
/// The names of the arrays that will be written, by their addresses.
using Claims = std::unordered_map<const void*, std::string_view>;
/// Refuses an array that has another name already, as tied weights do.
void claim(Claims& claims, std::string_view name, const Tensor& tensor);

/// Whether the elements are values already: packed, aligned and of that type.
bool holds_values(const Tensor& tensor);

void read_elements(const Tensor& tensor, std::size_t first, std::size_t count, void* packed);
void write_elements(const Tensor& tensor, std::size_t first, std::size_t count, const void* packed);
/// The tensors have one type and count.
void copy_elements(const Tensor& from, const Tensor& to);

/// These do nothing if `values` is where the elements are.
void read_values(const Tensor& tensor, std::size_t first, std::size_t count, void* values);
void write_values(const Tensor& tensor, std::size_t first, std::size_t count, const void* values);

/// This many values are converted at a time, on the stack.
inline constexpr std::size_t kBlock = 2048;

/// Lets `change(values, index, count)` rewrite a range, in one or more runs.
template <class T, class Change>
void change_values(const Tensor& tensor, std::size_t first, std::size_t count,
                   const Change& change) {
  if (holds_values(tensor)) return change(static_cast<T*>(tensor.data) + first, first, count);
  std::array<T, kBlock> block;
  for (const std::size_t end = first + count; first < end; first += kBlock) {
    const std::size_t run = std::min(kBlock, end - first);
    read_values(tensor, first, run, block.data());
    change(block.data(), first, run);
    write_values(tensor, first, run, block.data());
  }
}

/// Rounds up to kBlock values to what a tensor of this type would hold.
void round_values(DataType type, void* values, std::size_t count);
bool are_finite(DataType type, const void* values, std::size_t count);
/// Whether values are finite also when they are rounded to a tensor's type.
bool stay_finite(DataType type, const void* values, std::size_t count);

/// A plain struct as an array of bytes.
template <class Struct>
Tensor view_of(std::string name, Struct& item) {
  return {std::move(name), &item, DataType::u8, {sizeof item}};
}

/// The inverse, for an array that is known to be there with that size.
template <class Struct>
Struct struct_in(std::span<const Tensor> arrays, std::string_view name) {
  Struct item{};
  read_elements(*std::ranges::find(arrays, name, &Tensor::name), 0, sizeof item, &item);
  return item;
}

}  // namespace ringlet::aggregation
