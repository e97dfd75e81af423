// The handles, and checks of what a C caller passes.
#pragma once

#include <ringlet/ringlet.h>
#include <ringlet/ringlet.hpp>

#include <algorithm>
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

template <class T, class Value>
void give(T* place, Value value) {
  if (place != nullptr) *place = static_cast<T>(value);
}

template <class Field, class Value>
void set_unless_zero(Field& field, Value value) {
  if (value != Value{}) field = value;
}

inline void set_limit(std::chrono::milliseconds& limit, std::int64_t ms, const char* field) {
  if (ms < RINGLET_NO_LIMIT) {
    fail(ErrorCode::invalid_argument, "{} is {}; for none, pass RINGLET_NO_LIMIT", field, ms);
  }
  if (ms != 0) limit = std::chrono::milliseconds(ms == RINGLET_NO_LIMIT ? 0 : ms);
}

inline void check_hook(int result, ErrorCode code, const char* hook) {
  if (result != 0) fail(code, "the program's {} callback returned {}", hook, result);
}

/// Gives the caller a handle to what `make` returns, or null if it throws.
template <class Handle, class Make>
void hand_out(Handle** place, const Make& make) {
  *required(place, "place for the new handle") = nullptr;
  *place = new Handle{make()};
}

// A struct that may grow comes with the size that it had when the caller was compiled. Zero is the
// default of every later field. No struct ends in padding, which could be mistaken for such a
// field.

template <class Struct>
void check_size(std::size_t size) {
  constexpr std::size_t kLargest = 4096;
  if (size == 0 || size % alignof(Struct) != 0 || size > kLargest) {
    fail(ErrorCode::invalid_argument,
         "no version of the struct has {} bytes; in Ringlet {} it has {}", size, version(),
         sizeof(Struct));
  }
}

/// Item `index` of the caller's array. Fields that the caller lacks are zero, and those that we
/// lack must be.
template <class Struct>
Struct read_sized(const Struct* items, std::size_t size, std::size_t index = 0) {
  if (size == sizeof(Struct)) [[likely]] {
    return items[index];
  }
  check_size<Struct>(size);
  const char* given = reinterpret_cast<const char*>(items) + index * size;
  const std::size_t known = std::min(size, sizeof(Struct));
  if (std::any_of(given + known, given + size, [](char byte) { return byte != 0; })) {
    fail(ErrorCode::invalid_argument,
         "the program sets a field that Ringlet {} lacks, past byte {} of a struct; it needs the "
         "later version that it was built for",
         version(), known);
  }
  Struct item{};
  std::memcpy(&item, given, known);
  return item;
}

/// Fills the caller's struct. Fields that we lack become zero.
template <class Struct>
void write_sized(const Struct& item, Struct* place, std::size_t size) {
  check_size<Struct>(size);
  std::memset(place, 0, size);
  std::memcpy(place, &item, std::min(size, sizeof item));
}

/// Zeroed room for a struct that is lent to the caller, whose own may be the larger.
template <class Struct>
std::vector<Struct> room_for(std::size_t size) {
  check_size<Struct>(size);
  std::vector<Struct> room(size / sizeof(Struct) + 1);
  std::memset(room.data(), 0, room.size() * sizeof(Struct));  // Their padding too.
  return room;
}

}  // namespace ringlet::c
