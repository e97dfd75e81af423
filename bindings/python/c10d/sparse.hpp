// Allreduce of sparse tensors, which DDP needs for the gradients of sparse embeddings.
#pragma once

#include <ATen/ATen.h>
#include <ringlet/ringlet.hpp>

#include <numeric>

namespace ringlet::torch_backend {

/// Joins all ranks' tensors along their first axis. Rank r's has rows[r] entries there.
inline at::Tensor gather_rows(Communicator& communicator, const at::Tensor& mine,
                              const std::vector<std::size_t>& rows) {
  std::vector<std::int64_t> shape = mine.sizes().vec();
  shape[0] = std::reduce(rows.begin(), rows.end());
  at::Tensor all = at::empty(shape, mine.options());
  std::vector<std::size_t> bytes = rows;
  for (std::size_t& count : bytes) {
    count *= c10::multiply_integers(shape.begin() + 1, shape.end()) * mine.element_size();
  }
  communicator.run(all_gather_v(mine.contiguous().const_data_ptr(), all.mutable_data_ptr(), {bytes},
                                DataType::byte));
  return all;
}

/// Blocks, since the sizes of the later calls come from the first.
inline void sum_sparse(Communicator& communicator, const at::Tensor& tensor) {
  const at::NoGradGuard untracked;
  const at::Tensor mine = tensor.coalesce();
  const std::size_t count = mine._nnz();
  std::vector<std::size_t> rows(communicator.size());
  communicator.run(all_gather(&count, rows.data(), sizeof count, DataType::byte));
  const at::Tensor indices = gather_rows(communicator, mine._indices().t(), rows).t();
  const at::Tensor values = gather_rows(communicator, mine._values(), rows);
  // Checked, since the ranks' shapes may differ.
  at::_validate_sparse_coo_tensor_args(indices, values, tensor.sizes());
  tensor.copy_(
      at::_sparse_coo_tensor_unsafe(indices, values, tensor.sizes(), tensor.options()).coalesce());
}

}  // namespace ringlet::torch_backend
