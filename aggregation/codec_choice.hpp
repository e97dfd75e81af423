// Chooses the codec for "auto". The choice follows from the cost model, which all ranks share.
#pragma once

#include <ringlet/aggregation.hpp>

#include <map>
#include <mutex>

#include "transport/process_id.hpp"

namespace ringlet::aggregation {

class CodecChoice {
 public:
  /// `call_bytes` is the most that one call carries of the tensors.
  CodecChoice(std::span<const Tensor> tensors, std::size_t call_bytes);

  /// Replaces the call's codec, if that is auto.
  void apply(Communicator& communicator, Call& call);
  /// The name of the latest choice, or nothing. Any thread may ask.
  std::string_view latest() const;

 private:
  std::size_t count_ = 0;         // In a typical call.
  std::vector<ProcessId> peers_;  // The peers for which `chosen_` holds.
  std::map<std::string, std::string_view, std::less<>> chosen_;
  mutable std::mutex mutex_;
  std::string_view latest_ = "";
};

}  // namespace ringlet::aggregation
