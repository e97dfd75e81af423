// The handles, and checks of what a C caller passes.
#pragma once

#include <ringlet/ringlet.h>
#include <ringlet/ringlet.hpp>

#include <cstring>

#include "base/error.hpp"

struct ringlet_communicator {
  ringlet::Communicator value;
};
struct ringlet_request {
  ringlet::Request value;
};
struct ringlet_persistent {
  ringlet::Persistent value;
};

namespace ringlet::c {

template <class T>
T* required(T* pointer, const char* what) {
  if (pointer == nullptr) fail(ErrorCode::invalid_argument, "the {} is null", what);
  return pointer;
}

inline auto& unwrap(ringlet_communicator* handle) {
  return required(handle, "communicator")->value;
}
inline auto& unwrap(const ringlet_communicator* handle) {
  return required(handle, "communicator")->value;
}
inline auto& unwrap(ringlet_request* handle) { return required(handle, "request")->value; }
inline auto& unwrap(ringlet_persistent* handle) {
  return required(handle, "persistent call")->value;
}

/// Gives the caller a handle to what `make` returns, or null if it throws.
template <class Handle, class Make>
void hand_out(Handle** place, const Make& make) {
  *required(place, "place for the new handle") = nullptr;
  *place = new Handle{make()};
}

/// Item `index` of an array of structs that had `size` bytes when the caller was compiled. Fields
/// added since then are zero. So that this holds, a struct never ends in padding.
template <class Struct>
Struct read_sized(const Struct* items, std::size_t size, std::size_t index = 0) {
  if (size == sizeof(Struct)) [[likely]] {
    return items[index];
  }
  if (size == 0 || size > sizeof(Struct)) {
    fail(ErrorCode::invalid_argument,
         "a struct has {} bytes, but {} in Ringlet {}; was the program built for a later version?",
         size, sizeof(Struct), version());
  }
  Struct item{};
  std::memcpy(&item, reinterpret_cast<const char*>(items) + index * size, size);
  return item;
}

}  // namespace ringlet::c
