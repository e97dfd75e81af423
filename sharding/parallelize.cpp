// Divides a cluster into data, pipeline and model parallelism.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "sharding/inputs.hpp"
#include "sharding/prices.hpp"

namespace ringlet {
namespace sharding {
namespace {

enum ParallelAxis { kData, kPipeline, kModel };
/// By ParallelAxis.
using Sizes = std::vector<int>;

/// `nesting` has the axes from the farthest apart to the closest together.
Mesh nested_mesh(const std::vector<int>& ranks, const Sizes& sizes, const Axes& nesting) {
  const std::vector<int> positions = transposed_numbers(sizes, nesting);
  std::vector<int> ids(ranks.size());
  for (std::size_t i = 0; i < ranks.size(); ++i) ids[positions[i]] = ranks[i];
  return Mesh(sizes, {"data", "pipeline", "model"}, std::move(ids));
}

double layers_per_stage(const TrainingStep& step, const Sizes& sizes) {
  return std::ceil(std::max(step.layers, 1) / static_cast<double>(sizes[kPipeline]));
}

/// The part of the model that the busiest device has.
double share_of_model(const TrainingStep& step, const Sizes& sizes) {
  const double of_layers =
      step.layers > 0 ? layers_per_stage(step, sizes) / step.layers : 1.0 / sizes[kPipeline];
  return of_layers / sizes[kModel];
}

/// A stage alternates forward and backward passes, so it holds at most as many microbatches as
/// there are stages.
std::size_t memory_for(const TrainingStep& step, const Sizes& sizes) {
  const double state = 2.0 * step.parameter_bytes + step.optimizer_bytes;
  const double saved = step.saved_bytes * layers_per_stage(step, sizes) *
                       std::min(sizes[kPipeline], step.microbatches) / step.microbatches /
                       sizes[kData] / sizes[kModel];
  return static_cast<std::size_t>(std::min(state * share_of_model(step, sizes) + saved, 1e19));
}

double seconds_for(const TrainingStep& step, const Mesh& mesh, const Cluster& cluster) {
  const Sizes& sizes = mesh.shape();
  Prices prices(cluster);
  const auto allreduce_time = [&](int axis, double bytes) {
    const auto count = static_cast<std::size_t>(std::ceil(bytes / sizeof(float)));
    if (count == 0) return 0.0;
    return prices.of_call(mesh, {axis}, allreduce(nullptr, nullptr, count, DataType::f32));
  };
  const double microbatches = 1.0 * sizes[kData] * step.microbatches;
  const double activation = step.activation_bytes / microbatches;
  std::vector<Transfer> handovers;
  for (const std::vector<int>& stages : mesh.groups({kPipeline})) {
    for (std::size_t i = 1; i < stages.size() && activation > 0; ++i) {
      handovers.push_back({stages[i - 1], stages[i], static_cast<std::size_t>(activation)});
    }
  }
  // One stage's work on one microbatch, forward and backward.
  const double turn = step.compute_seconds * share_of_model(step, sizes) / microbatches +
                      layers_per_stage(step, sizes) * step.allreduces_per_layer *
                          allreduce_time(kModel, activation) +
                      (handovers.empty() ? 0 : 2 * cluster.exchange_time(handovers));
  return turn * (step.microbatches + sizes[kPipeline] - 1.0) +
         allreduce_time(kData, step.parameter_bytes * share_of_model(step, sizes));
}

/// All sizes that multiply to `ranks` and have the given degrees, the most data parallelism first.
std::vector<Sizes> factorisations(int ranks, Degrees given) {
  const auto allows = [](int degree, int size) { return degree == 0 || degree == size; };
  std::vector<Sizes> all;
  for (int data = ranks; data >= 1; --data) {
    if (ranks % data != 0 || !allows(given.data, data)) continue;
    for (int pipeline = 1; pipeline <= ranks / data; ++pipeline) {
      const int model = ranks / data / pipeline;
      if (data * pipeline * model != ranks) continue;
      if (allows(given.pipeline, pipeline) && allows(given.model, model)) {
        all.push_back({data, pipeline, model});
      }
    }
  }
  if (all.empty()) {
    reject("the degrees data={}, pipeline={}, model={} (0 is open) cannot make {} ranks",
           given.data, given.pipeline, given.model, ranks);
  }
  return all;
}

std::vector<Sizes> candidates_for(std::string_view scheme, const Cluster& cluster, Degrees given) {
  constexpr std::array<std::string_view, 5> kSchemes = {"data", "pipeline", "model", "hybrid",
                                                        "adaptive"};
  const std::size_t chosen = parse_choice(scheme, kSchemes, "scheme of parallelism");
  std::vector<Sizes> all = factorisations(cluster.size(), given);
  if (scheme == "adaptive") return all;
  if (scheme == "hybrid") {
    const std::vector<Place> places = places_in(cluster);
    const auto host = std::ranges::count(places, places.front());
    // Prefer the fewest stages, and then the largest "model" axis that divides a host.
    return {*std::ranges::min_element(all, {}, [&](const Sizes& sizes) {
      return std::tuple(sizes[kPipeline], host % sizes[kModel] != 0, -sizes[kModel]);
    })};
  }
  std::erase_if(all, [&](const Sizes& sizes) { return sizes[chosen] != cluster.size(); });
  if (all.empty()) reject("\"{}\" puts all ranks on one axis; for degrees use \"hybrid\"", scheme);
  return all;
}

void check_step(const TrainingStep& step, std::string_view scheme) {
  if (step.layers < 0 || step.batch < 0 || step.allreduces_per_layer < 0 || step.microbatches < 1 ||
      !std::isfinite(step.compute_seconds) || step.compute_seconds < 0) {
    reject("a training step's numbers must not be negative, and it has at least 1 microbatch");
  }
  if (scheme == "adaptive" &&
      (step.parameter_bytes == 0 || step.activation_bytes == 0 || step.layers == 0)) {
    reject("\"adaptive\" needs the step's parameter_bytes, activation_bytes and layers");
  }
}

}  // namespace
}  // namespace sharding

Parallelism parallelize_sized(const Cluster& cluster, std::string_view scheme,
                              SizedInput training_step, Degrees degrees) {
  using namespace sharding;
  const Current<TrainingStep> current(training_step);
  const TrainingStep& step = *current;
  check_step(step, scheme);
  std::vector<Sizes> candidates = candidates_for(scheme, cluster, degrees);
  std::erase_if(candidates, [&](const Sizes& sizes) {
    return (step.layers > 0 && sizes[kPipeline] > step.layers) ||
           (step.batch > 0 && sizes[kData] > step.batch / step.microbatches);
  });
  if (candidates.empty()) {
    reject("\"{}\" on {} ranks leaves a stage without a layer, or a microbatch without a sample",
           scheme, cluster.size());
  }

  const std::vector<int> ranks = ranks_by_place(cluster);
  std::optional<Parallelism> best;
  for (const Sizes& sizes : candidates) {
    const std::size_t memory = memory_for(step, sizes);
    if (step.memory_limit > 0 && memory > step.memory_limit) continue;
    Axes nesting = {kData, kPipeline, kModel};
    std::erase_if(nesting, [&](int axis) { return sizes[axis] == 1; });
    do {
      const Mesh mesh = nested_mesh(ranks, sizes, nesting);
      const double seconds = seconds_for(step, mesh, cluster);
      if (!best || seconds < best->seconds) best = {mesh, seconds, memory};
    } while (std::ranges::next_permutation(nesting).found);
  }
  if (best) return *best;
  const Sizes& least = *std::ranges::min_element(
      candidates, {}, [&](const Sizes& sizes) { return memory_for(step, sizes); });
  reject(
      "\"{}\" does not fit the limit of {} bytes: at best it needs {}, with data={}, "
      "pipeline={}, model={}",
      scheme, step.memory_limit, memory_for(step, least), least[kData], least[kPipeline],
      least[kModel]);
}

}  // namespace ringlet
