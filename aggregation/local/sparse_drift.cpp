#include "aggregation/local/sparse_drift.hpp"

#include "compression/codecs/codecs.hpp"

namespace ringlet::aggregation {
namespace {

/// Calls `visit(at, place, count)` for runs that cover the range. They lie at `at` in the bundle,
/// and at `place` in the order that the codec sees: a matrix's squares of 64 x 64, then the rest.
template <class Visit>
void in_squares(const Tensor& tensor, const Range& range, const Visit& visit) {
  constexpr std::size_t kSide = 64;
  const std::size_t width = tensor.shape.size() < 2 ? 1 : tensor.count() / tensor.shape[0];
  const std::size_t head = std::min((width - range.first % width) % width, range.count);
  const std::size_t columns = width - width % kSide;
  const std::size_t rows = columns == 0 ? 0 : (range.count - head) / width / kSide * kSide;
  std::size_t place = 0;
  const auto next = [&](std::size_t at, std::size_t count) {
    visit(range.offset + at, std::exchange(place, place + count), count);
  };
  for (std::size_t top = 0; top < rows; top += kSide) {
    for (std::size_t left = 0; left < columns; left += kSide) {
      for (std::size_t row = top; row < top + kSide; ++row) next(head + row * width + left, kSide);
    }
  }
  next(0, head);
  for (std::size_t row = 0; row < rows; ++row) next(head + row * width + columns, width - columns);
  next(head + rows * width, range.count - head - rows * width);
}

}  // namespace

template <class Visit>
void SparseDrift::for_ranges(const Visit& visit) const {
  std::size_t offset = 0;
  for (const Range& range : bundle_.ranges) {
    const std::size_t bytes = codec_->max_bytes(range.count);
    with_value_type(bundle_.type, [&]<class T>(T zero) { visit(zero, range, offset, bytes); });
    offset += bytes;
  }
}

SparseDrift::SparseDrift(std::span<const Tensor> tensors, const Bundle& bundle, const Values& drift,
                         int keep)
    : tensors_(tensors), bundle_(bundle), codec_(make_block_topk(keep)) {
  std::vector<float> ordered;
  for_ranges([&]<class T>(T, const Range& range, std::size_t offset, std::size_t bytes) {
    ordered.resize(range.count);
    in_squares(tensors_[range.tensor], range, [&](auto at, auto place, auto count) {
      std::copy_n(drift.at<T>(at), count, ordered.data() + place);
    });
    own_.resize(offset + bytes);
    codec_->encode(ordered, &own_[offset], 0);
  });
}

Call SparseDrift::gather(int ranks) {
  all_.resize(own_.size() * ranks);
  return all_gather(own_.data(), all_.data(), own_.size(), DataType::byte);
}

void SparseDrift::decode(const Values& drift) {
  sum_ = Values(bundle_.type, bundle_.count);
  std::vector<float> own, all;
  for_ranges([&]<class T>(T, const Range& range, std::size_t offset, std::size_t bytes) {
    own.resize(range.count);
    all.assign(range.count, 0);
    codec_->decode({&own_[offset], bytes}, own, 0);
    for (std::size_t at = offset; at < all_.size(); at += own_.size())
      codec_->decode_add({&all_[at], bytes}, all, 0);
    in_squares(tensors_[range.tensor], range, [&](auto at, auto place, auto count) {
      std::copy_n(all.data() + place, count, sum_.at<T>(at));
      std::transform(drift.at<T>(at), drift.at<T>(at + count), own.data() + place, drift.at<T>(at),
                     std::minus());
    });
  });
}

}  // namespace ringlet::aggregation
