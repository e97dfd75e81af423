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
  /// After that call. Takes what this rank sent off its drift, and returns the sum of what all
  /// sent.
  Values take_sent(const Values& drift) const;

 private:
  /// Calls `visit(zero, range, offset, bytes)`, with a value's type and the payload's place.
  template <class Visit>
  void for_ranges(const Visit& visit) const;

  std::span<const Tensor> tensors_;
  const Bundle& bundle_;
  const Codec& codec_;
  std::vector<std::byte> own_;
  std::vector<std::byte> all_;
};

}  // namespace ringlet::aggregation
