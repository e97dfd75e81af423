// The maths of local SGD, SCAFFOLD, DiLoCo and SparseLoCo, and the arrays that it needs. It makes
// no calls.
//
// x is the shared model and y this rank's parameters. T is the sum of its step sizes in the round,
// S the ranks that take part, of N. A round sums two vectors over the ranks:
//
//   drift   x - y, whose mean over S is the outer optimizer's gradient
//   change  of this rank's control variate c_i: (x - y)/T - c in option II. c moves by its sum / N.
//
// If all of S share T, then x - y = T·(change + c), and option II sends the change alone. What a
// codec drops from a change is left out of c_i too, so c stays the mean of the c_i, and the next
// change makes up for it.
//
// SparseLoCo adds the drift to its decayed residual, sends the largest values, and keeps the rest.
#pragma once

#include <ringlet/codec.hpp>

#include "aggregation/codec_choice.hpp"
#include "aggregation/local/sparse_drift.hpp"

namespace ringlet::aggregation {

/// What a rank has done for a round.
struct Work {
  double rate_sum = 0;
  std::uint64_t takes_part = 0;
  /// The weight of its drift. If any rank that takes part has none, all count alike.
  double weight = 0;
  bool operator==(const Work&) const = default;
};

/// How a round goes. All but the first two are known only once the ranks have told of their work.
struct Agenda {
  void take_in(std::vector<Work> works, LocalOptions::Controls controls);

  Work own;
  bool warming_up = false;
  int ranks = 0;
  int participants = 0;
  double common_rate_sum = 0;  ///< Not zero if the change stands in for the drift.
  double share = 1;            ///< This rank's weight over the mean weight.
};

/// A bundle's vectors in one round. Each is empty, or this rank's term and later the sum.
struct Parcel {
  /// Follows its calls, before the ranks vote on them.
  void unpack() {
    if (sparse) sparse->decode(drift);
  }

  const Bundle* bundle = nullptr;
  Values drift;
  Values change;
  // They begin empty, so after the call they hold what the codec dropped.
  ErrorFeedback drift_dropped;
  ErrorFeedback change_dropped;
  std::optional<SparseDrift>
      sparse;  ///< If there is one, it travels, and the drift stays as it is.
};

/// A parameter, whose data may last only until the next call if it is borrowed.
Tensor reach(const Tensor& parameter, const LocalOptions& options, LocalOptions::Access access);

class Outer {
 public:
  /// One tensor's. Those that the method does not need are empty.
  struct Arrays {
    Values model;
    Values momentum;
    Values control;
    Values own_control;
    Values next_control;
    Values residual;
  };

  /// The first two must outlive it.
  Outer(std::span<const Tensor> parameters, const LocalOptions& options,
        std::shared_ptr<CodecChoice> choice);

  /// x becomes y, and all else zero.
  void reset();
  /// For a rank that was given x: y becomes x, and its own arrays zero.
  void adopt();
  std::vector<Tensor> list() const;
  const Arrays& arrays(std::size_t index) const { return arrays_[index]; }

  void correct(std::size_t index, const Tensor& gradient) const;
  void set_next_control(std::size_t index, const Tensor& gradient);

  Parcel pack(const Bundle& bundle, const Agenda& agenda) const;
  /// They sum the parcels in place.
  std::vector<Call> calls_for(Communicator& communicator, std::span<Parcel> parcels,
                              std::uint64_t seed) const;
  /// Moves all but y, by a parcel that has been summed.
  void apply(const Parcel& parcel, const Agenda& agenda);
  /// Moves y this share of the way to x.
  void land(const Bundle& bundle, double share) const;

  /// Makes c the mean of the c_i again. `sum` adds values over the ranks, of which `holders` have a
  /// c_i. The others take c for theirs.
  void centre_controls(const Bundle& bundle, bool holds, int holders,
                       const std::function<void(void* values)>& sum);

 private:
  Tensor reach(std::size_t index, LocalOptions::Access access) const {
    return aggregation::reach(parameters_[index], options_, access);
  }
  void clear_own(std::size_t index);
  template <class T>
  void find_drift(const Range& range, T* drift) const;
  template <class T>
  void find_change(const Range& range, const Work& work, T* change) const;
  template <class T>
  void move_model(const Range& range, const Agenda& agenda, const T* sum, double scale);
  template <class T>
  void apply_as(const Parcel& parcel, const Agenda& agenda);
  template <class T>
  void apply_sparse(const Parcel& parcel, const Agenda& agenda);

  std::span<const Tensor> parameters_;
  std::shared_ptr<CodecChoice> choice_;
  const LocalOptions& options_;
  std::vector<Arrays> arrays_;
};

}  // namespace ringlet::aggregation
