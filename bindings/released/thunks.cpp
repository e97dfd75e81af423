// The symbols by which programs built for Ringlet 0.1.0 pass input structs. Those programs pass no
// size, so each thunk reads its structs with the sizes of that release.
//
// A label gives each thunk the mangled name of a function that the headers no longer declare. In
// the Itanium C++ ABI a method is called like a function whose first parameter is the object.
#include <new>

#include "aggregation/inputs.hpp"
#include "sharding/inputs.hpp"

// GCC and clang support offsetof in any struct without virtual bases.
#pragma GCC diagnostic ignored "-Winvalid-offsetof"

namespace ringlet::released {

/// Where the release's struct ended: after the field that was then its last.
template <class Struct>
constexpr std::size_t kSize = 0;
#define RELEASED_UP_TO(Struct, field) \
  template <>                         \
  constexpr std::size_t kSize<Struct> = offsetof(Struct, field) + sizeof(Struct::field)
RELEASED_UP_TO(AggregatorOptions, name);
RELEASED_UP_TO(Blueprint, machine);
RELEASED_UP_TO(Call, seed);
RELEASED_UP_TO(LocalOptions, borrow);
RELEASED_UP_TO(Options, while_waiting);
RELEASED_UP_TO(Store, get);
RELEASED_UP_TO(Tensor, codec);
RELEASED_UP_TO(TrainingStep, memory_limit);

/// A reference to the release's struct.
template <class Struct>
struct Old {
  Current<Struct> read() const { return Current<Struct>({data, kSize<Struct>, 1}); }
  const void* data;
};

/// A std::span of them.
template <class Struct>
struct OldSpan {
  CurrentSpan<Struct> read() const { return CurrentSpan<Struct>({data, kSize<Struct>, count}); }
  const void* data;
  std::size_t count;
};

/// The release's Tensor, for the vector that the program gets from `arrays` and then frees.
struct OldTensor {
  std::string name;
  void* data;
  DataType type;
  std::vector<std::size_t> shape;
  std::vector<std::ptrdiff_t> strides;
  std::string codec;
};
static_assert(sizeof(OldTensor) == kSize<Tensor>);

/// Declares a function under a mangled name, and begins its definition.
#define THUNK(symbol, ...)                    \
  RINGLET_EXPORT __VA_ARGS__ __asm__(symbol); \
  __VA_ARGS__

// Parts of mangled names.
#define SPAN_OF(name) "St4spanIKNS_" name "ELm18446744073709551615EE"
#define CALLBACK "St8functionIFvPKNS_5ErrorEEE"
#define STRING_VIEW "St17basic_string_viewIcSt11char_traitsIcEE"

THUNK("_ZN7ringlet4initERKNS_7OptionsE", Communicator init(Old<Options> options)) {
  return ringlet::init(*options.read());
}

THUNK("_ZN7ringlet4initEii" STRING_VIEW "RKNS_7OptionsE",
      Communicator init(int rank, int size, std::string_view rendezvous, Old<Options> options)) {
  return ringlet::init(rank, size, rendezvous, *options.read());
}

THUNK("_ZN7ringlet4initEiiRKSt8functionIFvPKvPvmEERKNS_7OptionsE",
      Communicator init(int rank, int size, const AllGather& all_gather, Old<Options> options)) {
  return ringlet::init(rank, size, all_gather, *options.read());
}

THUNK("_ZN7ringlet4initEiiRKNS_5StoreERKNS_7OptionsE",
      Communicator init(int rank, int size, Old<Store> store, Old<Options> options)) {
  return ringlet::init(rank, size, *store.read(), *options.read());
}

THUNK("_ZN7ringlet12Communicator3runERKNS_4CallE", Status run(Communicator* self, Old<Call> call)) {
  return self->run(*call.read());
}

THUNK("_ZN7ringlet12Communicator3runE" SPAN_OF("4Call"),
      Status run(Communicator* self, OldSpan<Call> calls)) {
  return self->run(*calls.read());
}

THUNK("_ZN7ringlet12Communicator5startERKNS_4CallE" CALLBACK,
      Request start(Communicator* self, Old<Call> call, Callback callback)) {
  return self->start(*call.read(), std::move(callback));
}

THUNK("_ZN7ringlet12Communicator5startE" SPAN_OF("4Call") CALLBACK,
      Request start(Communicator* self, OldSpan<Call> calls, Callback callback)) {
  return self->start(*calls.read(), std::move(callback));
}

THUNK("_ZN7ringlet12Communicator7prepareERKNS_4CallE",
      Persistent prepare(Communicator* self, Old<Call> call)) {
  return self->prepare(*call.read());
}

THUNK("_ZN7ringlet12Communicator7prepareE" SPAN_OF("4Call"),
      Persistent prepare(Communicator* self, OldSpan<Call> calls)) {
  return self->prepare(*calls.read());
}

THUNK("_ZN7ringlet12Communicator13algorithm_forERKNS_4CallE",
      std::string_view algorithm_for(Communicator* self, Old<Call> call)) {
  return self->algorithm_for(*call.read());
}

// A constructor has two symbols: C1 makes a whole object, and C2 a base. Without virtual bases they
// do the same.

THUNK("_ZN7ringlet7ClusterC1ERKNS_9BlueprintE",
      void make_cluster(void* self, Old<Blueprint> blueprint)) {
  new (self) Cluster(*blueprint.read());
}

THUNK("_ZN7ringlet7ClusterC2ERKNS_9BlueprintE",
      void make_cluster_base(void* self, Old<Blueprint> blueprint)) {
  make_cluster(self, blueprint);
}

THUNK("_ZNK7ringlet7Cluster8estimateERKNS_4CallE",
      std::vector<Estimate> estimate(const Cluster* self, Old<Call> call)) {
  return self->estimate(*call.read());
}

THUNK("_ZNK7ringlet7Cluster11lower_boundERKNS_4CallE",
      double lower_bound(const Cluster* self, Old<Call> call)) {
  return self->lower_bound(*call.read());
}

THUNK("_ZN7ringlet11parallelizeERKNS_7ClusterE" STRING_VIEW "RKNS_12TrainingStepENS_7DegreesE",
      Parallelism parallelize(const Cluster& cluster, std::string_view scheme,
                              Old<TrainingStep> step, Degrees degrees)) {
  return ringlet::parallelize(cluster, scheme, *step.read(), degrees);
}

THUNK("_ZN7ringlet12Synchroniser6arraysEv", std::vector<OldTensor> arrays(Synchroniser* self)) {
  std::vector<OldTensor> all;
  for (const Tensor& array : self->arrays())
    all.push_back({array.name, array.data, array.type, array.shape, array.strides, array.codec});
  return all;
}

THUNK("_ZN7ringlet12Synchroniser7restoreE" SPAN_OF("6Tensor"),
      void restore(Synchroniser* self, OldSpan<Tensor> arrays)) {
  self->restore(*arrays.read());
}

THUNK(
    "_ZN7ringlet10AggregatorC1ERNS_12CommunicatorE" SPAN_OF("6Tensor") "RKNS_17AggregatorOptionsE",
    void make_aggregator(void* self, Communicator& communicator, OldSpan<Tensor> gradients,
                         Old<AggregatorOptions> options)) {
  new (self) Aggregator(communicator, *gradients.read(), *options.read());
}

THUNK(
    "_ZN7ringlet10AggregatorC2ERNS_12CommunicatorE" SPAN_OF("6Tensor") "RKNS_17AggregatorOptionsE",
    void make_aggregator_base(void* self, Communicator& communicator, OldSpan<Tensor> gradients,
                              Old<AggregatorOptions> options)) {
  make_aggregator(self, communicator, gradients, options);
}

THUNK("_ZN7ringlet10Aggregator6submitERKNS_6TensorE",
      void submit(Aggregator* self, Old<Tensor> gradient)) {
  self->submit(*gradient.read());
}

THUNK("_ZN7ringlet10LocalStepsC1ERNS_12CommunicatorE" SPAN_OF("6Tensor") "RKNS_12LocalOptionsE",
      void make_local_steps(void* self, Communicator& communicator, OldSpan<Tensor> parameters,
                            Old<LocalOptions> options)) {
  new (self) LocalSteps(communicator, *parameters.read(), *options.read());
}

THUNK("_ZN7ringlet10LocalStepsC2ERNS_12CommunicatorE" SPAN_OF("6Tensor") "RKNS_12LocalOptionsE",
      void make_local_steps_base(void* self, Communicator& communicator, OldSpan<Tensor> parameters,
                                 Old<LocalOptions> options)) {
  make_local_steps(self, communicator, parameters, options);
}

THUNK("_ZN7ringlet10LocalSteps7correctE" SPAN_OF("6Tensor"),
      void correct(LocalSteps* self, OldSpan<Tensor> gradients)) {
  self->correct(*gradients.read());
}

THUNK("_ZN7ringlet10LocalSteps11set_controlE" SPAN_OF("6Tensor"),
      void set_control(LocalSteps* self, OldSpan<Tensor> gradients)) {
  self->set_control(*gradients.read());
}

}  // namespace ringlet::released
