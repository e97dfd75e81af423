// Collectives on tensors that are on a device. They cross host memory in batches of small tensors,
// or of pieces of large ones. While a batch is copied, the ones before it travel.
#pragma once

#include <ringlet/ringlet.hpp>

#include <deque>

#include "bindings/python/c10d/calls.hpp"

namespace ringlet::torch_backend {

using Blocks = const Tensors&;

/// Mirrors the methods of Calls. Describe the operation to a Calls first, which checks the sizes.
class DeviceCalls {
 public:
  explicit DeviceCalls(Communicator& communicator) : communicator_(communicator) {}

  void allreduce(const at::Tensor& tensor, const c10d::ReduceOp& op) {
    cut({tensor}, {tensor}, 1,
        [op](Calls& calls, Blocks, Blocks to) { calls.allreduce(to[0], op); });
  }

  void reduce(const at::Tensor& tensor, int root, const c10d::ReduceOp& op) {
    cut({tensor}, {tensor}, 1,
        [=](Calls& calls, Blocks, Blocks to) { calls.reduce(to[0], root, op); });
  }

  void broadcast(const at::Tensor& tensor, int root) {
    const bool sends = communicator_.rank() == root;
    cut(sends ? Tensors{tensor} : Tensors{}, sends ? Tensors{} : Tensors{tensor}, 1,
        [=](Calls& calls, Blocks from, Blocks to) {
          calls.broadcast((sends ? from : to)[0], root);
        });
  }

  void reduce_scatter(const auto& inputs, const at::Tensor& output, const c10d::ReduceOp& op) {
    cut(blocks_of(inputs, false), {output}, size_ + 1,
        [op](Calls& calls, Blocks from, Blocks to) { calls.reduce_scatter(from, to[0], op); });
  }

  void all_gather(const at::Tensor& input, const auto& outputs) {
    cut({input}, blocks_of(outputs, true), size_ + 1,
        [](Calls& calls, Blocks from, Blocks to) { calls.all_gather(from[0], to); });
  }

  void gather(const at::Tensor& input, Blocks outputs, int root) {
    cut({input}, outputs, size_ + 1,
        [root](Calls& calls, Blocks from, Blocks to) { calls.gather(from[0], to, root); });
  }

  void scatter(Blocks inputs, const at::Tensor& output, int root) {
    cut(inputs, {output}, size_ + 1,
        [root](Calls& calls, Blocks from, Blocks to) { calls.scatter(from, to[0], root); });
  }

  void all_to_all(Blocks inputs, Blocks outputs) {
    const auto describe = [](Calls& calls, Blocks from, Blocks to) { calls.all_to_all(from, to); };
    cut(inputs, outputs, 2 * size_, describe, true);
  }

  void all_to_all(const at::Tensor& input, at::IntArrayRef sent, const at::Tensor& output,
                  at::IntArrayRef received) {
    all_to_all(sent.empty() ? blocks_of(input, false) : input.split_with_sizes(sent),
               received.empty() ? blocks_of(output, true) : output.split_with_sizes(received));
  }

  /// Returns once the results are on the device.
  void run() {
    std::deque<Batch> batches;
    try {
      for (std::span<const Step> rest = steps_; !rest.empty();) {
        start(batches.emplace_back(), take_batch(rest));
        if (batches.size() == kInFlight) land(batches.front()), batches.pop_front();
      }
      for (Batch& batch : batches) land(batch);
      for (const auto& [tensor, copy] : made_contiguous_) tensor.copy_(copy);
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {  // The others would wait for calls that will not come.
      communicator_.abort(error.what());
      throw;
    }
  }

 private:
  using Describe = std::function<void(Calls& calls, Blocks from, Blocks to)>;

  // Staging may copy a batch once more, so host memory stays under 64 MB.
  static constexpr std::int64_t kBatchBytes = 8 << 20;
  static constexpr std::size_t kInFlight = 3;

  struct Step {
    Tensors inputs;
    Tensors outputs;
    Describe describe;
    std::int64_t bytes;
    bool is_in_place;
  };
  struct Batch {
    Tensors outputs;
    Tensors copies;  ///< The outputs' copies on the host.
    Staging staging;
    Request request;
  };

  static Tensors blocks_of(const Tensors& list, bool /*is_output*/) { return list; }
  Tensors blocks_of(const at::Tensor& whole, bool is_output) {
    return flat(whole, is_output).tensor_split(size_);
  }

  at::Tensor flat(const at::Tensor& tensor, bool is_output) {
    const at::Tensor packed = tensor.contiguous();
    if (is_output && !packed.is_same(tensor)) made_contiguous_.emplace_back(tensor, packed);
    return packed.view(-1);
  }

  /// Cuts a call into steps that fit a batch. Each step takes the same range of every block.
  /// `most_blocks` is the number of blocks on the rank that has the most.
  void cut(Blocks inputs, Blocks outputs, int most_blocks, const Describe& describe,
           bool ranks_differ = false) {
    std::int64_t longest = 0, item = sizeof(float);  // 8-bit floats are reduced as f32.
    for (const Tensors* side : {&inputs, &outputs}) {
      for (const at::Tensor& block : *side) {
        longest = std::max(longest, block.numel());
        item = std::max(item, block.element_size());
      }
    }
    const std::int64_t piece = std::max<std::int64_t>(kBatchBytes / item / most_blocks, 1);
    if (longest > piece || ranks_differ) longest = longest_anywhere(longest, ranks_differ);
    Step whole{inputs, outputs, describe, std::min(longest, piece) * item * most_blocks,
               inputs.size() == 1 && outputs.size() == 1 && inputs[0].is_same(outputs[0])};
    if (longest <= piece) return steps_.push_back(whole);
    // XLA's clone costs nothing, and keeps a later piece from depending on the earlier results.
    for (at::Tensor& block : whole.inputs)
      block = flat(block.is_xla() ? block.clone() : block, false);
    for (at::Tensor& block : whole.outputs) block = flat(block, true);
    for (std::int64_t first = 0; first < longest; first += piece) {
      Step& step = steps_.emplace_back(whole);
      for (Tensors* side : {&step.inputs, &step.outputs}) {
        for (at::Tensor& block : *side) block = block.slice(0, first, first + piece);
      }
    }
  }

  /// Returns the longest block on any rank. The core sees only pieces, so it could miss that the
  /// ranks' tensors differ in length.
  std::int64_t longest_anywhere(std::int64_t own, bool ranks_differ) {
    std::array<std::int64_t, 2> ends = {own, -own};
    communicator_.run(ringlet::allreduce(ends.data(), ends.data(), 2, DataType::i64, Op::max));
    TORCH_CHECK(ranks_differ || ends[0] == -ends[1], "ringlet: one rank's tensor has ", -ends[1],
                " elements, and another's ", ends[0]);
    return ends[0];
  }

  static std::span<const Step> take_batch(std::span<const Step>& rest) {
    std::size_t count = 1;
    for (std::int64_t bytes = rest[0].bytes; count < rest.size(); ++count) {
      if ((bytes += rest[count].bytes) > kBatchBytes) break;
    }
    return std::exchange(rest, rest.subspan(count)).first(count);
  }

  /// XLA fetches many tensors in one transfer, unless torch's layers above it take the list apart.
  static Tensors to_host(const Tensors& tensors) {
    if (std::ranges::any_of(tensors, &at::Tensor::is_xla))
      return at::_ops::_to_cpu::redispatch(c10::DispatchKeySet(c10::DispatchKey::XLA), tensors);
    Tensors copies;
    for (const at::Tensor& tensor : tensors) copies.push_back(room_for(tensor).copy_(tensor));
    return copies;
  }

  void start(Batch& batch, std::span<const Step> steps) {
    Tensors inputs;
    for (const Step& step : steps)
      inputs.insert(inputs.end(), step.inputs.begin(), step.inputs.end());
    const Tensors fetched = to_host(inputs);
    Calls calls(batch.staging, communicator_.rank(), size_);
    auto next = fetched.begin();
    for (const Step& step : steps) {
      const Tensors from(next, next + std::ssize(step.inputs));
      next += std::ssize(step.inputs);
      Tensors to;
      for (const at::Tensor& output : step.outputs) {
        to.push_back(step.is_in_place ? from[0] : room_for(output));
        batch.outputs.push_back(output);
        batch.copies.push_back(to.back());
      }
      step.describe(calls, from, to);
    }
    batch.request = communicator_.start(calls.list());
  }

  // A blocking copy follows the work on the caller's stream, and every stream sees its result.
  static void land(Batch& batch) {
    batch.request.wait();
    batch.staging.write_back();
    for (std::size_t i = 0; i < batch.outputs.size(); ++i) batch.outputs[i].copy_(batch.copies[i]);
  }

  const at::NoGradGuard untracked_;
  Communicator& communicator_;
  const int size_ = communicator_.size();
  std::vector<Step> steps_;
  std::vector<std::pair<at::Tensor, at::Tensor>> made_contiguous_;  // Outputs, and their copies.
};

}  // namespace ringlet::torch_backend
