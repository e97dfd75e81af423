// Describes operations on tensors as calls. The core trusts its pointers, so sizes are checked
// here.
#pragma once

#include <ringlet/call.hpp>

#include <list>

#include "bindings/python/c10d/reduction.hpp"
#include "bindings/python/c10d/staging.hpp"

namespace ringlet::torch_backend {

/// Calls that reduce nothing move bytes, so they take any type. A list has a tensor for each rank.
class Calls {
 public:
  Calls(Staging& staging, int rank, int size) : staging_(staging), rank_(rank), size_(size) {}

  std::span<const Call> list() const { return {calls_.data(), calls_.size()}; }

  void barrier() { add(ringlet::barrier()); }

  void allreduce(const at::Tensor& tensor, const c10d::ReduceOp& op) {
    const Reduction r(tensor, op);
    void* data = staging_.write(tensor, r.staged);
    add(ringlet::allreduce(data, data, tensor.numel(), r.type, r.op, r.scale));
  }

  void reduce(const at::Tensor& tensor, int root, const c10d::ReduceOp& op) {
    const Reduction r(tensor, op);
    void* data = staging_.write(tensor, r.staged);
    add(ringlet::reduce(data, data, tensor.numel(), r.type, root, r.op, r.scale));
  }

  void reduce_scatter(const at::Tensor& input, const at::Tensor& output, const c10d::ReduceOp& op) {
    expect(input, output, output.numel() * size_);
    const Reduction r(output, op);
    add(ringlet::reduce_scatter(staging_.read(input, r.staged), staging_.write(output, r.staged),
                                output.numel(), r.type, r.op, r.scale));
  }

  void reduce_scatter(const Tensors& inputs, const at::Tensor& output, const c10d::ReduceOp& op) {
    const Layout blocks = layout_of(inputs, output, 1);
    expect(inputs[rank_], output, output.numel());
    const Reduction r(output, op);
    const void* from = staging_.read(inputs, r.staged);
    void* to = staging_.write(output, r.staged);
    add(is_even(blocks) ? ringlet::reduce_scatter(from, to, output.numel(), r.type, r.op, r.scale)
                        : reduce_scatter_v(from, blocks, to, r.type, r.op, r.scale));
  }

  void broadcast(const at::Tensor& tensor, int root) {
    if (rank_ == root) staging_.report(tensor);
    // The core does not write the root's buffer.
    void* data = rank_ == root ? const_cast<void*>(read(tensor)) : write(tensor);
    add(ringlet::broadcast(data, data, tensor.nbytes(), kByte, root));
  }

  void all_gather(const at::Tensor& input, const at::Tensor& output) {
    expect(output, input, input.numel() * size_);
    add(ringlet::all_gather(read(input), write(output), input.nbytes(), kByte));
  }

  void all_gather(const at::Tensor& input, const Tensors& outputs) {
    const Layout blocks = layout_of(outputs, input, input.element_size());
    expect(outputs[rank_], input, input.numel());
    add(is_even(blocks) ? ringlet::all_gather(read(input), write(outputs), input.nbytes(), kByte)
                        : all_gather_v(read(input), write(outputs), blocks, kByte));
  }

  void gather(const at::Tensor& input, const Tensors& outputs, int root) {
    if (rank_ == root) expect_alike(outputs, input);
    void* to = rank_ == root ? write(outputs) : nullptr;
    add(ringlet::gather(read(input), to, input.nbytes(), kByte, root));
  }

  void scatter(const Tensors& inputs, const at::Tensor& output, int root) {
    if (rank_ == root) expect_alike(inputs, output);
    const void* from = rank_ == root ? read(inputs) : nullptr;
    add(ringlet::scatter(from, write(output), output.nbytes(), kByte, root));
  }

  void all_to_all(const Tensors& inputs, const Tensors& outputs) {
    expect_one_each(inputs);
    const Layout sent = layout_of(inputs, inputs[0], inputs[0].element_size());
    const Layout received = layout_of(outputs, inputs[0], inputs[0].element_size());
    add(all_to_all_v(read(inputs), sent, write(outputs), received, kByte));
  }

  /// The splits count rows. An empty list means equal splits.
  void all_to_all(const at::Tensor& input, at::IntArrayRef sent, const at::Tensor& output,
                  at::IntArrayRef received) {
    const bool even = sent.empty() && received.empty();
    expect(output, input, even ? input.numel() : output.numel());
    const Layout from = layout_of(input, sent);
    const Layout to = layout_of(output, received);
    add(even ? ringlet::all_to_all(read(input), write(output), from.counts[0], kByte)
             : all_to_all_v(read(input), from, write(output), to, kByte));
  }

  void send(const at::Tensor& tensor, int to, int tag) {
    add(ringlet::send(read(tensor), tensor.nbytes(), kByte, to, tag_of(tag)));
  }

  void receive(const at::Tensor& tensor, int from, int tag) {
    add(ringlet::receive(write(tensor), tensor.nbytes(), kByte, from, tag_of(tag)));
  }

 private:
  static constexpr DataType kByte = DataType::byte;

  /// A negative tag is an ordinary one to torch, and must not mean "any".
  static std::int64_t tag_of(int tag) { return static_cast<std::uint32_t>(tag); }

  void add(const Call& call) { calls_.push_back(call); }

  const void* read(const at::Tensor& x) { return staging_.read(x, x.scalar_type()); }
  const void* read(const Tensors& xs) { return staging_.read(xs, xs[0].scalar_type()); }
  void* write(const at::Tensor& x) { return staging_.write(x, x.scalar_type()); }
  void* write(const Tensors& xs) { return staging_.write(xs, xs[0].scalar_type()); }

  static void expect(const at::Tensor& tensor, const at::Tensor& like, std::int64_t count) {
    TORCH_CHECK(tensor.scalar_type() == like.scalar_type() && tensor.numel() == count,
                "ringlet: expected a tensor of ", count, " x ", like.scalar_type(), ", not ",
                tensor.numel(), " x ", tensor.scalar_type());
  }

  void expect_one_each(const Tensors& list) const {
    TORCH_CHECK(std::ssize(list) == size_, "ringlet: there are ", list.size(), " tensors for ",
                size_, " ranks");
  }

  void expect_alike(const Tensors& list, const at::Tensor& like) const {
    expect_one_each(list);
    for (const at::Tensor& tensor : list) expect(tensor, like, like.numel());
  }

  static bool is_even(const Layout& layout) {
    return std::ranges::count(layout.counts, layout.counts[0]) == std::ssize(layout.counts);
  }

  Layout layout_of(const Tensors& list, const at::Tensor& like, std::size_t per_element) {
    expect_one_each(list);
    auto& counts = counts_.emplace_back();
    for (const at::Tensor& tensor : list) {
      expect(tensor, like, tensor.numel());
      counts.push_back(tensor.numel() * per_element);
    }
    return {counts};
  }

  Layout layout_of(const at::Tensor& tensor, at::IntArrayRef splits) {
    const std::int64_t rows = tensor.size(0);
    if (splits.empty()) {
      TORCH_CHECK(rows % size_ == 0, "ringlet: ", rows, " rows do not divide among ", size_,
                  " ranks");
      return {counts_.emplace_back(size_, tensor.nbytes() / size_)};
    }
    auto& counts = counts_.emplace_back();
    std::int64_t left = rows;
    for (const std::int64_t split : splits) {
      if (split < 0 || split > left) break;
      left -= split;
      counts.push_back(split == 0 ? 0 : tensor.nbytes() / rows * split);
    }
    TORCH_CHECK(left == 0 && counts.size() == splits.size() && std::ssize(counts) == size_,
                "ringlet: the splits ", splits, " do not share ", rows, " rows among ", size_,
                " ranks");
    return {counts};
  }

  Staging& staging_;
  int rank_;
  int size_;
  c10::SmallVector<Call, 1> calls_;
  std::list<std::vector<std::size_t>> counts_;  // What the calls' layouts point to.
};

}  // namespace ringlet::torch_backend
