// Checking and planning a short blocking call takes much of its time. So its job is kept
// for the calls that differ from it in their buffers alone.
#pragma once

#include "collectives/call/host_memory.hpp"
#include "collectives/exec/operation.hpp"
#include "collectives/observe/recorder.hpp"

namespace ringlet {

class Repeat {
 public:
  /// Whether a call says all about itself in the fields that `take` compares.
  static bool is_plain(const Call& call) {
    return call.algorithm.empty() && call.codec.empty() && call.feedback == nullptr &&
           call.collective != Collective::permute && call.inputs == Call::Inputs::all;
  }

  Repeat() = default;
  Repeat(const Call& call, const Job& prepared, std::vector<ReadyStep> steps, int rank,
         const observe::Entry& entry)
      : job(prepared), entry(entry), steps(std::move(steps)), model_(call) {
    const auto& [input, output, item_size, in_place] = job.binding;
    input_bytes_ = input.total * item_size;
    output_bytes_ = output.total * item_size;
    in_place_distance_ = (input.block(rank).offset - output.block(rank).offset) * item_size;
  }

  /// Binds the kept job to the call's buffers. False if the call differs, or if its buffers need
  /// the full checks.
  bool take(const Call& call) {
    if (call.collective != model_.collective || call.count != model_.count ||
        call.type != model_.type || call.op != model_.op || call.root != model_.root ||
        call.scale != model_.scale || call.tag != model_.tag || !is_plain(call) || steps.empty()) {
      return false;
    }
    job.binding.input.base = static_cast<std::byte*>(const_cast<void*>(call.input));
    job.binding.output.base = static_cast<std::byte*>(call.output);
    const auto input = reinterpret_cast<std::uintptr_t>(call.input);
    const auto output = reinterpret_cast<std::uintptr_t>(call.output);
    const bool apart = input + input_bytes_ <= output || output + output_bytes_ <= input;
    return (input_bytes_ == 0 || (input != 0 && HostMemory::is_known(call.input))) &&
           (output_bytes_ == 0 || (output != 0 && HostMemory::is_known(call.output))) &&
           (apart || output - input == in_place_distance_);
  }

  Job job;
  observe::Entry entry;
  std::vector<ReadyStep> steps;

 private:
  Call model_;
  std::size_t input_bytes_ = 0;
  std::size_t output_bytes_ = 0;
  std::uintptr_t in_place_distance_ = 0;  // From the input to the output.
};

}  // namespace ringlet
