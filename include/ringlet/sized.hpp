// How input structs such as Call reach the library, so that later versions can give them more
// fields. Inline functions pass each struct with its size, so a program names nothing here.
#pragma once

#include <cstddef>
#include <span>

/// The inline namespace of the input structs. It gets the next number when one of them grows, so
/// that code compiled for different sizes shares no inline function or template instance.
#define RINGLET_INPUTS inputs_1

namespace ringlet {

// The tag also sets apart the functions that only return such a struct.
inline namespace RINGLET_INPUTS __attribute__((abi_tag)) {}

/// A program's input structs. It has no type, since the library's symbols must not name one.
struct SizedInput {
  template <class Struct>
  static constexpr SizedInput of(const Struct& one) {
    return {&one, sizeof(Struct), 1};
  }
  template <class Struct>
  static constexpr SizedInput of(std::span<const Struct> several) {
    return {several.data(), sizeof(Struct), several.size()};
  }

  const void* data;
  std::size_t size;  ///< Of one struct, when the program was compiled.
  std::size_t count;
};

}  // namespace ringlet
