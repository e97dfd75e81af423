#include "aggregation/bundle.hpp"

#include <sys/mman.h>

#include "compression/checksum.hpp"
#include "compression/registry.hpp"
#include "compression/residual.hpp"

namespace ringlet::aggregation {

Values::Values(DataType type, std::size_t count)
    : item_(size_of(value_type(type))),
      memory_(static_cast<std::byte*>(std::calloc(count + 1, item_))) {
  if (!memory_) throw std::bad_alloc();
  // A round fills fresh buffers, and faults on small pages would take longer than that.
  constexpr std::size_t kHugePage = 2 << 20;
  void* first = memory_.get();
  if (std::size_t bytes = count * item_; std::align(kHugePage, kHugePage, first, bytes) != nullptr)
    madvise(first, bytes, MADV_HUGEPAGE);
}

bool is_lossy(const std::string& codec) {
  return !codec.empty() && !compression_named(codec).is_lossless;
}

std::size_t state_size(const Tensor& tensor) {
  const TensorCodec* codec = compression_named(tensor.codec).for_tensors;
  return codec != nullptr ? codec->sizes(tensor.shape).state : 0;
}

Call Bundle::sum(void* values, ErrorFeedback* feedback, std::uint64_t seed) const {
  Call call = allreduce(values, values, count, type);
  call.codec = codec;
  if (!is_lossy(codec)) return call;
  call.feedback = feedback;
  call.seed = seed | 1;
  return call;
}

Call Bundle::sum_bucket(void* values, ErrorFeedback& memory, std::uint64_t seed) const {
  const Residual& kept = *Residual::of(memory);
  return sum(values, kept.feeds_back || !kept.tensors.empty() ? &memory : nullptr, seed);
}

ErrorFeedback Bundle::new_memory(std::span<const Tensor> tensors, bool feeds_back,
                                 std::uint64_t seed) const {
  ErrorFeedback memory;
  Residual& kept = *Residual::of(memory);
  kept.feeds_back = feeds_back;
  const TensorCodec* const shaped = compression_named(codec).for_tensors;
  if (shaped == nullptr) return memory;
  std::size_t state = 0;
  for (const Range& range : ranges) {
    const Tensor& tensor = tensors[range.tensor];
    kept.tensors.push_back({tensor.shape, range.count, shaped->sizes(tensor.shape),
                            mix(seed, checksum_of(tensor.name))});
    state += kept.tensors.back().sizes.state;
  }
  kept.set_state(std::vector<float>(state));
  return memory;
}

std::vector<Bundle> form_buckets(std::span<const Tensor> tensors,
                                 std::span<const std::uint32_t> order, std::size_t limit,
                                 bool widens) {
  std::vector<Bundle> buckets;
  for (const std::uint32_t index : order) {
    const Tensor& tensor = tensors[index];
    const Bundle fresh(tensor, widens);
    const auto open = std::find_if(buckets.rbegin(), buckets.rend(), [&](const Bundle& bucket) {
      return bucket.is_like(fresh) && bucket.bytes() < limit;
    });
    if (open != buckets.rend() && open->bytes() + tensor.count() * size_of(open->type) <= limit) {
      std::rotate(open.base() - 1, open.base(), buckets.end());  // It now fills last.
    } else {
      buckets.push_back(fresh);
    }
    buckets.back().add(index, 0, tensor.count());
  }
  return buckets;
}

std::vector<Fragment> form_fragments(std::span<const Tensor> tensors, std::size_t fragments,
                                     std::size_t limit) {
  std::size_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.count();

  std::vector<Fragment> result;
  std::size_t elements_left = 0;  // In the last fragment.
  std::size_t bytes_left = 0;     // In its last part.
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Tensor& tensor = tensors[index];
    const std::size_t item = size_of(value_type(tensor.type));
    for (std::size_t first = 0; first < tensor.count();) {
      if (elements_left == 0) {
        elements_left = total / fragments + (result.size() < total % fragments ? 1 : 0);
        bytes_left = 0;
        result.emplace_back();
      }
      if (bytes_left < item) {
        bytes_left = limit;
        result.back().emplace_back();
      }
      Part& part = result.back().back();
      auto bundle =
          std::ranges::find_if(part, [&](const Bundle& b) { return b.is_like(Bundle(tensor)); });
      if (bundle == part.end()) bundle = part.emplace(bundle, tensor);

      const std::size_t count =
          std::min({tensor.count() - first, elements_left, bytes_left / item});
      bundle->add(index, first, count);
      first += count;
      elements_left -= count;
      bytes_left -= count * item;
    }
  }
  if (result.empty()) result.push_back({Part()});  // A rank's shards may all be empty.
  return result;
}

}  // namespace ringlet::aggregation
