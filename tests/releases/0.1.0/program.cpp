// A program for Ringlet 0.1.0 that passes every input struct in every way. It runs on 2 ranks or
// more. It stands for programs that their authors will not change, so never adapt it to the
// library.
#include <ringlet/aggregation.hpp>
#include <ringlet/codec.hpp>
#include <ringlet/metrics.hpp>
#include <ringlet/sharding.hpp>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

using namespace ringlet;
using namespace std::chrono_literals;

#define CHECK(...) check((__VA_ARGS__), __LINE__)

namespace {

constexpr DataType f32 = DataType::f32, i32 = DataType::i32;
int rank, size, next, previous;
int total;  // Of the ranks' numbers.

void check(bool holds, int line) {
  if (holds) return;
  std::fprintf(stderr, "rank %d: the check in line %d failed\n", rank, line);
  std::_Exit(1);
}

template <class Action>
bool fails(ErrorCode code, const char* words, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code() == code && std::strstr(error.what(), words) != nullptr;
  }
  return false;
}

/// A derived class calls other constructor symbols than a plain variable does.
template <class Base>
struct Derived : Base {
  using Base::Base;
};

void collectives_give_their_results(Communicator& world) {
  int mine = rank, one = -1;
  std::vector<int> all(size), each(size, rank), destinations(size);
  world.run(barrier());
  world.run(allreduce(&mine, &one, 1, i32));
  CHECK(one == total);
  world.run(reduce(&mine, &one, 1, i32, 1, Op::max));
  CHECK(rank != 1 || one == size - 1);
  world.run(broadcast(&mine, &one, 1, i32, 1));
  CHECK(one == 1);
  world.run(reduce_scatter(each.data(), &one, 1, i32));
  CHECK(one == total);
  world.run(all_to_all(each.data(), all.data(), 1, i32));
  CHECK(all[next] == next);
  world.run(scatter(all.data(), &one, 1, i32, 0));
  CHECK(one == rank);
  world.run(gather(&next, all.data(), 1, i32, 0));
  CHECK(rank != 0 || all[0] == 1);
  for (int r = 0; r < size; ++r) destinations[r] = (r + 1) % size;
  world.run(permute(&mine, &one, 1, i32, destinations));
  CHECK(one == previous);

  std::vector<std::size_t> ones(size, 1), backwards(size);
  for (int r = 0; r < size; ++r) backwards[r] = size - 1 - r;
  const Layout reversed = {ones, backwards};
  world.run(all_gather_v(&mine, all.data(), reversed, i32));
  CHECK(all[0] == size - 1);
  world.run(reduce_scatter_v(all.data(), reversed, &one, i32));
  CHECK(one == size * rank);
  world.run(scatter_v(all.data(), {ones}, &one, 1, i32, 0));
  CHECK(one == size - 1 - rank);
  world.run(gather_v(&one, 1, all.data(), reversed, i32, 0));
  CHECK(rank != 0 || all[0] == 0);
  world.run(all_to_all_v(each.data(), {ones}, all.data(), reversed, i32));
  CHECK(all[0] == size - 1);

  float x = 1;
  Call scaled = allreduce(&x, &x, 1, f32, Op::scaled_sum, 0.5);
  scaled.algorithm = "ring";
  world.run(scaled);
  CHECK(x == size * 0.5f && world.algorithm_for(scaled) == "ring" && world.traffic().sent > 0);
  CHECK(fails(ErrorCode::invalid_argument, "", [&] { world.run(send(&x, 1, f32, size)); }));
}

void calls_run_alone_and_in_spans(Communicator& world) {
  int sum = 0, got = 0;
  const Call calls[] = {allreduce(&rank, &sum, 1, i32), send(&rank, 1, i32, next, 7),
                        receive(&got, 1, i32, kAnySource, kAnyTag)};
  const auto expect_all = [&](Status status) {
    CHECK(status.source == previous && status.tag == 7 && status.bytes == sizeof got);
    CHECK(std::exchange(sum, -1) == total && std::exchange(got, -1) == previous);
  };
  std::atomic<int> successes = 0;
  const Callback count = [&](const Error* error) { successes += error == nullptr; };

  expect_all(world.run(calls));
  expect_all(world.start(calls, count).wait());
  Persistent again = world.prepare(calls);
  expect_all(again.run());
  expect_all(again.start(count).wait());
  world.run(std::span<const Call>());

  Request request;
  request = world.start(calls[0], count);
  CHECK(request.wait_for(60s) && std::exchange(sum, -1) == total && successes == 3);
  world.prepare(calls[0]).run();
  CHECK(sum == total);
}

void options_reach_the_library(Communicator& world) {
  const AllGather over_world = [&](const void* mine, void* all, std::size_t bytes) {
    world.run(all_gather(mine, all, bytes, DataType::byte));
  };
  const Options impatient = {.while_waiting = [] { throw Error(ErrorCode::aborted, "enough"); }};
  Communicator second = init(rank, size, over_world, rank == 0 ? impatient : Options{});
  if (rank == 0) CHECK(fails(ErrorCode::aborted, "enough", [&] { second.run(barrier()); }));
  world.run(barrier());

  std::map<std::string, std::string> values;
  const Store store = {
      [&](const std::string& key, const std::string& value) { values[key] = value; },
      [&](const std::string& key) { return values.at(key); }};
  Communicator alone = init(0, 1, store, {.name = "a name too long to lie within a string"});
  alone.abort("on purpose");
  CHECK(fails(ErrorCode::aborted, "too long to lie", [&] { alone.run(barrier()); }));
  CHECK(fails(ErrorCode::invalid_argument, "rank 5 of 2", [] { init(5, 2, "localhost:1", {}); }));

  Communicator half = world.split(rank % 2, -rank);
  CHECK(half.parent_ranks()[half.rank()] == rank && half.duplicate().agree(true));
  half.close();
}

/// Keeps the upper half of each value.
class Halves : public Codec {
 public:
  static inline std::atomic<int> encodings = 0;

  CodecTraits traits() const override { return {.ratio = 0.5}; }
  std::size_t max_bytes(std::size_t count) const override { return 2 * count; }
  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t) const override {
    ++encodings;
    for (std::size_t i = 0; i < values.size(); ++i)
      std::memcpy(payload + 2 * i, reinterpret_cast<const char*>(&values[i]) + 2, 2);
    return 2 * values.size();
  }
  void decode(std::span<const std::byte> payload, std::span<float> values,
              std::uint64_t) const override {
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = 0;
      std::memcpy(reinterpret_cast<char*>(&values[i]) + 2, &payload[2 * i], 2);
    }
  }
};

void codecs_compress(Communicator& world) {
  register_codec("halves", [](CodecParameters& parameters) {
    CHECK(parameters.number("level", 3, 0, 9) == 3);
    return std::make_unique<Halves>();
  });
  CHECK(codec_named("halves").traits().ratio == 0.5 &&
        codec_named("topk:ratio=0.1").traits().sparse);

  const std::vector<float> input(100'000, 1.001f);
  std::vector<float> output(input.size());
  ErrorFeedback feedback;
  Call call = allreduce(input.data(), output.data(), input.size(), f32);
  call.codec = "halves:links=all";
  call.feedback = &feedback;
  world.run(call);
  CHECK(Halves::encodings > 0 && std::abs(output[0] - size) < 0.1);
  CHECK(feedback.size() == input.size());
  ErrorFeedback restored;
  restored.restore(feedback.save());
  CHECK(restored.residual() == feedback.residual());

  call.codec = "randomk:ratio=0.1,links=all";
  call.feedback = nullptr;
  const auto with_seed = [&](std::uint64_t seed) {
    call.seed = seed;
    world.run(call);
    return output;
  };
  CHECK(with_seed(5) == with_seed(5) && with_seed(5) != with_seed(6));
}

template <class AnAggregator>
void an_aggregator_sums(Communicator& world) {
  float a[] = {1, -1, 2, -1}, b[] = {3, 4}, elsewhere[] = {5, 6};
  const std::string name = "a name too long to lie within a string";
  const Tensor tensors[] = {{"a", a, f32, {2}, {2 * sizeof(float)}, "none"}, {name, b, f32, {2}}};
  AnAggregator aggregator(world, tensors, {.op = Op::sum, .bucket_bytes = 8, .name = "pinned"});
  aggregator.submit("a");
  aggregator.submit({name, elsewhere, f32, {2}});
  CHECK(aggregator.wait() == 1 && a[1] == -1 && a[2] == 2 * size && elsewhere[1] == 6 * size);
  CHECK(aggregator.buckets().size() == 2 && aggregator.buckets()[1].tensors[0] == name);
  CHECK(aggregator.statistics().rounds == 1);
  CHECK(fails(ErrorCode::invalid_argument, "pinned", [&] { aggregator.submit("unknown"); }));

  const Tensor odd[] = {tensors[0], {.name = "b", .data = b, .codec = "nonsense"}};
  CHECK(fails(ErrorCode::invalid_argument, "nonsense", [&] { AnAggregator(world, odd); }));
}

template <class SomeLocalSteps>
void local_steps_average_and_restore(Communicator& world) {
  float x[] = {0, 0}, slope[] = {1, 1};
  const Tensor parameters[] = {{"u"}, {"v"}}, gradients[] = {{"u", &slope[0]}, {"v", &slope[1]}};
  LocalOptions options = scaffold(1);
  options.controls = LocalOptions::Controls::option_1;
  options.borrow = [&](std::string_view name, LocalOptions::Access) { return &x[name == "v"]; };
  SomeLocalSteps sync(world, parameters, options);
  sync.set_control(gradients);
  sync.correct(gradients);
  x[1] = 2.0f * rank;
  CHECK(sync.step(0.1) && x[0] == 0 && std::abs(x[1] - (size - 1)) < 1e-5);

  const std::vector<Tensor> arrays = sync.arrays();
  CHECK(arrays.size() > 1);
  for (const Tensor& array : arrays)
    CHECK(array.name.starts_with("shared/") || array.name.starts_with("own/"));
  SomeLocalSteps resumed(world, parameters, options);
  resumed.restore(arrays);
  CHECK(resumed.rounds() == 1 && resumed.state() != Synchroniser::State::failed);
  CHECK(Balancer(world, 4 * size).share().count == 4);
}

template <class ACluster>
void a_cluster_predicts() {
  const ACluster cluster(Blueprint{.hosts = 4, .ranks_per_host = 2, .slices = 2});
  CHECK(cluster.size() == 8 && cluster.host_of(7) == 3 && cluster.slice_of(7) == 1);
  CHECK(fails(ErrorCode::invalid_argument, "nonsense",
              [] { ACluster(Blueprint{.machine = "nonsense"}); }));
  const Call call = allreduce(nullptr, nullptr, 1 << 20, f32);
  const double bound = cluster.lower_bound(call);
  CHECK(bound > 0 && cluster.estimate(call).back().seconds >= bound);
  const Transfer transfers[] = {{0, 7, 1 << 20}, {1, 6, 1 << 20}};
  CHECK(cluster.exchange_time(transfers) > 0);

  TrainingStep step = {.parameter_bytes = 1 << 20,
                       .activation_bytes = 1024,
                       .layers = 4,
                       .batch = 64,
                       .compute_seconds = 1};
  CHECK(parallelize(cluster, "hybrid", step, {.model = 4}).mesh.shape() == std::vector{2, 1, 4});
  step.memory_limit = 17;
  CHECK(fails(ErrorCode::invalid_argument, "17", [&] { parallelize(cluster, "adaptive", step); }));
}

void rows_become_columns(Communicator& world) {
  const Mesh mesh({size}, {"x"});
  const Sharding rows(mesh, {{"x"}, {}}), columns(mesh, {{}, {"x"}});
  const TensorShape shape(2, size);
  CHECK(rows.slice(shape, rank)[0].start == static_cast<std::size_t>(rank));
  CHECK(Sharding::from_hlo(rows.hlo(), mesh) == rows);
  CHECK(plan_reshard(Cluster(world), rows, columns, shape, i32).back().result == columns);
  std::vector<int> row(size, rank), column(size);
  Reshard(world, rows, columns, shape, i32).run(row.data(), column.data());
  CHECK(column[next] == next);
}

void metrics_add_up() {
  const metrics::Labels labels = {{"rank", std::to_string(rank)}};
  metrics::Counter("pinned_total", "Help.", labels).add(2);
  metrics::Gauge("pinned_level", "Help.", labels).set(3);
  metrics::Histogram("pinned_size", "Help.", {1, 2}, labels).observe(1.5);
  const std::string text = metrics::text();
  for (const char* name : {"pinned_total{", "pinned_level{", "pinned_size_bucket{"})
    CHECK(text.find(name) != std::string::npos);
}

}  // namespace

int main() {
  Communicator world = init({.name = "pinned", .timeout = 60s});
  rank = world.rank();
  size = world.size();
  next = (rank + 1) % size;
  previous = (rank + size - 1) % size;
  total = size * (size - 1) / 2;

  collectives_give_their_results(world);
  calls_run_alone_and_in_spans(world);
  options_reach_the_library(world);
  codecs_compress(world);
  an_aggregator_sums<Aggregator>(world);
  an_aggregator_sums<Derived<Aggregator>>(world);
  local_steps_average_and_restore<LocalSteps>(world);
  local_steps_average_and_restore<Derived<LocalSteps>>(world);
  a_cluster_predicts<Cluster>();
  a_cluster_predicts<Derived<Cluster>>();
  rows_become_columns(world);
  metrics_add_up();
  world.close();
}
