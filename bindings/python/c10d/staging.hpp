// Turns the tensors of a call into the plain buffers that the core takes.
#pragma once

#include <ATen/ATen.h>

namespace ringlet::torch_backend {

using Tensors = std::vector<at::Tensor>;

/// Contiguous tensors are used where they are. Others, and lists, go through a copy.
/// It keeps all that memory alive until the call has ended.
class Staging {
 public:
  /// `type` is what the core is to see, which the tensor is converted to if need be.
  const void* read(const at::Tensor& tensor, at::ScalarType type) {
    return kept_.emplace_back(plain(tensor, type)).const_data_ptr();
  }

  /// What the call does not overwrite stays as it was.
  void* write(const at::Tensor& tensor, at::ScalarType type) {
    const at::Tensor& used = kept_.emplace_back(plain(tensor, type));
    if (!used.is_same(tensor)) copies_.push_back({used, tensor});
    outputs_.push_back(tensor);
    return used.mutable_data_ptr();
  }

  /// The tensors, one after the other.
  const void* read(const Tensors& tensors, at::ScalarType type) {
    const at::AutoDispatchBelowADInplaceOrView untracked;
    for (const Copy& copy : pack(tensors, type)) copy.staged.copy_(copy.tensor);
    return kept_.back().const_data_ptr();
  }

  /// The call must overwrite all of them.
  void* write(const Tensors& tensors, at::ScalarType type) {
    const at::AutoDispatchBelowADInplaceOrView untracked;
    for (Copy& copy : pack(tensors, type)) copies_.push_back(std::move(copy));
    outputs_.insert(outputs_.end(), tensors.begin(), tensors.end());
    return kept_.back().mutable_data_ptr();
  }

  /// Makes a tensor part of the result, though the core does not write it.
  void report(const at::Tensor& tensor) { outputs_.push_back(tensor); }
  const Tensors& outputs() const { return outputs_; }

  void write_back() const {
    const at::AutoDispatchBelowADInplaceOrView untracked;
    for (const Copy& copy : copies_) copy.tensor.copy_(copy.staged);
  }

  void release() {
    kept_.clear();
    copies_.clear();
  }

 private:
  struct Copy {
    at::Tensor staged;
    at::Tensor tensor;
  };

  static void check(const at::Tensor& tensor) {
    TORCH_CHECK(tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_quantized(),
                "ringlet: this call takes dense CPU tensors, not ", tensor.toString());
  }

  static at::Tensor plain(const at::Tensor& tensor, at::ScalarType type) {
    check(tensor);
    const bool lazy = tensor.is_conj() || tensor.is_neg();
    if (tensor.is_contiguous() && tensor.scalar_type() == type && !lazy) return tensor;
    const at::AutoDispatchBelowADInplaceOrView untracked;
    return at::empty(tensor.sizes(), type).copy_(tensor);
  }

  std::vector<Copy> pack(const Tensors& tensors, at::ScalarType type) {
    std::int64_t total = 0;
    for (const at::Tensor& tensor : tensors) {
      check(tensor);
      total += tensor.numel();
    }
    const at::Tensor& flat = kept_.emplace_back(at::empty({total}, type));
    std::vector<Copy> copies;
    std::int64_t offset = 0;
    for (const at::Tensor& tensor : tensors) {
      copies.push_back({flat.narrow(0, offset, tensor.numel()).view(tensor.sizes()), tensor});
      offset += tensor.numel();
    }
    return copies;
  }

  c10::SmallVector<at::Tensor, 2> kept_;
  std::vector<Copy> copies_;
  Tensors outputs_;
};

}  // namespace ringlet::torch_backend
