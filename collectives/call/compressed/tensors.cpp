// All of a bucket's tensors go through each stage together, and their messages travel in one call.
#include "collectives/call/compressed/tensors.hpp"

#include "base/error.hpp"
#include "compression/convert.hpp"
#include "compression/default_mode.hpp"
#include "compression/residual.hpp"

namespace ringlet {
namespace {

/// One tensor on its way through the stages.
struct StagedTensor {
  /// Moves on a stage, and returns what is to be summed next.
  std::span<float> advance(const Compression& compression) try {
    if (is_done) return {};
    if (memory.empty()) {  // The codec leaves this tensor uncompressed.
      is_done = true;
      return stage.values;
    }
    const DefaultFloatMode mode;
    const std::size_t count = compression.for_tensors->advance(stage);
    if (count > stage.message.size()) throw std::length_error("its message exceeds its sizes");
    ++stage.stage;
    is_done = count == 0;
    return stage.message.first(count);
  } catch (const std::exception& error) {
    fail(ErrorCode::system, "codec '{}': {}", compression.text, error.what());
  } catch (...) {
    fail(ErrorCode::system, "codec '{}' threw something that is no std::exception",
         compression.text);
  }

  TensorStage stage;
  std::vector<float> memory;  ///< The message and the scratch.
  bool is_done = false;
};

std::vector<StagedTensor> stage_tensors(const Residual& residual, std::span<float> values,
                                        std::span<float> dropped, std::span<float> state) {
  const auto take = [](std::span<float>& rest, std::size_t count) {
    return std::exchange(rest, rest.subspan(count)).first(count);
  };
  std::vector<StagedTensor> staged;
  for (const auto& [shape, count, sizes, seed] : residual.tensors) {
    StagedTensor& tensor = staged.emplace_back();
    if (sizes.message > 0) tensor.memory.resize(sizes.message + sizes.scratch);
    std::span<float> memory = tensor.memory;
    tensor.stage = {0,
                    shape,
                    seed,
                    take(values, count),
                    take(dropped, dropped.empty() ? 0 : count),
                    take(state, sizes.state),
                    take(memory, sizes.message),
                    memory};
  }
  return staged;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the coroutine keeps them alive.
Sequence sum_tensors(std::span<float> values, std::shared_ptr<Residual> residual,
                     const Compression& compression, std::string algorithm) {
  std::vector<float> dropped = residual->begin(residual->feeds_back ? values : values.first(0));
  std::vector<float> state = residual->state();
  std::vector<StagedTensor> tensors = stage_tensors(*residual, values, dropped, state);
  std::vector<std::span<float>> messages(tensors.size());
  for (std::vector<float> all;; all.clear()) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      messages[i] = tensors[i].advance(compression);
      all.insert(all.end(), messages[i].begin(), messages[i].end());
    }
    if (all.empty()) break;
    Phase phase{allreduce(all.data(), all.data(), all.size(), DataType::f32)};
    phase.call.algorithm = algorithm;
    co_yield phase;
    auto sums = all.begin();
    for (const std::span<float> message : messages)
      sums = std::ranges::copy_n(sums, std::ssize(message), message.begin()).in;
  }
  if (!all_finite(values) || !all_finite(state)) {  // All ranks get the one usual NaN.
    narrow(values, DataType::f32, std::as_writable_bytes(values).data());
    co_return;
  }
  // Commit even if the residual is not finite, to keep the codec's state in step with other ranks'.
  if (!all_finite(dropped)) std::ranges::fill(dropped, 0);
  residual->commit(std::move(dropped), std::move(state));
}

}  // namespace

Script script_for_tensors(const Call& call, const Compression& compression) {
  const std::span values(static_cast<float*>(call.output), call.count);
  const auto* const input = static_cast<const float*>(call.input);
  return [=, &compression, residual = Residual::of(*call.feedback),
          algorithm = std::string(call.algorithm)](std::uint64_t /*seed*/) {
    if (input != values.data()) std::copy_n(input, values.size(), values.data());
    return sum_tensors(values, residual, compression, algorithm);
  };
}

}  // namespace ringlet
