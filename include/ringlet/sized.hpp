// Lets input structs such as Call gain fields without breaking programs that are already built.
// Inline functions pass each struct to the library with its size, so programs need not use anything
// in this header. Fields that an older program lacks get their defaults. A newer program's larger
// struct is refused with ErrorCode::invalid_argument.
//
// The input structs are those in the inline namespace RINGLET_INPUTS. Other types never grow.
// Three rules apply to input structs:
// - Include the header to name one. A forward declaration declares a different type.
// - Do not take one apart with a structured binding, which stops compiling when a field is added.
// - If two of your binaries pass them to each other, build both with the same headers. Otherwise a
//   function with such a struct in its signature fails to link.
//
// C++ binaries need libstdc++ with its C++11 ABI.
#pragma once

#include <cstddef>
#include <span>

/// The inline namespace of the input structs. It gets the next number when one of them grows, so
/// that code compiled for different sizes shares no inline function or template instance.
#define RINGLET_INPUTS inputs_1

namespace ringlet {

// The ABI tag also changes the mangled names of functions that only return an input struct.
inline namespace RINGLET_INPUTS __attribute__((abi_tag)) {}

/// A view of a program's input structs. It is untyped, because an exported symbol that named such a
/// struct would change when the struct grows.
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
