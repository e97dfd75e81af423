// The C interface: the aggregator, the local steps and the balancer.
#include <ringlet/aggregation.h>
#include <ringlet/aggregation.hpp>

#include <algorithm>

#include "bindings/c/arguments.hpp"
#include "bindings/c/enumerations.hpp"
#include "bindings/c/errors.hpp"
#include "bindings/c/team.hpp"

struct ringlet_sync {
  std::unique_ptr<ringlet::Synchroniser> value;
};
struct ringlet_balancer {
  ringlet::Balancer value;
};

namespace ringlet::c {
namespace {

using Mode = AggregatorOptions::Mode;
using Exchange = AggregatorOptions::Exchange;
using Controls = LocalOptions::Controls;

static_assert(RINGLET_SYNC_FAILED == static_cast<int>(Synchroniser::State::failed) &&
              RINGLET_MODE_ADAPTIVE == static_cast<int>(Mode::adaptive) &&
              RINGLET_EXCHANGE_REDUCE_BROADCAST == static_cast<int>(Exchange::reduce_broadcast) &&
              RINGLET_BUCKET_FULL == static_cast<int>(Bucket::Fill::full) &&
              RINGLET_CONTROLS_OPTION_2 == static_cast<int>(Controls::option_2) &&
              RINGLET_POLICY_ADAPTIVE == static_cast<int>(Balancer::Policy::adaptive));

template <class Kind = Synchroniser>
Kind& as(const ringlet_sync* sync) {
  auto* const kind = dynamic_cast<Kind*>(required(sync, "synchroniser")->value.get());
  if (kind == nullptr)
    fail(ErrorCode::invalid_argument, "an aggregator and local steps have different functions");
  return *kind;
}

std::vector<Tensor> tensors_from(const ringlet_tensor* items, std::size_t size, std::size_t count) {
  std::vector<Tensor> tensors(count);
  for (std::size_t i = 0; i < count; ++i) {
    const ringlet_tensor item = read_sized(required(items, "list of tensors"), size, i);
    Tensor& tensor = tensors[i] = {required(item.name, "tensor's name"), item.data,
                                   enumerator(item.type, DataType::c128, "type")};
    if (item.ndim > 0) tensor.shape.assign(required(item.shape, "shape"), item.shape + item.ndim);
    if (item.strides != nullptr) tensor.strides.assign(item.strides, item.strides + item.ndim);
    set_unless_zero(tensor.codec, item.codec);
  }
  return tensors;
}

template <class Options, class From>
Options common_options(const From& from) {
  Options options;
  options.feedback = !from.no_feedback;
  options.seed = from.seed;
  set_unless_zero(options.codec, from.codec);
  set_unless_zero(options.name, from.name);
  return options;
}

AggregatorOptions options_from(const ringlet_aggregator_options* given, std::size_t size) {
  if (given == nullptr) return {};
  const auto from = read_sized(given, size);
  auto options = common_options<AggregatorOptions>(from);
  options.op = from.sum ? Op::sum : Op::average;
  options.mode = enumerator(from.mode, Mode::adaptive, "mode");
  options.exchange = enumerator(from.exchange, Exchange::reduce_broadcast, "kind of exchange");
  options.agree = from.agree;
  set_unless_zero(options.staleness, from.staleness);
  set_unless_zero(options.bucket_bytes, from.bucket_bytes);
  return options;
}

LocalOptions options_from(const ringlet_local_options* given, std::size_t size) {
  if (given == nullptr) return {};
  const auto from = read_sized(given, size);
  auto options = common_options<LocalOptions>(from);
  options.controls = enumerator(from.controls, Controls::option_2, "kind of control variates");
  options.outer_momentum = from.outer_momentum;
  options.warmup_steps = from.warmup_steps;
  options.max_rounds = from.max_rounds;
  options.overlap = from.overlap;
  set_unless_zero(options.local_steps, from.local_steps);
  set_unless_zero(options.outer_lr, from.outer_lr);
  set_unless_zero(options.participation, from.participation);
  set_unless_zero(options.fragments, from.fragments);
  set_unless_zero(options.blend, from.blend);
  set_unless_zero(options.part_bytes, from.part_bytes);
  set_unless_zero(options.keep, from.keep);
  set_unless_zero(options.error_decay, from.error_decay);
  return options;
}

}  // namespace
}  // namespace ringlet::c

using namespace ringlet::c;
using ringlet::Aggregator;
using ringlet::LocalSteps;

ringlet_code ringlet_aggregator_create_sized(ringlet_communicator* communicator,
                                             const ringlet_tensor* gradients, size_t tensor_size,
                                             size_t count,
                                             const ringlet_aggregator_options* options,
                                             size_t options_size, ringlet_sync** sync) {
  return guarded([&] {
    hand_out(sync, [&] {
      return std::make_unique<Aggregator>(unwrap(communicator),
                                          tensors_from(gradients, tensor_size, count),
                                          options_from(options, options_size));
    });
  });
}

ringlet_code ringlet_local_steps_create_sized(ringlet_communicator* communicator,
                                              const ringlet_tensor* parameters, size_t tensor_size,
                                              size_t count, const ringlet_local_options* options,
                                              size_t options_size, ringlet_sync** sync) {
  return guarded([&] {
    hand_out(sync, [&] {
      return std::make_unique<LocalSteps>(unwrap(communicator),
                                          tensors_from(parameters, tensor_size, count),
                                          options_from(options, options_size));
    });
  });
}

ringlet_code ringlet_team_aggregator_create_sized(ringlet_team* team,
                                                  const ringlet_tensor* gradients,
                                                  size_t tensor_size, size_t count,
                                                  const ringlet_aggregator_options* options,
                                                  size_t options_size, ringlet_sync** sync) {
  return guarded([&] {
    hand_out(sync, [&] {
      return std::make_unique<Aggregator>(required(team, "team")->value,
                                          tensors_from(gradients, tensor_size, count),
                                          options_from(options, options_size));
    });
  });
}

ringlet_code ringlet_team_local_steps_create_sized(ringlet_team* team,
                                                   const ringlet_tensor* parameters,
                                                   size_t tensor_size, size_t count,
                                                   const ringlet_local_options* options,
                                                   size_t options_size, ringlet_sync** sync) {
  return guarded([&] {
    hand_out(sync, [&] {
      return std::make_unique<LocalSteps>(required(team, "team")->value,
                                          tensors_from(parameters, tensor_size, count),
                                          options_from(options, options_size));
    });
  });
}

ringlet_code ringlet_sync_statistics_sized(const ringlet_sync* sync, ringlet_statistics* statistics,
                                           size_t statistics_size) {
  return guarded([&] {
    const ringlet::Statistics s = as(sync).statistics();
    const ringlet_statistics all = {static_cast<int>(as(sync).state()),
                                    s.rounds,
                                    s.gradients,
                                    s.mean_seconds,
                                    s.waited_seconds,
                                    s.bytes_sent,
                                    s.bytes_received,
                                    as(sync).chosen_codec().data()};
    write_sized(all, required(statistics, "place for the statistics"), statistics_size);
  });
}

ringlet_code ringlet_sync_join(ringlet_sync* sync, ringlet_communicator* communicator) {
  return guarded([&] { as(sync).join(unwrap(communicator)); });
}

ringlet_code ringlet_sync_arrays_sized(ringlet_sync* sync, ringlet_array_visitor visit, void* user,
                                       size_t tensor_size) {
  return guarded([&] {
    required(visit, "visitor");
    std::vector<ringlet_tensor> room = room_for<ringlet_tensor>(tensor_size);
    for (const ringlet::Tensor& array : as(sync).arrays()) {
      const ringlet_tensor view = {array.name.c_str(),
                                   array.data,
                                   static_cast<int>(array.type),
                                   array.shape.size(),
                                   array.shape.data(),
                                   array.strides.empty() ? nullptr : array.strides.data(),
                                   nullptr};
      room.front() = view;
      visit(user, room.data());
    }
  });
}

ringlet_code ringlet_sync_restore_sized(ringlet_sync* sync, const ringlet_tensor* arrays,
                                        size_t tensor_size, size_t count) {
  return guarded([&] { as(sync).restore(tensors_from(arrays, tensor_size, count)); });
}

ringlet_code ringlet_sync_save(ringlet_sync* sync, const char* path) {
  return guarded([&] { as(sync).save(required(path, "path")); });
}

ringlet_code ringlet_sync_load(ringlet_sync* sync, const char* path) {
  return guarded([&] { as(sync).load(path != nullptr ? path : ""); });
}

void ringlet_sync_free(ringlet_sync* sync) { delete sync; }

ringlet_code ringlet_aggregator_set_weight(ringlet_sync* sync, double weight) {
  return guarded([&] { as<Aggregator>(sync).set_weight(weight); });
}

ringlet_code ringlet_aggregator_submit(ringlet_sync* sync, const char* name) {
  return guarded([&] { as<Aggregator>(sync).submit(required(name, "name")); });
}

ringlet_code ringlet_aggregator_submit_tensor_sized(ringlet_sync* sync,
                                                    const ringlet_tensor* gradient,
                                                    size_t tensor_size) {
  return guarded([&] { as<Aggregator>(sync).submit(tensors_from(gradient, tensor_size, 1)[0]); });
}

ringlet_code ringlet_aggregator_wait(ringlet_sync* sync, int* rounds) {
  return guarded([&] { give(rounds, as<Aggregator>(sync).wait()); });
}

ringlet_code ringlet_aggregator_wait_for(ringlet_sync* sync, const char* name) {
  return guarded([&] { as<Aggregator>(sync).wait_for(required(name, "name")); });
}

ringlet_code ringlet_aggregator_drain(ringlet_sync* sync, int* rounds) {
  return guarded([&] { give(rounds, as<Aggregator>(sync).drain()); });
}

ringlet_code ringlet_aggregator_rebuild(ringlet_sync* sync) {
  return guarded([&] { as<Aggregator>(sync).rebuild(); });
}

ringlet_code ringlet_aggregator_staleness(ringlet_sync* sync, int* rounds) {
  return guarded([&] { give(rounds, as<Aggregator>(sync).staleness()); });
}

ringlet_code ringlet_aggregator_rounds(ringlet_sync* sync, uint64_t* rounds) {
  return guarded([&] { give(rounds, as<Aggregator>(sync).rounds()); });
}

ringlet_code ringlet_aggregator_bucket_of(ringlet_sync* sync, const char* name, int* id,
                                          size_t* bytes, int* fill) {
  return guarded([&] {
    const std::string wanted = required(name, "name");
    for (const ringlet::Bucket& bucket : as<Aggregator>(sync).buckets()) {
      if (std::ranges::count(bucket.tensors, wanted) == 0) continue;
      give(id, bucket.id);
      give(bytes, bucket.bytes);
      return give(fill, bucket.fill);
    }
    ringlet::fail(ringlet::ErrorCode::invalid_argument, "no tensor is named \"{}\"", wanted);
  });
}

ringlet_code ringlet_local_steps_correct_sized(ringlet_sync* sync, const ringlet_tensor* gradients,
                                               size_t tensor_size, size_t count) {
  return guarded(
      [&] { as<LocalSteps>(sync).correct(tensors_from(gradients, tensor_size, count)); });
}

ringlet_code ringlet_local_steps_set_control_sized(ringlet_sync* sync,
                                                   const ringlet_tensor* gradients,
                                                   size_t tensor_size, size_t count) {
  return guarded(
      [&] { as<LocalSteps>(sync).set_control(tensors_from(gradients, tensor_size, count)); });
}

ringlet_code ringlet_local_steps_step(ringlet_sync* sync, double lr, bool* changed) {
  return guarded([&] { give(changed, as<LocalSteps>(sync).step(lr)); });
}

ringlet_code ringlet_local_steps_weighted_step(ringlet_sync* sync, double lr, double weight,
                                               bool* changed) {
  return guarded([&] { give(changed, as<LocalSteps>(sync).step(lr, weight)); });
}

ringlet_code ringlet_local_steps_synchronise(ringlet_sync* sync) {
  return guarded([&] { as<LocalSteps>(sync).synchronise(); });
}

ringlet_code ringlet_local_steps_progress(ringlet_sync* sync, uint64_t* rounds, bool* takes_part,
                                          bool* finished) {
  return guarded([&] {
    give(rounds, as<LocalSteps>(sync).rounds());
    give(takes_part, as<LocalSteps>(sync).takes_part());
    give(finished, as<LocalSteps>(sync).finished());
  });
}

ringlet_code ringlet_balancer_create(ringlet_communicator* communicator, size_t batch, int policy,
                                     ringlet_balancer** balancer) {
  return guarded([&] {
    hand_out(balancer, [&] {
      return ringlet::Balancer(unwrap(communicator), batch,
                               enumerator(policy, ringlet::Balancer::Policy::adaptive, "policy"));
    });
  });
}

ringlet_code ringlet_balancer_share(const ringlet_balancer* balancer, size_t* first,
                                    size_t* count) {
  return guarded([&] {
    const ringlet::Balancer::Share share = required(balancer, "balancer")->value.share();
    give(first, share.first);
    give(count, share.count);
  });
}

ringlet_code ringlet_balancer_update(ringlet_balancer* balancer, double seconds) {
  return guarded([&] { required(balancer, "balancer")->value.update(seconds); });
}

void ringlet_balancer_free(ringlet_balancer* balancer) { delete balancer; }
