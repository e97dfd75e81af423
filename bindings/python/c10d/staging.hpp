// Turns the tensors of a call into the plain buffers that the core takes.
#pragma once

#include <ATen/ATen.h>
#include <c10/core/StreamGuard.h>

namespace ringlet::torch_backend {

using Tensors = std::vector<at::Tensor>;

/// Host memory of a tensor's shape, which is pinned for CUDA.
inline at::Tensor room_for(const at::Tensor& tensor, std::optional<at::ScalarType> type = {}) {
  return at::empty(tensor.sizes(),
                   at::dtype(type.value_or(tensor.scalar_type())).pinned_memory(tensor.is_cuda()));
}

/// Contiguous tensors are used where they are. Others, and lists, go through a copy.
/// It keeps all that memory alive until the call has ended.
class Staging {
 public:
  /// Staging copies the device tensor of a send or receive itself. For a collective, it only sets
  /// `has_met_a_device` and returns null pointers; DeviceCalls must then make the call.
  bool is_message = false;
  bool has_met_a_device = false;

  /// Returns the tensor's data, converted to `type` if need be.
  const void* read(const at::Tensor& tensor, at::ScalarType type) {
    return takes(tensor) ? kept_.emplace_back(plain(tensor, type)).const_data_ptr() : nullptr;
  }

  /// Returns an output buffer. Elements that the call does not write keep their values.
  void* write(const at::Tensor& tensor, at::ScalarType type) {
    outputs_.push_back(tensor);
    if (!takes(tensor)) return nullptr;
    // A receive fills all of its tensor.
    const at::Tensor& used =
        kept_.emplace_back(tensor.is_cpu() ? plain(tensor, type) : room_for(tensor));
    if (!used.is_same(tensor)) copies_.push_back({used, tensor});
    if (!tensor.is_cpu())
      stream_ = c10::impl::VirtualGuardImpl(tensor.device().type()).getStream(tensor.device());
    return used.mutable_data_ptr();
  }

  /// Returns a copy of the tensors, concatenated.
  const void* read(const Tensors& tensors, at::ScalarType type) {
    if (!takes(tensors)) return nullptr;
    const at::AutoDispatchBelowADInplaceOrView untracked;
    for (const Copy& copy : pack(tensors, type)) copy.staged.copy_(copy.tensor);
    return kept_.back().const_data_ptr();
  }

  /// Returns one uninitialised buffer for all the tensors. The call must fill it.
  void* write(const Tensors& tensors, at::ScalarType type) {
    outputs_.insert(outputs_.end(), tensors.begin(), tensors.end());
    if (!takes(tensors)) return nullptr;
    const at::AutoDispatchBelowADInplaceOrView untracked;
    for (Copy& copy : pack(tensors, type)) copies_.push_back(std::move(copy));
    return kept_.back().mutable_data_ptr();
  }

  /// Makes a tensor part of the result, though the core does not write it.
  void report(const at::Tensor& tensor) { outputs_.push_back(tensor); }
  const Tensors& outputs() const { return outputs_; }

  void write_back() const {
    const at::AutoDispatchBelowADInplaceOrView untracked;
    const c10::OptionalStreamGuard in_order(stream_);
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

  bool takes(at::TensorList tensors) {
    for (const at::Tensor& tensor : tensors) {
      TORCH_CHECK((tensor.is_cpu() || tensor.is_cuda() || tensor.is_xla()) &&
                      tensor.layout() == at::kStrided && !tensor.is_quantized(),
                  "ringlet: this call takes dense CPU, CUDA and XLA tensors, not ",
                  tensor.toString());
      has_met_a_device |= !tensor.is_cpu() && !is_message;
    }
    return !has_met_a_device;
  }

  static at::Tensor plain(const at::Tensor& tensor, at::ScalarType type) {
    const bool lazy = tensor.is_conj() || tensor.is_neg();
    if (tensor.is_cpu() && tensor.is_contiguous() && tensor.scalar_type() == type && !lazy)
      return tensor;
    const at::AutoDispatchBelowADInplaceOrView untracked;
    return room_for(tensor, type).copy_(tensor);
  }

  std::vector<Copy> pack(const Tensors& tensors, at::ScalarType type) {
    std::int64_t total = 0;
    for (const at::Tensor& tensor : tensors) total += tensor.numel();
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
  std::optional<c10::Stream> stream_;  // The caller's, on which a message lands.
};

}  // namespace ringlet::torch_backend
