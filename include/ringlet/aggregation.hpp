// For training loops. An Aggregator combines the ranks' gradients at every step:
//
//   ringlet::Aggregator aggregator(world, gradients);
//   aggregator.submit("w");  // for each tensor, as the backward pass gets to it
//   aggregator.wait();
//
// LocalSteps lets the ranks train apart, and brings their parameters together now and then:
//
//   ringlet::LocalSteps sync(world, parameters, ringlet::scaffold(20));
//   sync.correct(gradients);  // then the optimizer's own step, and
//   sync.step(lr);
#pragma once

#include <ringlet/ringlet.hpp>

namespace ringlet {

class Team;

namespace aggregation {
class Core;
}

inline namespace RINGLET_INPUTS {

/// A named view of the caller's memory. Gradients and parameters are f16, bf16, f32 or f64.
struct Tensor {
  std::string name;
  void* data = nullptr;
  DataType type = DataType::f32;
  std::vector<std::size_t> shape = {};
  std::vector<std::ptrdiff_t> strides = {};  ///< In bytes. Empty is packed, in row-major order.
  std::string codec = {};                    ///< Replaces the options' codec. It may be "none".

  std::size_t count() const {
    std::size_t product = 1;
    for (const std::size_t length : shape) product *= length;
    return product;
  }
};

}  // namespace RINGLET_INPUTS

/// Of this rank, since the object was made.
struct Statistics {
  std::uint64_t rounds = 0;      ///< Those that succeeded. In streaming, each fragment is one.
  std::uint64_t gradients = 0;   ///< Tensors submitted, or local steps taken.
  double mean_seconds = 0;       ///< From a round's first call until its result is handed over.
  double waited_seconds = 0;     ///< How long rounds have held the caller up, in all.
  std::uint64_t bytes_sent = 0;  ///< After any codec, up to the end of the last round or join.
  std::uint64_t bytes_received = 0;
};

/// What Aggregator and LocalSteps share. All ranks make one, with the same tensors in any order.
/// It works on a duplicate of the communicator, so the caller's own calls never queue behind it.
/// One thread at a time may use it, but any may ask for its state and statistics.
///
/// After any error but `invalid_argument` it has failed, and repeats the error until `join`.
///
/// On a [team](team.hpp) it looks after lost and new members itself, and `join` is refused. There
/// `restore` and `load` come before the first step, need not be called by all, and only offer a
/// state: the team goes on from the newest one, unless it has had a round already.
class RINGLET_EXPORT Synchroniser {
 public:
  enum class State : std::uint8_t {
    idle,
    collecting,    ///< Gradients or local steps, for the next round.
    aggregating,   ///< A round is on the links.
    broadcasting,  ///< Its result is being written to the tensors.
    failed
  };

  Synchroniser(Synchroniser&& other) noexcept;
  Synchroniser& operator=(Synchroniser&& other) noexcept;
  /// Waits for the calls under way.
  virtual ~Synchroniser();

  State state() const;
  Statistics statistics() const;
  /// What the codec auto stands for on the present links, such as "int8". Empty if it has not
  /// chosen. The text ends in a null, and lasts as long as the process.
  std::string_view chosen_codec() const;

  /// Collective. Moves to another communicator, such as the result of shrink. A rank that has no
  /// such object yet calls the constructor instead. New ranks, and those that have missed rounds,
  /// get the others' state. LocalSteps then repeats a round that failed.
  void join(Communicator& communicator);

  /// All that a run needs to go on bit for bit, as views that last until the next call other than
  /// restore. Names begin with "shared/" where all ranks hold the same, and else with "own/".
  /// It waits for rounds in the background, and so for the other ranks.
  std::vector<Tensor> arrays() {
    std::vector<Tensor> all;
    arrays_sized(sizeof(Tensor),
                 [&](const void* array) { all.push_back(*static_cast<const Tensor*>(array)); });
    return all;
  }
  /// Collective. Takes such arrays, or none on a rank that is to get the others' state. If any
  /// rank's are refused, nothing changes on any. Residuals are dropped unless the rank and the
  /// number of ranks are as they were.
  void restore(std::span<const Tensor> arrays) { restore_sized(SizedInput::of(arrays)); }

  /// The same, through a file for each rank. It is replaced atomically, and checked before use.
  void save(const std::string& path);
  /// An empty path stands for no arrays.
  void load(const std::string& path);

 protected:
  // For Aggregator and LocalSteps alone.
  [[gnu::visibility("hidden")]] explicit Synchroniser(std::unique_ptr<aggregation::Core> core);
  [[gnu::visibility("hidden")]] aggregation::Core& core() const;

 private:
  /// Lends each array to `take` as the library's Tensor, which begins with the program's.
  void arrays_sized(std::size_t size, const std::function<void(const void* array)>& take);
  void restore_sized(SizedInput arrays);
  std::unique_ptr<aggregation::Core> core_;
};

RINGLET_EXPORT std::string_view name_of(Synchroniser::State state);

inline namespace RINGLET_INPUTS {

struct AggregatorOptions {
  enum class Mode : std::uint8_t {
    synchronous,   ///< A tensor is ready with its bucket.
    bulk,          ///< No tensor changes before the one wait.
    asynchronous,  ///< A wait gives the round of `staleness` steps ago.
    adaptive       ///< The same with a delay of 0 to `staleness`, which grows while ranks wait.
  };
  /// Other names for allreduce's algorithms: the cheapest, ring, one_shot, direct and tree.
  enum class Exchange : std::uint8_t { allreduce, ring, all_gather, all_to_all, reduce_broadcast };

  Op op = Op::average;  ///< Or sum. Both count each rank by its weight.
  Mode mode = Mode::synchronous;
  int staleness = 1;  ///< From 1 to 64, in the last two modes.
  Exchange exchange = Exchange::allreduce;
  std::size_t bucket_bytes = 4 << 20;  ///< A larger tensor has a bucket to itself.
  /// Ends each round with agree, so that it succeeds on all survivors or changes nothing on any.
  bool agree = false;
  std::string codec = {};
  bool feedback = true;            ///< Sends later what a codec drops.
  std::uint64_t seed = 0;          ///< For the codecs' random choices.
  std::string name = "gradients";  ///< For messages and metrics.
  /// Without weights, a 16-bit tensor that has no codec travels in 16 bits, and not as f32. That is
  /// for the first two modes, on a communicator.
  enum class Weights : std::uint64_t { on, off };
  Weights weights = Weights::on;
};

}  // namespace RINGLET_INPUTS

/// Tensors that travel in one call. Buckets start in the order of their ids.
struct Bucket {
  enum class Fill : std::uint8_t { empty, partial, full };
  int id = 0;
  std::size_t bytes = 0;
  Fill fill = Fill::empty;
  std::vector<std::string> tensors;
};

/// In each round, every rank submits each tensor once, in any order, and then waits. The result
/// replaces the tensor, which must be left alone in between.
class RINGLET_EXPORT Aggregator : public Synchroniser {
 public:
  /// Collective. Buckets follow rank 0's list, so begin it with the gradients that come first.
  /// A tensor's data may be null until it is submitted.
  Aggregator(Communicator& communicator, std::span<const Tensor> gradients,
             const AggregatorOptions& options = {})
      : Aggregator(SizedInput::of(gradients), SizedInput::of(options), communicator) {}
  /// In the first two modes only. A newcomer gets the team's registered state here.
  Aggregator(Team& team, std::span<const Tensor> gradients, const AggregatorOptions& options = {})
      : Aggregator(SizedInput::of(gradients), SizedInput::of(options), team) {}

  /// This rank's weight, from the next round on; at first 1. With 0 it adds nothing and need submit
  /// nothing. A negative or non-finite weight, or an average with no weight at all, makes that
  /// round an `invalid_argument` on all ranks.
  void set_weight(double weight);

  /// Takes the tensor from where it last was, and starts the buckets that can start.
  void submit(std::string_view name);
  /// The same from a new place.
  void submit(const Tensor& gradient) { submit_sized(SizedInput::of(gradient)); }

  /// Ends the round. Returns how many rounds' results the tensors now hold the sum of: always 1 in
  /// the first two modes. With 0 they hold zeros. Every round is handed over exactly once.
  int wait();
  /// Before that, and only if the mode is synchronous, without `agree`: returns once this tensor
  /// holds its result. Its bucket and the earlier ones must be full. The bucket's memory is freed,
  /// so a round can pass through the host a few buckets at a time.
  void wait_for(std::string_view name);
  /// Between rounds: as wait, for all the rounds that are still held back.
  int drain();
  /// After wait, in the first two modes, on a communicator: puts the codecs' state back as it was
  /// before that round, for a step that will be skipped. A result that is not finite does so too.
  void undo();

  /// Collective, between rounds. Forms the buckets anew, in the order that rank 0 last submitted
  /// in. Residuals follow their tensors.
  void rebuild();

  std::vector<Bucket> buckets() const;
  /// How many rounds are held back at most, for now.
  int staleness() const;
  /// Those handed over, also before a restore or to the ranks that this one joined.
  std::uint64_t rounds() const;

 private:
  Aggregator(SizedInput gradients, SizedInput options, Communicator& communicator);
  Aggregator(SizedInput gradients, SizedInput options, Team& team);
  void submit_sized(SizedInput gradient);
};

inline namespace RINGLET_INPUTS {

/// A round moves the shared model x by an outer optimizer, whose gradient is the mean of x - y over
/// the ranks' parameters y. The defaults are local SGD.
struct LocalOptions {
  /// SCAFFOLD's control variates. A rank's own is its gradient at x (option I), or its mean
  /// gradient over the round's steps (option II).
  enum class Controls : std::uint8_t { off, option_1, option_2 };

  int local_steps = 1;  ///< In a round. It may differ between ranks.
  double outer_lr = 1;
  double outer_momentum = 0;  ///< Nesterov's.
  Controls controls = Controls::off;
  std::uint64_t warmup_steps = 0;  ///< So many first rounds are plain averages, of one step each.
  std::uint64_t max_rounds = 0;    ///< Zero is no limit.
  double participation = 1;        ///< The share of the ranks that is drawn for each round.

  // Streaming, which does not go with control variates.
  int fragments = 1;   ///< Equal pieces of the model, which take turns within a round.
  int overlap = 0;     ///< Steps taken while one travels: up to local_steps / fragments.
  double blend = 0.5;  ///< After such steps, y moves this share of the way to the new x.

  /// So much of the model is exchanged and agreed on at a time, which bounds the buffers.
  std::size_t part_bytes = 8 << 20;
  std::string codec = {};
  bool feedback = true;             ///< Sends later what a codec drops.
  std::uint64_t seed = 0;           ///< For the draws and the codecs' random choices.
  std::string name = "parameters";  ///< For messages and metrics.

  enum class Access : std::uint8_t { read, overwrite, change };
  /// For parameters that live elsewhere, such as on a device. Their tensors then have no data and
  /// no strides, and the state leaves them out. It gives a tensor's address, which is used
  /// until it is called again or the call returns. Before `overwrite`, the contents do not matter.
  std::function<void*(std::string_view name, Access access)> borrow = {};

  /// SparseLoCo, in place of a codec: a rank sends so many of every 4096 values, up to 1024, in two
  /// bits each. Zero is off.
  int keep = 0;
  double error_decay =
      0.95;  ///< The share of what it has not sent that a rank takes to the next round.
};

inline LocalOptions local_sgd(int local_steps) { return {.local_steps = local_steps}; }
inline LocalOptions scaffold(int local_steps) {
  return {.local_steps = local_steps, .controls = LocalOptions::Controls::option_2};
}
inline LocalOptions diloco(int local_steps) {
  return {.local_steps = local_steps, .outer_lr = 0.7, .outer_momentum = 0.9};
}
inline LocalOptions sparse_loco(int local_steps) {
  return {.local_steps = local_steps, .keep = 64};
}

}  // namespace RINGLET_INPUTS

/// Local SGD, SCAFFOLD, DiLoCo and SparseLoCo. Parameters are read and written only during calls,
/// and change only once the ranks have agreed that a round succeeded.
class RINGLET_EXPORT LocalSteps : public Synchroniser {
 public:
  /// Collective. The parameters must outlive it. All ranks start from rank 0's.
  LocalSteps(Communicator& communicator, std::span<const Tensor> parameters,
             const LocalOptions& options)
      : LocalSteps(SizedInput::of(parameters), SizedInput::of(options), communicator) {}
  /// A newcomer gets the team's parameters and registered state here.
  LocalSteps(Team& team, std::span<const Tensor> parameters, const LocalOptions& options)
      : LocalSteps(SizedInput::of(parameters), SizedInput::of(options), team) {}

  /// Adds the control variates, if any, to the gradients of these parameters, in place.
  void correct(std::span<const Tensor> gradients) { correct_sized(SizedInput::of(gradients)); }
  /// For option I: this rank's gradient at x, in place of the first that correct sees in the round.
  void set_control(std::span<const Tensor> gradients) {
    set_control_sized(SizedInput::of(gradients));
  }

  /// Follows each local step; control variates need its size. True if it changed the parameters.
  /// If the round fails, the step has counted all the same.
  bool step(double lr);
  /// On a team only. Each member then counts in a round by the sum of its steps' weights, such as
  /// their tokens.
  bool step(double lr, double weight);
  /// Has a whole round now, after which all ranks hold the same parameters. A rank that has taken
  /// no step since the last one sits it out.
  void synchronise();

  /// Whether this rank was drawn for the round. If not, it calls step but may skip the work.
  bool takes_part() const;
  /// Those completed, also before a restore or by the ranks that this one joined.
  std::uint64_t rounds() const;
  /// After max_rounds, when step is refused.
  bool finished() const;

 private:
  LocalSteps(SizedInput parameters, SizedInput options, Communicator& communicator);
  LocalSteps(SizedInput parameters, SizedInput options, Team& team);
  void correct_sized(SizedInput gradients);
  void set_control_sized(SizedInput gradients);
};

/// Splits a global batch so that the ranks take equally long. Give the Aggregator each rank's count
/// as its weight, and the mean gradient of its share: the result is that of the whole batch.
class RINGLET_EXPORT Balancer {
 public:
  enum class Policy : std::uint8_t {
    fixed,    ///< Equal shares. In Python, "static".
    dynamic,  ///< By the last speeds.
    adaptive  ///< By their moving averages.
  };
  struct Share {
    std::size_t first = 0;
    std::size_t count = 0;
  };

  /// Collective. Every rank gets at least one sample, if there are enough.
  Balancer(Communicator& communicator, std::size_t batch, Policy policy = Policy::adaptive);
  Balancer(Balancer&& other) noexcept;
  Balancer& operator=(Balancer&& other) noexcept;
  ~Balancer();

  Share share() const;
  /// Collective. Takes the time that this rank computed on its share, without its waits. Zero
  /// stands for no measurement.
  void update(double seconds);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringlet
