// How a bundle of SparseLoCo's drifts travels: each rank's largest values go to all ranks.
#pragma once

#include <ringlet/codec.hpp>

#include "aggregation/bundle.hpp"

namespace ringlet::aggregation {

class SparseDrift {
 public:
  /// Encodes `keep` of every 4096 values. The tensors and the bundle must outlive it.
  SparseDrift(std::span<const Tensor> tensors, const Bundle& bundle, const Values& drift, int keep);

  Call gather(int ranks);
  /// After that call, once. Takes what this rank sent off its drift, and sums what all sent. It
  /// throws if a payload is damaged.
  void decode(const Values& drift);
  const Values& sum() const { return sum_; }

 private:
  /// Calls `visit(zero, range, offset, bytes)`, with a value's type and the payload's place.
  template <class Visit>
  void for_ranges(const Visit& visit) const;

  std::span<const Tensor> tensors_;
  const Bundle& bundle_;
  std::unique_ptr<Codec> codec_;
  Values sum_;
  std::vector<std::byte> own_;
  std::vector<std::byte> all_;
};

}  // namespace ringlet::aggregation
