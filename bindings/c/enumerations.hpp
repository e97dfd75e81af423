// The C and C++ enumerations have the same values, so a cast converts them.
#pragma once

#include <ringlet/ringlet.h>
#include <ringlet/ringlet.hpp>

#include "base/error.hpp"

namespace ringlet::c {

template <class Enum>
consteval bool agree(std::initializer_list<std::pair<int, Enum>> pairs) {
  for (const auto& [in_c, in_cpp] : pairs) {
    if (in_c != static_cast<int>(in_cpp)) return false;
  }
  return true;
}

static_assert(agree<ErrorCode>({
    {RINGLET_ERROR_INVALID_ARGUMENT, ErrorCode::invalid_argument},
    {RINGLET_ERROR_STARTUP, ErrorCode::startup},
    {RINGLET_ERROR_MISMATCH, ErrorCode::mismatch},
    {RINGLET_ERROR_PEER_LOST, ErrorCode::peer_lost},
    {RINGLET_ERROR_TIMEOUT, ErrorCode::timeout},
    {RINGLET_ERROR_ABORTED, ErrorCode::aborted},
    {RINGLET_ERROR_SYSTEM, ErrorCode::system},
    {RINGLET_ERROR_OUTCOME_UNKNOWN, ErrorCode::outcome_unknown},
}));
static_assert(agree<DataType>({
    {RINGLET_BYTE, DataType::byte},
    {RINGLET_BOOL, DataType::boolean},
    {RINGLET_I8, DataType::i8},
    {RINGLET_U8, DataType::u8},
    {RINGLET_I16, DataType::i16},
    {RINGLET_U16, DataType::u16},
    {RINGLET_I32, DataType::i32},
    {RINGLET_U32, DataType::u32},
    {RINGLET_I64, DataType::i64},
    {RINGLET_U64, DataType::u64},
    {RINGLET_F16, DataType::f16},
    {RINGLET_BF16, DataType::bf16},
    {RINGLET_F32, DataType::f32},
    {RINGLET_F64, DataType::f64},
    {RINGLET_C64, DataType::c64},
    {RINGLET_C128, DataType::c128},
}));
static_assert(agree<Op>({
    {RINGLET_SUM, Op::sum},
    {RINGLET_PRODUCT, Op::product},
    {RINGLET_MIN, Op::min},
    {RINGLET_MAX, Op::max},
    {RINGLET_AVERAGE, Op::average},
    {RINGLET_SCALED_SUM, Op::scaled_sum},
    {RINGLET_LOGICAL_AND, Op::logical_and},
    {RINGLET_LOGICAL_OR, Op::logical_or},
    {RINGLET_LOGICAL_XOR, Op::logical_xor},
    {RINGLET_BIT_AND, Op::bit_and},
    {RINGLET_BIT_OR, Op::bit_or},
    {RINGLET_BIT_XOR, Op::bit_xor},
}));
static_assert(agree<Collective>({
    {RINGLET_BARRIER, Collective::barrier},
    {RINGLET_ALLREDUCE, Collective::allreduce},
    {RINGLET_REDUCE, Collective::reduce},
    {RINGLET_BROADCAST, Collective::broadcast},
    {RINGLET_ALL_GATHER, Collective::all_gather},
    {RINGLET_ALL_GATHER_V, Collective::all_gather_v},
    {RINGLET_REDUCE_SCATTER, Collective::reduce_scatter},
    {RINGLET_REDUCE_SCATTER_V, Collective::reduce_scatter_v},
    {RINGLET_ALL_TO_ALL, Collective::all_to_all},
    {RINGLET_ALL_TO_ALL_V, Collective::all_to_all_v},
    {RINGLET_GATHER, Collective::gather},
    {RINGLET_GATHER_V, Collective::gather_v},
    {RINGLET_SCATTER, Collective::scatter},
    {RINGLET_SCATTER_V, Collective::scatter_v},
    {RINGLET_PERMUTE, Collective::permute},
    {RINGLET_SEND, Collective::send},
    {RINGLET_RECEIVE, Collective::receive},
}));
static_assert(agree<LogLevel>({
    {RINGLET_LOG_WARNING, LogLevel::warning},
    {RINGLET_LOG_INFO, LogLevel::info},
    {RINGLET_LOG_DEBUG, LogLevel::debug},
}));
static_assert(RINGLET_ANY_SOURCE == kAnySource && RINGLET_ANY_TAG == kAnyTag &&
              RINGLET_NOBODY == kNobody);

/// Checks before it narrows, or 256 would pass for 0.
template <class Enum>
Enum enumerator(std::int64_t value, Enum last, const char* what) {
  if (value < 0 || value > static_cast<int>(last)) {
    fail(ErrorCode::invalid_argument, "{} is not a {}", value, what);
  }
  return static_cast<Enum>(value);
}

}  // namespace ringlet::c
