// Ranges of tensors, laid end to end so that they travel in one call.
#pragma once

#include <ringlet/codec.hpp>

#include <cstdlib>

#include "aggregation/tensor.hpp"

namespace ringlet::aggregation {

/// An array of values, at first zeros. A large one takes no memory until it is written.
class Values {
 public:
  Values() = default;
  Values(DataType type, std::size_t count);

  explicit operator bool() const { return memory_ != nullptr; }
  template <class T = void>
  T* at(std::size_t index = 0) const {
    return reinterpret_cast<T*>(memory_.get() + index * item_);
  }
  /// Part of it, in the shape of `tensor` and named after it.
  Tensor view(const std::string& prefix, const Tensor& tensor, std::size_t offset = 0) const {
    return {prefix + tensor.name, at(offset), value_type(tensor.type), tensor.shape};
  }

 private:
  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };
  std::size_t item_ = 0;
  std::unique_ptr<std::byte, Free> memory_;
};

/// Throws if the text names no codec.
bool is_lossy(const std::string& codec);
/// How many values a TensorCodec keeps for the tensor. Zero for other codecs.
std::size_t state_size(const Tensor& tensor);

struct Range {
  std::size_t tensor;  ///< An index.
  std::size_t first;
  std::size_t count;
  std::size_t offset;  ///< In the bundle.
};

struct Bundle {
  /// Unless it `widens` them, 16-bit tensors without a lossy codec stay as they are.
  explicit Bundle(const Tensor& like, bool widens = true)
      : type(widens || is_lossy(like.codec) ? value_type(like.type) : like.type),
        codec(like.codec) {}

  bool is_like(const Bundle& other) const { return type == other.type && codec == other.codec; }
  bool is_narrow() const { return type != value_type(type); }
  void add(std::size_t tensor, std::size_t first, std::size_t length) {
    ranges.push_back({tensor, first, length, count});
    count += length;
  }
  std::size_t bytes() const { return count * size_of(type); }
  void* at(void* values, std::size_t offset) const {
    return static_cast<std::byte*>(values) + offset * size_of(type);
  }

  /// Sums it over the ranks, in place. Equal seeds give equal random choices.
  Call sum(void* values, ErrorFeedback* feedback, std::uint64_t seed) const;
  /// The same for a bucket, whose `memory` comes from new_memory.
  Call sum_bucket(void* values, ErrorFeedback& memory, std::uint64_t seed) const;
  /// The initial value of what the codec keeps from round to round: the residual, and a
  /// TensorCodec's state.
  ErrorFeedback new_memory(std::span<const Tensor> tensors, bool feeds_back,
                           std::uint64_t seed) const;

  DataType type;
  std::string codec;
  std::size_t count = 0;
  std::vector<Range> ranges;
};

/// Whole tensors in buckets of up to `limit` bytes, which fill one after the other if the tensors
/// come in this order.
std::vector<Bundle> form_buckets(std::span<const Tensor> tensors,
                                 std::span<const std::uint32_t> order, std::size_t limit,
                                 bool widens = true);

/// What the ranks agree on at a time: a bundle for each type and codec in it.
using Part = std::vector<Bundle>;
using Fragment = std::vector<Part>;

template <class Visit>
void for_each_range(const Fragment& fragment, const Visit& visit) {
  for (const Part& part : fragment) {
    for (const Bundle& bundle : part) std::ranges::for_each(bundle.ranges, visit);
  }
}

/// Cuts the tensors into fragments of equal counts, and those into parts of up to `limit` bytes.
std::vector<Fragment> form_fragments(std::span<const Tensor> tensors, std::size_t fragments,
                                     std::size_t limit);

}  // namespace ringlet::aggregation
