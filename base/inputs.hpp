// Reads the input structs of a program that may have been compiled when they had fewer fields.
//
// To give Call a field `priority`:
// 1. Add it after the last field, with a default that keeps the earlier behaviour:
//    `std::int64_t priority = 0;`. The struct must not end in padding, where a later field would
//    not change its size. So end it with a field of 8 bytes or a multiple, aligned to at most 8.
// 2. Add its name to the struct's RINGLET_FIELDS list, here or in the inputs.hpp of aggregation/,
//    team/ or sharding/. The build fails without this step.
// 3. Name it in the struct's ENDS_WITH line in tests/packaging/layouts.cpp.
// 4. Raise the number in RINGLET_INPUTS, in <ringlet/sized.hpp>, unless it has risen since the last
//    release.
// 5. For C, add a field at the end of ringlet_call, with zero as its default. Name it in that
//    struct's ENDS_WITH line, and convert it in bindings/c/.
//
// The exported symbols and bindings/released/ stay as they are. An older program's arrays() drops
// any new field of Tensor, so restore must work without that field.
//
// No exported function takes or returns an input struct. A new function that takes one is inline,
// and passes SizedInput::of(argument) to an exported function, which reads it through Current or
// CurrentSpan. These may hold a copy, so a reference to the struct must not outlive them.
//
// Only input structs may grow. Other public types keep their layout, no public class gains a
// virtual function, and enumerations gain values only at their ends.
#pragma once

#include <ringlet/cluster.hpp>

#include <tuple>

#include "base/error.hpp"

namespace ringlet {

/// Ties all the fields of an input struct, so a new field does not compile until it is listed.
template <class Struct>
auto fields_of(Struct& whole);

#define RINGLET_FIELDS(Struct, ...)      \
  template <>                            \
  inline auto fields_of(Struct& whole) { \
    auto& [__VA_ARGS__] = whole;         \
    return std::tie(__VA_ARGS__);        \
  }

RINGLET_FIELDS(Call, collective, input, output, count, type, op, scale, root, tag, input_layout,
               output_layout, destinations, algorithm, codec, feedback, seed, inputs)
RINGLET_FIELDS(Options, name, timeout, peer_timeout, while_waiting, sums)
RINGLET_FIELDS(Store, set, get)
RINGLET_FIELDS(Blueprint, hosts, ranks_per_host, slices, pod, topology, profile, machine)

inline void check_input_size(std::size_t given, std::size_t ours) {
  if (given > ours)
    fail(ErrorCode::invalid_argument, "the program was built for a later version than Ringlet {}",
         RINGLET_VERSION);
}

/// Copies the fields that the program's struct number `index` has. The others keep their defaults.
template <class Struct>
[[gnu::noinline]] void copy_input(SizedInput given, std::size_t index, Struct& copy) {
  check_input_size(given.size, sizeof(Struct));
  const char* const source = static_cast<const char*>(given.data) + index * given.size;
  const auto take = [&]<class Field>(Field& field) {
    const std::size_t offset = reinterpret_cast<char*>(&field) - reinterpret_cast<char*>(&copy);
    if (offset < given.size) field = *reinterpret_cast<const Field*>(source + offset);
  };
  std::apply([&](auto&... fields) { (take(fields), ...); }, fields_of(copy));
}

/// A program's struct with today's fields: the struct itself if it has them all, or else a copy
/// that lasts as long as this object.
template <class Struct>
class Current {
 public:
  explicit Current(SizedInput given) : given_(static_cast<const Struct*>(given.data)) {
    if (given.size != sizeof(Struct)) [[unlikely]]
      copy_input(given, 0, copy_.emplace());
  }
  const Struct& operator*() const { return copy_ ? *copy_ : *given_; }

 private:
  const Struct* given_;
  std::optional<Struct> copy_;
};

/// The same for a span, whose stride is the program's size.
template <class Struct>
class CurrentSpan {
 public:
  explicit CurrentSpan(SizedInput given)
      : given_(given), copies_(given.size == sizeof(Struct) ? 0 : given.count) {
    for (std::size_t i = 0; i < copies_.size(); ++i) copy_input(given, i, copies_[i]);
  }
  std::span<const Struct> operator*() const {
    return {copies_.empty() ? static_cast<const Struct*>(given_.data) : copies_.data(),
            given_.count};
  }

 private:
  SizedInput given_;
  std::vector<Struct> copies_;
};

}  // namespace ringlet
