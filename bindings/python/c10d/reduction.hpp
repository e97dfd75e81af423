// torch's types and operators, in Ringlet's terms.
#pragma once

#include <ringlet/types.hpp>
#include <torch/csrc/distributed/c10d/Types.hpp>

namespace ringlet::torch_backend {

inline DataType data_type_of(at::ScalarType type) {
  switch (type) {
    case at::kBool: return DataType::boolean;
    case at::kChar: return DataType::i8;
    case at::kByte: return DataType::u8;
    case at::kShort: return DataType::i16;
    case at::kUInt16: return DataType::u16;
    case at::kInt: return DataType::i32;
    case at::kUInt32: return DataType::u32;
    case at::kLong: return DataType::i64;
    case at::kUInt64: return DataType::u64;
    case at::kHalf: return DataType::f16;
    case at::kBFloat16: return DataType::bf16;
    case at::kFloat: return DataType::f32;
    case at::kDouble: return DataType::f64;
    case at::kComplexFloat: return DataType::c64;
    case at::kComplexDouble: return DataType::c128;
    default: TORCH_CHECK(false, "ringlet: tensors of ", type, " cannot be reduced");
  }
}

/// As in torch's own arithmetic, a sum of booleans is their "or".
inline Op op_of(const c10d::ReduceOp& op, DataType type) {
  const bool logical = type == DataType::boolean;
  switch (op.op_) {
    case c10d::ReduceOp::SUM: return logical ? Op::logical_or : Op::sum;
    case c10d::ReduceOp::PRODUCT: return logical ? Op::logical_and : Op::product;
    case c10d::ReduceOp::MIN: return logical ? Op::logical_and : Op::min;
    case c10d::ReduceOp::MAX: return logical ? Op::logical_or : Op::max;
    case c10d::ReduceOp::BAND: return logical ? Op::logical_and : Op::bit_and;
    case c10d::ReduceOp::BOR: return logical ? Op::logical_or : Op::bit_or;
    case c10d::ReduceOp::BXOR: return logical ? Op::logical_xor : Op::bit_xor;
    case c10d::ReduceOp::AVG: return Op::average;
    case c10d::ReduceOp::PREMUL_SUM: return Op::scaled_sum;
    default: TORCH_CHECK(false, "ringlet: the operator ", int{op.op_}, " is unknown");
  }
}

inline double scale_of(const c10d::ReduceOp& op) {
  if (op.op_ != c10d::ReduceOp::PREMUL_SUM) return 1;
  const auto* factor = dynamic_cast<const c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
  TORCH_CHECK(factor != nullptr, "ringlet: PREMUL_SUM needs a factor");
  return factor->tensor_factor.defined() ? factor->tensor_factor.item<double>()
                                         : factor->double_factor;
}

struct Reduction {
  Reduction(const at::Tensor& tensor, const c10d::ReduceOp& torch_op)
      : staged(c10::isFloat8Type(tensor.scalar_type()) ? at::kFloat : tensor.scalar_type()),
        type(data_type_of(staged)),
        op(op_of(torch_op, type)),
        scale(scale_of(torch_op)) {}

  at::ScalarType staged;  ///< The core has no 8-bit floats, so they are reduced as f32.
  DataType type;
  Op op;
  double scale;
};

}  // namespace ringlet::torch_backend
