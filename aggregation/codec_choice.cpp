#include "aggregation/codec_choice.hpp"

#include <ringlet/cluster.hpp>
#include <ringlet/codec.hpp>

#include "base/error.hpp"
#include "collectives/api/peers.hpp"
#include "compression/registry.hpp"

namespace ringlet::aggregation {
namespace {

struct Candidate {
  std::string_view name;
  /// The most that one encoding moves any block, relative to the block's Euclidean norm. For the
  /// quantisers, the worst case is half a step on each of 128 values, beside a single large one.
  double error;
};
constexpr Candidate kCandidates[] = {
    {"int16", 1.8e-4}, {"bf16", 0.004}, {"int8", 0.045}, {"int4", 0.81}, {"int2", 1}};

/// A lossy codec must save a tenth of the time, or it is not worth its error.
std::string_view quickest(Communicator& communicator, const Compression& wish, Call call) {
  constexpr int kFeedbackPasses = 2;
  const Cluster cluster(communicator);
  const std::size_t bytes = call.count * sizeof(float);
  const double feedback =
      call.feedback != nullptr ? kFeedbackPasses * cluster.copy_time(bytes, bytes) : 0;
  call.codec = {};
  call.feedback = nullptr;
  std::string_view best = "none";
  double least = cluster.estimate(call)[0].seconds;
  for (const auto [name, error] : kCandidates) {
    if (error > *wish.allowed_error) break;
    call.codec = compression_named(fmt::format("{}:links={}", name, name_of(wish.links))).text;
    try {
      communicator.algorithm_for(call);
    } catch (const Error&) {  // Invariant sums, or the exchange, take no lossy codec.
      break;
    }
    if (const double seconds = cluster.estimate(call)[0].seconds + feedback; seconds < 0.9 * least)
      std::tie(best, least) = std::pair(call.codec, seconds);
  }
  return best;
}

}  // namespace

CodecChoice::CodecChoice(std::span<const Tensor> tensors, std::size_t call_bytes) {
  std::size_t largest = 0;
  for (const Tensor& tensor : tensors) {
    if (!compression_named(tensor.codec).allowed_error) continue;
    count_ += tensor.count();
    largest = std::max(largest, tensor.count());
  }
  count_ = std::min(count_, std::max(largest, call_bytes / sizeof(float)));
}

void CodecChoice::apply(Communicator& communicator, Call& call) {
  if (call.codec.empty() || !compression_named(call.codec).allowed_error) return;
  if (std::vector<ProcessId> peers = Peers::of(communicator); peers != peers_) {
    peers_ = std::move(peers);
    chosen_.clear();
  }
  auto found = chosen_.find(call.codec);
  if (found == chosen_.end()) {
    Call typical = call;
    typical.count = count_;
    found =
        chosen_.emplace(call.codec, quickest(communicator, compression_named(call.codec), typical))
            .first;
  }
  call.codec = found->second;
  if (call.codec == "none" && call.feedback != nullptr)
    std::exchange(call.feedback, nullptr)->set_residual({});
  const std::lock_guard lock(mutex_);
  latest_ = call.codec;
}

std::string_view CodecChoice::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

}  // namespace ringlet::aggregation
