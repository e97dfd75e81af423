#include "aggregation/bundle.hpp"

namespace ringlet::aggregation {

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
  return result;
}

}  // namespace ringlet::aggregation
