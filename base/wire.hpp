// Packs values into bytes for another rank. All ranks run one version on one byte order.
#pragma once

#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.hpp"

namespace ringlet {

/// Takes plain values, strings, vectors, and structs that list their members in `fields(visit)`.
class Packer {
 public:
  template <class... T>
  void operator()(const T&... values) {
    (put(values), ...);
  }
  std::string bytes;

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (requires { T::fields(value, *this); }) {
      T::fields(value, *this);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      put(static_cast<std::uint32_t>(value.size()));
      for (const auto& item : value) put(item);
    }
  }
};

/// The inverse of Packer. It checks every length.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}
  template <class... T>
  void operator()(T&... values) {
    (get(values), ...);
  }

 private:
  template <class T>
  void get(T& value) {
    if constexpr (requires { T::fields(value, *this); }) {
      T::fields(value, *this);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      need(sizeof value);
      std::memcpy(&value, rest_.data(), sizeof value);
      rest_.remove_prefix(sizeof value);
    } else {
      std::uint32_t size = 0;
      get(size);
      need(size);
      value.resize(size);
      for (auto& item : value) get(item);
    }
  }
  void need(std::size_t bytes) const {
    if (bytes > rest_.size()) fail(ErrorCode::system, "a message from another rank is cut short");
  }
  std::string_view rest_;
};

template <class... T>
std::string pack(const T&... values) {
  Packer packer;
  packer(values...);
  return std::move(packer.bytes);
}

template <class T>
T unpack(std::string_view bytes) {
  T value{};
  Unpacker{bytes}(value);
  return value;
}

}  // namespace ringlet
