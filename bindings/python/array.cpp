#include "bindings/python/array.hpp"

#include <cstring>

#include "bindings/python/interpreter.hpp"

namespace ringlet::python {
namespace {

using Code = nb::dlpack::dtype_code;

[[noreturn]] void refuse_read_only() {
  refuse("the output is read-only; pass a writable array as `out`");
}

[[noreturn]] void refuse_type(nb::handle object) {
  const nb::str name(nb::getattr(object, "dtype", object.type()));
  refuse(std::string("the element type ") + name.c_str() +
         " is not supported; to move it, view it as uint8");
}

std::optional<DataType> type_for(Code code, std::size_t bytes) {
  using enum DataType;
  const auto among = [&](std::initializer_list<DataType> types) -> std::optional<DataType> {
    for (const DataType type : types) {
      if (size_of(type) == bytes) return type;
    }
    return std::nullopt;
  };
  switch (code) {
    case Code::Bool: return among({boolean});
    case Code::Int: return among({i8, i16, i32, i64});
    case Code::UInt: return among({u8, u16, u32, u64});
    case Code::Float: return among({f16, f32, f64});
    case Code::Bfloat: return among({bf16});
    case Code::Complex: return among({c64, c128});
    default: return std::nullopt;
  }
}

/// `format` is in the notation of Python's struct module.
std::optional<DataType> type_for(std::string_view format, std::size_t bytes) {
  if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
  if (format == "Zf" || format == "Zd") return type_for(Code::Complex, bytes);
  const auto among = [&](const char* letters) {
    return format.size() == 1 && format.find_first_of(letters) == 0;
  };
  if (among("efd")) return type_for(Code::Float, bytes);
  if (among("bhilqn")) return type_for(Code::Int, bytes);
  if (among("cBHILQN")) return type_for(Code::UInt, bytes);
  if (among("?")) return type_for(Code::Bool, bytes);
  return std::nullopt;
}

/// Uses call_python, because str() of a NumPy dtype runs Python code.
bool is_bfloat16(nb::handle object) {
  const nb::str wanted("bfloat16");
  const nb::tuple type = nb::make_tuple(nb::getattr(object, "dtype", nb::none()));
  return call_python(wanted.type(), type).equal(wanted);
}

nb::object export_dlpack(nb::handle object) {
  const nb::object method = object.attr("__dlpack__");
  const nb::dict keywords;
  keywords["max_version"] = nb::make_tuple(1, 0);  // Only this can say "read-only".
  try {
    return call_python(method, nb::tuple(), keywords);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return call_python(method);
}

}  // namespace

template <class Visit>
void Array::for_each_run(Visit visit) const {
  std::byte* packed = copy_.get();
  const auto walk = [&](const auto& self, std::size_t depth, std::byte* at) -> void {
    if (depth == 0) return visit(at, std::exchange(packed, packed + run_));
    const Axis axis = axes_[depth - 1];
    for (std::ptrdiff_t i = 0; i < axis.length; ++i) self(self, depth - 1, at + i * axis.stride);
  };
  walk(walk, axes_.size(), first_);
}

Array::Array(nb::handle object, Access access) : access_(access), count_(1) {
  if (!borrow_buffer(object)) borrow_dlpack(object);
  const std::size_t alignment = std::min(size_of(type_), alignof(double));
  const bool aligned = reinterpret_cast<std::uintptr_t>(first_) % alignment == 0;
  if (count_ == 0 || (axes_.empty() && aligned)) return;

  for (const Axis& axis : axes_) {
    if (access == write && axis.stride == 0) refuse("the output's elements share memory");
  }
  // Outputs are read too, since a call may leave part of one as it was.
  copy_ = std::make_unique_for_overwrite<std::byte[]>(count_ * size_of(type_));
  for_each_run([&](const std::byte* run, std::byte* packed) { std::memcpy(packed, run, run_); });
}

Array Array::view(nb::handle object, Access access) {
  Array array;
  array.access_ = access;
  array.count_ = 1;
  array.is_view_ = true;
  if (!array.borrow_buffer(object)) array.borrow_dlpack(object);
  return array;
}

void Array::write_back() const {
  if (!copy_ || access_ == read) return;
  for_each_run([&](std::byte* run, const std::byte* packed) { std::memcpy(run, packed, run_); });
}

void Array::Release::operator()(Py_buffer* buffer) const {
  PyBuffer_Release(buffer);
  delete buffer;
}

bool Array::borrow_buffer(nb::handle object) {
  if (PyObject_CheckBuffer(object.ptr()) == 0) return false;
  auto view = std::make_unique<Py_buffer>();
  const auto get = [&](int flags) {
    if (PyObject_GetBuffer(object.ptr(), view.get(), flags) == 0) return true;
    PyErr_Clear();
    return false;
  };
  // The buffer protocol has no format for bf16, but NumPy exports it if we ask for no format.
  const bool has_format = get(PyBUF_RECORDS_RO);
  if (!has_format && !get(PyBUF_STRIDES)) {
    // A JAX bf16 array gets here. It is immutable, though its DLPack export does not say so.
    if (access_ == write) refuse_read_only();
    return false;
  }
  buffer_.reset(view.release());
  if (access_ == write && buffer_->readonly != 0) refuse_read_only();

  std::optional<DataType> type;
  if (has_format) {
    type = type_for(buffer_->format != nullptr ? buffer_->format : "B", buffer_->itemsize);
  } else if (is_bfloat16(object)) {
    type = type_for(Code::Bfloat, buffer_->itemsize);
  }
  if (!type) refuse_type(object);
  type_ = *type;
  first_ = static_cast<std::byte*>(buffer_->buf);
  run_ = buffer_->itemsize;
  for (int i = buffer_->ndim - 1; i >= 0; --i) {
    add_axis({buffer_->shape[i], buffer_->strides != nullptr ? buffer_->strides[i] : run_});
  }
  return true;
}

void Array::borrow_dlpack(nb::handle object) {
  if (!nb::hasattr(object, "__dlpack__")) {
    throw nb::type_error(
        (std::string("expected an array, with the buffer protocol or DLPack, not ") +
         nb::inst_name(object).c_str())
            .c_str());
  }
  const nb::object capsule = export_dlpack(object);
  if (access_ == read) {
    tensor_ = nb::cast<nb::ndarray<nb::ro>>(capsule, false);
  } else if (nb::ndarray<> writable; nb::try_cast(capsule, writable, false)) {
    tensor_ = nb::ndarray<nb::ro>(writable);
  } else {
    refuse_read_only();
  }
  if (tensor_.device_type() != nb::device::cpu::value) refuse("the array is not in host memory");

  const auto type = type_for(static_cast<Code>(tensor_.dtype().code), tensor_.dtype().bits / 8);
  if (!type || tensor_.dtype().lanes != 1) refuse_type(object);
  type_ = *type;
  first_ = static_cast<std::byte*>(const_cast<void*>(tensor_.data()));
  const auto item = run_ = static_cast<std::ptrdiff_t>(size_of(type_));
  for (std::size_t i = tensor_.ndim(); i-- > 0;) {
    add_axis({static_cast<std::ptrdiff_t>(tensor_.shape(i)), tensor_.stride(i) * item});
  }
}

/// Called from the innermost axis outward.
void Array::add_axis(Axis axis) {
  count_ *= axis.length;
  if (is_view_) {
    shape_.insert(shape_.begin(), axis.length);
    strides_.insert(strides_.begin(), axis.stride);
  }
  if (axis.length == 1) return;
  if (axes_.empty() && axis.stride == run_) {
    run_ *= axis.length;
  } else {
    axes_.push_back(axis);
  }
}

}  // namespace ringlet::python
