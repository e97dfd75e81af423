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

/// A named view of the caller's memory. Gradients and parameters are f16, bf16, f32 or f64. By
/// default, 16-bit tensors are summed, kept and sent as f32. No lossy codec takes f64. One array
/// under two names, such as a tied weight, is refused: list it once.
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

/// This rank's totals since the synchroniser was made. They are also the metrics ringlet_sync_*.
struct Statistics {
  std::uint64_t rounds = 0;      ///< Successful rounds. In streaming, each fragment is one.
  std::uint64_t gradients = 0;   ///< Tensors submitted, or local steps taken.
  double mean_seconds = 0;       ///< From a round's first call until its result is handed over.
  double waited_seconds = 0;     ///< How long rounds have held the caller up, in all.
  std::uint64_t bytes_sent = 0;  ///< After any codec, up to the end of the last round or join.
  std::uint64_t bytes_received = 0;
};

/// The base of Aggregator and LocalSteps. All ranks make one, with the same tensors in any order.
/// It works on a duplicate of the communicator, so the caller's own calls never queue behind it,
/// but an abort of the original ends its waits. One thread at a time may use it, though any may ask
/// for its state and statistics.
///
/// After any error but `invalid_argument` it has failed, and repeats the error until `join`.
///
/// On a [team](team.hpp) it handles lost and new members itself, and `join` is refused. There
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
  /// The codec that "auto" has chosen, such as "int8", or one of its choices if tensors differ.
  /// Empty until it has chosen. The text is null-terminated, and lasts as long as the process.
  std::string_view chosen_codec() const;

  /// Collective. Moves to another communicator, such as the result of shrink. New ranks call the
  /// constructor instead. They, and ranks that have missed rounds, get the others' state. After a
  /// failure, LocalSteps repeats the round, and an Aggregator drops the rounds that it held back.
  void join(Communicator& communicator);

  /// The state that a run needs to go on bit for bit, as views that last until the next call other
  /// than restore. Names begin with "shared/" where all ranks hold the same, and else with "own/".
  /// Waits for rounds in the background, and so for the other ranks. Call it on an Aggregator only
  /// between rounds; its weight and its latest order of submission are left out.
  std::vector<Tensor> arrays() {
    std::vector<Tensor> all;
    arrays_sized(sizeof(Tensor),
                 [&](const void* array) { all.push_back(*static_cast<const Tensor*>(array)); });
    return all;
  }
  /// Collective. Loads what `arrays` gave. A rank that passes none, or those of an earlier round,
  /// gets the others' state. If any rank's arrays are refused, no rank changes. Residuals are
  /// dropped unless the rank and the number of ranks are as they were.
  void restore(std::span<const Tensor> arrays) { restore_sized(SizedInput::of(arrays)); }

  /// Writes this rank's `arrays` to a file with a checksum, which replaces any old one atomically.
  void save(const std::string& path);
  /// Collective. Restores from a file that `save` wrote. An empty path stands for no arrays.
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
    synchronous,   ///< Each tensor holds its result once its bucket is done.
    bulk,          ///< No tensor changes before `wait`.
    asynchronous,  ///< `wait` delivers the round of `staleness` steps ago.
    /// Asynchronous, with a delay of 0 to `staleness`. The delay rises when the ranks wait over 10%
    /// of their time, and falls after 32 rounds in which they do not. Only this mode depends on
    /// timing.
    adaptive
  };
  /// The allreduce algorithm: the cheapest, ring, one_shot (which takes no codec), direct or tree.
  enum class Exchange : std::uint8_t { allreduce, ring, all_gather, all_to_all, reduce_broadcast };

  Op op = Op::average;  ///< Σ wᵢgᵢ / Σ wᵢ for the ranks' weights wᵢ. Op::sum gives Σ wᵢgᵢ.
  Mode mode = Mode::synchronous;
  int staleness = 1;  ///< From 1 to 64, in the asynchronous and adaptive modes.
  Exchange exchange = Exchange::allreduce;
  std::size_t bucket_bytes = 4 << 20;  ///< A larger tensor has a bucket to itself.
  /// Ends each round with agree, so that it succeeds on all survivors or changes nothing on any.
  bool agree = false;
  std::string codec = {};
  bool feedback = true;            ///< Sends later what a codec drops.
  std::uint64_t seed = 0;          ///< For the codecs' random choices.
  std::string name = "gradients";  ///< For messages and metrics.
  /// With weights off, a 16-bit tensor that has no codec travels in 16 bits instead of as f32. Only
  /// for the synchronous and bulk modes, on a communicator.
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
///
/// A result that is not finite shows on all ranks, and the next round is as if that one had not
/// been. In the asynchronous and adaptive modes, that holds only for the residual of the bucket
/// concerned.
///
/// The buckets take one copy of the gradients, and one more for each round held back. Error
/// feedback takes two more. In the synchronous mode without `agree`, a packed f32 or f64 tensor
/// that has a bucket to itself is not copied.
class RINGLET_EXPORT Aggregator : public Synchroniser {
 public:
  /// Collective. Buckets follow rank 0's list, so begin it with the gradients that come first.
  /// A tensor's data may be null until it is submitted.
  Aggregator(Communicator& communicator, std::span<const Tensor> gradients,
             const AggregatorOptions& options = {})
      : Aggregator(SizedInput::of(gradients), SizedInput::of(options), communicator) {}
  /// Synchronous and bulk modes only. A newcomer gets the team's registered state here.
  Aggregator(Team& team, std::span<const Tensor> gradients, const AggregatorOptions& options = {})
      : Aggregator(SizedInput::of(gradients), SizedInput::of(options), team) {}

  /// Sets this rank's weight from the next round on; at first it is 1. A rank of weight 0 adds
  /// nothing, not even NaN, and need not submit. A negative or non-finite weight, or an average
  /// with no weight at all, makes that round an `invalid_argument` on all ranks.
  void set_weight(double weight);

  /// Submits the tensor at its last known address, and starts the full buckets in order.
  void submit(std::string_view name);
  /// The same for a tensor at a new address.
  void submit(const Tensor& gradient) { submit_sized(SizedInput::of(gradient)); }

  /// Ends the round. Returns the number of rounds whose sum the tensors now hold: usually 1. In the
  /// asynchronous and adaptive modes it is 0, with zeros in the tensors, while the delay builds up,
  /// and 2 when the delay has just shrunk. Every round is delivered exactly once.
  int wait();
  /// Before `wait`, returns once this tensor holds its result. Needs the synchronous mode without
  /// `agree`, and the tensor's bucket and the earlier ones must be full. The bucket's memory is
  /// freed, so a round can pass through the host a few buckets at a time.
  void wait_for(std::string_view name);
  /// Like `wait`, but delivers all the rounds that are still held back. Call it between rounds.
  int drain();
  /// After `wait`, puts the codecs' state back as it was before that round, for a step that will be
  /// skipped. Only for the synchronous and bulk modes, on a communicator.
  void undo();

  /// Collective, between rounds. Forms the buckets anew, in the order that rank 0 last submitted
  /// in. Residuals follow their tensors.
  void rebuild();

  std::vector<Bucket> buckets() const;
  /// The present delay: the most rounds that are held back.
  int staleness() const;
  /// The rounds delivered in the whole run, including those before a restore or a join.
  std::uint64_t rounds() const;

 private:
  Aggregator(SizedInput gradients, SizedInput options, Communicator& communicator);
  Aggregator(SizedInput gradients, SizedInput options, Team& team);
  void submit_sized(SizedInput gradient);
};

inline namespace RINGLET_INPUTS {

/// x is the shared model, y a rank's parameters, and δ the mean of x - y over the ranks that take
/// part. With η = outer_lr and μ = outer_momentum, a round sets m = μm + δ, x -= η(δ + μm), and
/// then y = x. Codecs compress x - y. The defaults are local SGD.
struct LocalOptions {
  /// SCAFFOLD adds c - cᵢ to each gradient, where cᵢ is the rank's control variate and c their
  /// mean. A new rank takes c for its cᵢ. In option 1, the next cᵢ is the rank's gradient at x. In
  /// option 2 it is cᵢ - c + (x - y)/T, where T is the sum of the rates given to `step`. A round
  /// sends two vectors, or in option 2 only one if the ranks share T.
  enum class Controls : std::uint8_t { off, option_1, option_2 };

  int local_steps = 1;  ///< Steps in a round. Ranks may differ in this.
  double outer_lr = 1;
  double outer_momentum = 0;  ///< Nesterov's.
  Controls controls = Controls::off;
  std::uint64_t warmup_steps = 0;  ///< This many first rounds are plain averages of one step.
  std::uint64_t max_rounds = 0;    ///< Zero is no limit.
  double participation = 1;        ///< The share of the ranks that is drawn for each round.

  // Streaming, which cannot be combined with control variates.
  int fragments = 1;   ///< Equal pieces of the model, which take turns within a round.
  int overlap = 0;     ///< Steps taken while one travels: up to local_steps / fragments.
  double blend = 0.5;  ///< After such steps, y moves this share of the way to the new x.

  /// The model is exchanged and agreed on in parts of this size. Without overlap, two parts are
  /// buffered. A failed round is repeated from the part that failed, so earlier parts keep a lost
  /// rank's work. With overlap, the buffers take 1/fragments of the model, or thrice that with
  /// feedback.
  std::size_t part_bytes = 8 << 20;
  std::string codec = {};
  bool feedback = true;             ///< Sends later what a codec drops.
  std::uint64_t seed = 0;           ///< For the draws and the codecs' random choices.
  std::string name = "parameters";  ///< For messages and metrics.

  enum class Access : std::uint8_t { read, overwrite, change };
  /// For parameters that live elsewhere, such as on a device. Their tensors then have no data and
  /// no strides, and saved state leaves them out. Returns a tensor's address, which Ringlet uses
  /// until it next calls `borrow` or returns. With `overwrite`, the old contents are not needed.
  std::function<void*(std::string_view name, Access access)> borrow = {};

  /// Turns on SparseLoCo, in place of a codec and outer momentum. Zero is off, and 1024 the most.
  /// Each rank sets its residual e = error_decay·e + x - y, sends the `keep` largest of every 4096
  /// values of e in two bits each, and takes them off e. x moves by η times the mean of what was
  /// sent. In a matrix, the 4096 are a square of 64 x 64. A small tensor sends the same share, and
  /// at least one value. Unlike a codec, this also applies within a host.
  int keep = 0;
  /// The share of SparseLoCo's residual that is kept for the next round.
  double error_decay = 0.95;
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
  /// Collective. The parameters must outlive this object. All ranks start from rank 0's.
  LocalSteps(Communicator& communicator, std::span<const Tensor> parameters,
             const LocalOptions& options)
      : LocalSteps(SizedInput::of(parameters), SizedInput::of(options), communicator) {}
  /// A newcomer gets the team's parameters and registered state here.
  LocalSteps(Team& team, std::span<const Tensor> parameters, const LocalOptions& options)
      : LocalSteps(SizedInput::of(parameters), SizedInput::of(options), team) {}

  /// Adds the control variates, if any, to the gradients of these parameters, in place.
  void correct(std::span<const Tensor> gradients) { correct_sized(SizedInput::of(gradients)); }
  /// For option 1: sets this rank's gradient at x. The default is the first gradient that `correct`
  /// sees in the round.
  void set_control(std::span<const Tensor> gradients) {
    set_control_sized(SizedInput::of(gradients));
  }

  /// Call it after each local step, with the learning rate, which SCAFFOLD needs. Returns true if
  /// it changed the parameters. The step counts even if the round fails.
  bool step(double lr);
  /// On a team only. Each member then counts in a round by the sum of its steps' weights, such as
  /// their tokens. If any member gives no weights, all count alike.
  bool step(double lr, double weight);
  /// Runs a whole round now, after which all ranks hold the same parameters. A rank that has taken
  /// no step since the last round adds nothing to the mean.
  void synchronise();

  /// Whether this rank was drawn for the round. If not, it calls step but may skip the work.
  bool takes_part() const;
  /// The rounds completed in the whole run, including those before a restore or a join.
  std::uint64_t rounds() const;
  /// True once max_rounds are complete. `step` is then refused.
  bool finished() const;

 private:
  LocalSteps(SizedInput parameters, SizedInput options, Communicator& communicator);
  LocalSteps(SizedInput parameters, SizedInput options, Team& team);
  void correct_sized(SizedInput gradients);
  void set_control_sized(SizedInput gradients);
};

/// Splits a global batch so that the ranks take equally long. Give the Aggregator the mean gradient
/// of this rank's share, with share().count as the weight: the result is the whole batch's
/// gradient.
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
