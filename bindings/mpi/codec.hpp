// RINGLET_MPI_CODEC, by which a program's large f32 sums are compressed.
#pragma once

#include <ringlet/call.hpp>

namespace ringlet::mpi {

/// The setting's text. Throws if it names no codec, or a sparse one.
std::string_view chosen_codec();

/// The codec for a reduction over `total` elements, or empty for none. Short sums stay exact: they
/// are often counters or norms, and would gain nothing.
inline std::string_view codec_for(const Call& call, std::size_t total) {
  constexpr std::size_t kLeast = (std::size_t{64} << 10) / sizeof(float);
  const bool suits = total >= kLeast && call.type == DataType::f32 && call.op == Op::sum &&
                     call.collective != Collective::reduce && call.inputs == Call::Inputs::all;
  return suits ? chosen_codec() : std::string_view();
}

}  // namespace ringlet::mpi
