#include "aggregation/tensor.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <cstring>

#include "base/error.hpp"
#include "collectives/call/host_memory.hpp"
#include "compression/convert.hpp"
#include "kernels/copy.hpp"

namespace ringlet::aggregation {
namespace {

constexpr std::size_t kMostAxes = 64;
constexpr std::size_t kMostElements = std::size_t{1} << 48;

bool is_packed(const Tensor& tensor) {
  auto stride = static_cast<std::ptrdiff_t>(size_of(tensor.type));
  for (std::size_t axis = tensor.strides.size(); axis-- > 0;) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= static_cast<std::ptrdiff_t>(tensor.shape[axis]);
  }
  return true;
}

/// Calls `copy(place, packed offset, bytes)` for each run of the range that lies together.
template <class Copy>
void for_each_run(const Tensor& tensor, std::size_t first, std::size_t count, const Copy& copy) {
  if (count == 0) return;
  auto* const data = static_cast<std::byte*>(tensor.data);
  const std::size_t item = size_of(tensor.type);
  if (is_packed(tensor)) return copy(data + first * item, 0, count * item);

  const std::size_t width = tensor.shape.back();
  const std::ptrdiff_t stride = tensor.strides.back();
  for (std::size_t done = 0; done < count;) {
    std::byte* place = data;
    for (std::size_t axis = tensor.shape.size(), rest = first + done; axis-- > 0;) {
      place += static_cast<std::ptrdiff_t>(rest % tensor.shape[axis]) * tensor.strides[axis];
      rest /= tensor.shape[axis];
    }
    const std::size_t row = std::min(width - (first + done) % width, count - done);
    const auto one_by_one = [&](auto bytes) {
      for (std::size_t i = 0; i < row; ++i)
        copy(place + static_cast<std::ptrdiff_t>(i) * stride, (done + i) * bytes, bytes);
    };
    if (stride == static_cast<std::ptrdiff_t>(item)) {
      copy(place, done * item, row * item);
    } else if (item == sizeof(float)) {  // With a constant size, a copy is one move.
      one_by_one(std::integral_constant<std::size_t, sizeof(float)>());
    } else {
      one_by_one(item);
    }
    done += row;
  }
}

using Halves = std::array<std::byte, kBlock * size_of(DataType::f16)>;

}  // namespace

std::string form_of(const Tensor& tensor) {
  return fmt::format("{} [{}]", name_of(tensor.type), fmt::join(tensor.shape, ", "));
}

void check_view(const Tensor& tensor) {
  const auto refuse = [&](std::string_view why) {
    fail(ErrorCode::invalid_argument, "the tensor \"{}\" {}", tensor.name, why);
  };
  if (tensor.type > DataType::c128) refuse("has no known type");
  if (tensor.shape.size() > kMostAxes) refuse("has more than 64 axes");
  if (!tensor.strides.empty() && tensor.strides.size() != tensor.shape.size())
    refuse("needs a stride for each axis, or none");
  std::size_t count = 1;
  for (const std::size_t length : tensor.shape) {
    if (__builtin_mul_overflow(count, length, &count) || count > kMostElements)
      refuse("has more than 2^48 elements");
  }
}

void check_data(const Tensor& tensor) {
  if (tensor.count() == 0) return;
  if (tensor.data == nullptr)
    fail(ErrorCode::invalid_argument, "the tensor \"{}\" has no data", tensor.name);
  if (!HostMemory::holds(tensor.data))
    fail(ErrorCode::invalid_argument, "the tensor \"{}\" is not in host memory", tensor.name);
}

void claim(Claims& claims, std::string_view name, const Tensor& tensor) {
  if (tensor.count() == 0) return;
  if (const auto [owner, is_new] = claims.emplace(tensor.data, name); !is_new) {
    fail(ErrorCode::invalid_argument, "the tensors \"{}\" and \"{}\" are one array; give it once",
         owner->second, name);
  }
}

bool holds_values(const Tensor& tensor) {
  return tensor.type == value_type(tensor.type) && is_packed(tensor) &&
         reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.type) == 0;
}

void read_elements(const Tensor& tensor, std::size_t first, std::size_t count, void* packed) {
  for_each_run(tensor, first, count, [&](const std::byte* place, std::size_t at, auto bytes) {
    std::byte* const to = static_cast<std::byte*>(packed) + at;
    if (to != place) copy_bytes(place, bytes, to);
  });
}

void write_elements(const Tensor& tensor, std::size_t first, std::size_t count,
                    const void* packed) {
  for_each_run(tensor, first, count, [&](std::byte* place, std::size_t at, auto bytes) {
    const std::byte* const from = static_cast<const std::byte*>(packed) + at;
    if (from != place) copy_bytes(from, bytes, place);
  });
}

void copy_elements(const Tensor& from, const Tensor& to) {
  const std::size_t count = from.count();
  std::array<std::byte, kBlock * size_of(DataType::c128)> block;
  for (std::size_t first = 0; first < count; first += kBlock) {
    read_elements(from, first, std::min(kBlock, count - first), block.data());
    write_elements(to, first, std::min(kBlock, count - first), block.data());
  }
}

void read_values(const Tensor& tensor, std::size_t first, std::size_t count, void* values) {
  if (tensor.type == value_type(tensor.type)) return read_elements(tensor, first, count, values);
  Halves halves;
  for (std::size_t done = 0; done < count; done += kBlock) {
    const std::size_t run = std::min(kBlock, count - done);
    read_elements(tensor, first + done, run, halves.data());
    widen(halves.data(), tensor.type, {static_cast<float*>(values) + done, run});
  }
}

void write_values(const Tensor& tensor, std::size_t first, std::size_t count, const void* values) {
  if (tensor.type == value_type(tensor.type)) return write_elements(tensor, first, count, values);
  Halves halves;
  for (std::size_t done = 0; done < count; done += kBlock) {
    const std::size_t run = std::min(kBlock, count - done);
    narrow({static_cast<const float*>(values) + done, run}, tensor.type, halves.data());
    write_elements(tensor, first + done, run, halves.data());
  }
}

void round_values(DataType type, void* values, std::size_t count) {
  if (type == value_type(type)) return;
  Halves halves;
  narrow({static_cast<float*>(values), count}, type, halves.data());
  widen(halves.data(), type, {static_cast<float*>(values), count});
}

bool are_finite(DataType type, const void* values, std::size_t count) {
  if (type == DataType::f32) return all_finite({static_cast<const float*>(values), count});
  if (type != DataType::f64) {
    const std::uint16_t exponent = type == DataType::f16 ? 0x7c00 : 0x7f80;
    return std::ranges::none_of(std::span(static_cast<const std::uint16_t*>(values), count),
                                [&](std::uint16_t bits) { return (bits & exponent) == exponent; });
  }
  const std::span doubles(static_cast<const double*>(values), count);
  return std::ranges::all_of(doubles, [](double value) { return std::isfinite(value); });
}

bool stay_finite(DataType type, const void* values, std::size_t count) {
  if (type == value_type(type)) return are_finite(type, values, count);
  const float too_large = type == DataType::f16 ? 0x1.ffep15F : 0x1.ffp127F;
  int outside = 0;
  for (const float value : std::span(static_cast<const float*>(values), count))
    outside |= std::abs(value) < too_large ? 0 : 1;
  return outside == 0;
}

}  // namespace ringlet::aggregation
