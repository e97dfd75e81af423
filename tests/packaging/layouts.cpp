// Programs that are already built rely on these numbers. base/inputs.hpp has the rules.
#include <ringlet/aggregation.h>
#include <ringlet/cluster.h>
#include <ringlet/codec.h>
#include <ringlet/metrics.h>
#include <ringlet/team.h>
#include <ringlet/aggregation.hpp>
#include <ringlet/codec.hpp>
#include <ringlet/metrics.hpp>
#include <ringlet/sharding.hpp>
#include <ringlet/team.hpp>

#if defined(__x86_64__) && defined(__GLIBCXX__) && !defined(_GLIBCXX_DEBUG)
// GCC and clang support offsetof in any struct without virtual bases.
#pragma GCC diagnostic ignored "-Winvalid-offsetof"

namespace ringlet {

static_assert(sizeof(Aggregator) == 16);
static_assert(sizeof(Balancer) == 8);
static_assert(sizeof(Balancer::Share) == 16);
static_assert(sizeof(Bucket) == 48);
static_assert(sizeof(Chip) == 20);
static_assert(sizeof(Cluster) == 16);
static_assert(sizeof(Codec) == 8);
static_assert(sizeof(CodecTraits) == 32);
static_assert(sizeof(Communicator) == 16);
static_assert(sizeof(Degrees) == 12);
static_assert(sizeof(Error) == 48);
static_assert(sizeof(ErrorFeedback) == 16);
static_assert(sizeof(Estimate) == 48);
static_assert(sizeof(Interval) == 16);
static_assert(sizeof(Layout) == 32);
static_assert(sizeof(LocalSteps) == 16);
static_assert(sizeof(Mesh) == 16);
static_assert(sizeof(Move) == 112);
static_assert(sizeof(Parallelism) == 32);
static_assert(sizeof(Persistent) == 16);
static_assert(sizeof(Request) == 16);
static_assert(sizeof(Reshard) == 8);
static_assert(sizeof(Sharding) == 72);
static_assert(sizeof(SizedInput) == 24);
static_assert(sizeof(Statistics) == 48);
static_assert(sizeof(Status) == 24);
static_assert(sizeof(Team) == 16);
static_assert(sizeof(TensorCodec::Sizes) == 24);
static_assert(sizeof(Traffic) == 16);
static_assert(sizeof(Transfer) == 16);
static_assert(sizeof(metrics::Counter) == 8);
static_assert(sizeof(metrics::Gauge) == 8);
static_assert(sizeof(metrics::Histogram) == 8);
static_assert(sizeof(metrics::Label) == 64);
static_assert(sizeof(ringlet_label) == 16);
static_assert(sizeof(ringlet_layout) == 16);
static_assert(sizeof(ringlet_status) == 24);
static_assert(sizeof(ringlet_transfer) == 16);

// These grow after the field that was last in the first version.
static_assert(offsetof(ringlet_aggregator_options, name) == 48);
static_assert(offsetof(ringlet_blueprint, machine) == 40);
static_assert(offsetof(ringlet_call, seed) == 128);
static_assert(offsetof(ringlet_codec, block) == 64);
static_assert(offsetof(ringlet_local_options, name) == 96);
static_assert(offsetof(ringlet_options, user) == 32);
static_assert(offsetof(ringlet_team_options, user) == 88);
static_assert(offsetof(TeamChange, left) == 48);
static_assert(offsetof(ringlet_statistics, bytes_received) == 48);
static_assert(offsetof(ringlet_tensor, codec) == 48);
#define END_OF(type, field) (offsetof(type, field) + sizeof(decltype(type::field)))
static_assert(END_OF(AggregatorOptions, name) == 112);
static_assert(END_OF(Blueprint, machine) == 144);
static_assert(END_OF(Call, seed) == 192);
static_assert(END_OF(LocalOptions, borrow) == 192);
static_assert(END_OF(Options, while_waiting) == 80);
static_assert(END_OF(Store, get) == 64);
static_assert(END_OF(Tensor, codec) == 128);
static_assert(END_OF(TrainingStep, memory_limit) == 64);

// These must not end in padding. A new field would take its place, and an older program need not
// have zeroed it.
#define ENDS_WITH(type, field) static_assert(END_OF(type, field) == sizeof(type))
ENDS_WITH(AggregatorOptions, weights);
ENDS_WITH(Blueprint, machine);
ENDS_WITH(Call, inputs);
ENDS_WITH(LocalOptions, error_decay);
ENDS_WITH(Options, sums);
ENDS_WITH(Store, get);
ENDS_WITH(TeamOptions, while_waiting);
ENDS_WITH(Tensor, codec);
ENDS_WITH(TrainingStep, memory_limit);
ENDS_WITH(ringlet_aggregator_options, name);
ENDS_WITH(ringlet_blueprint, machine);
ENDS_WITH(ringlet_call, seed);
ENDS_WITH(ringlet_codec, block);
ENDS_WITH(ringlet_local_options, error_decay);
ENDS_WITH(ringlet_options, sums);
ENDS_WITH(ringlet_statistics, codec);
ENDS_WITH(ringlet_team_options, user);
ENDS_WITH(ringlet_tensor, codec);
ENDS_WITH(ringlet_tensor_codec, advance);

}  // namespace ringlet
#endif
