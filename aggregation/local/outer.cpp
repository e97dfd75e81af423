#include "aggregation/local/outer.hpp"

#include "aggregation/core.hpp"
#include "aggregation/loops.hpp"
#include "base/hash.hpp"

namespace ringlet::aggregation {

using Access = LocalOptions::Access;
using Controls = LocalOptions::Controls;

void Agenda::take_in(std::vector<Work> works, Controls controls) {
  ranks = static_cast<int>(works.size());
  std::erase_if(works, [](const Work& work) { return !work.takes_part; });
  participants = static_cast<int>(works.size());
  if (works.empty()) return;
  const auto [lightest, heaviest] = std::ranges::minmax(works, {}, &Work::weight);
  if (lightest.weight > 0 && lightest.weight != heaviest.weight) {
    double mean = 0;
    for (const Work& work : works) mean += work.weight / participants;
    share = own.weight / mean;
    return;
  }
  const auto [least, most] = std::ranges::minmax(works, {}, &Work::rate_sum);
  if (controls == Controls::option_2 && least.rate_sum == most.rate_sum)
    common_rate_sum = most.rate_sum;
}

Tensor reach(const Tensor& parameter, const LocalOptions& options, Access access) {
  Tensor reached = parameter;
  if (options.borrow) reached.data = options.borrow(parameter.name, access);
  check_data(reached);
  return reached;
}

Outer::Outer(std::span<const Tensor> parameters, const LocalOptions& options,
             std::shared_ptr<CodecChoice> choice)
    : parameters_(parameters),
      choice_(std::move(choice)),
      options_(options),
      arrays_(parameters.size()) {}

void Outer::clear_own(std::size_t index) {
  const Tensor& y = parameters_[index];
  const auto zeros_if = [&](bool needed) { return needed ? Values(y.type, y.count()) : Values(); };
  Arrays& arrays = arrays_[index];
  arrays.control = zeros_if(options_.controls != Controls::off);
  arrays.own_control = zeros_if(options_.controls != Controls::off);
  arrays.next_control = zeros_if(options_.controls == Controls::option_1);
  arrays.residual = zeros_if(options_.feedback && (is_lossy(y.codec) || options_.keep > 0));
}

void Outer::reset() {
  for (std::size_t index = 0; index < arrays_.size(); ++index) {
    const Tensor y = reach(index, Access::read);
    arrays_[index].model = Values(y.type, y.count());
    read_values(y, 0, y.count(), arrays_[index].model.at());
    if (options_.outer_momentum != 0) arrays_[index].momentum = Values(y.type, y.count());
    clear_own(index);
  }
}

void Outer::adopt() {
  for (std::size_t index = 0; index < arrays_.size(); ++index) {
    const Tensor y = reach(index, Access::overwrite);
    write_values(y, 0, y.count(), arrays_[index].model.at());
    clear_own(index);
  }
}

std::vector<Tensor> Outer::list() const {
  std::vector<Tensor> list;
  for (std::size_t index = 0; index < arrays_.size(); ++index) {
    const Tensor& y = parameters_[index];
    const auto add = [&](const std::string& prefix, const Values& values) {
      if (values) list.push_back(values.view(prefix, y));
    };
    if (!options_.borrow)
      list.push_back({kParameters + y.name, y.data, y.type, y.shape, y.strides});
    add("shared/model/", arrays_[index].model);
    add("shared/momentum/", arrays_[index].momentum);
    // All ranks hold the same c, but a meeting finds it anew instead of handing it on.
    add("own/mean_control/", arrays_[index].control);
    add("own/control/", arrays_[index].own_control);
    add("own/next_control/", arrays_[index].next_control);
    add(kResidual, arrays_[index].residual);
  }
  return list;
}

void Outer::correct(std::size_t index, const Tensor& gradient) const {
  const Arrays& arrays = arrays_[index];
  with_value_type(gradient.type, [&]<class T>(T) {
    change_values<T>(gradient, 0, gradient.count(), [&](T* g, std::size_t at, std::size_t count) {
      loops::add_difference<T>(g, 1, arrays.control.at<T>(at), arrays.own_control.at<T>(at), count);
    });
  });
}

void Outer::set_next_control(std::size_t index, const Tensor& gradient) {
  read_values(gradient, 0, gradient.count(), arrays_[index].next_control.at());
}

// 16-bit parameters began the round at x rounded, and that rounding must not count as drift.
template <class T>
void Outer::find_drift(const Range& range, T* drift) const {
  const Tensor y = reach(range.tensor, Access::read);
  std::array<T, kBlock> rounded;
  for (std::size_t done = 0; done < range.count; done += kBlock) {
    const std::size_t count = std::min(kBlock, range.count - done);
    const T* x = arrays_[range.tensor].model.at<T>(range.first + done);
    if (y.type != value_type(y.type)) {
      std::copy_n(x, count, rounded.data());
      round_values(y.type, rounded.data(), count);
      x = rounded.data();
    }
    read_values(y, range.first + done, count, drift + done);
    loops::combine<T>(-1, drift + done, 1, x, count);
  }
}

/// `change` begins as zeros.
template <class T>
void Outer::find_change(const Range& range, const Work& work, T* change) const {
  if (!work.takes_part) return;
  const Arrays& arrays = arrays_[range.tensor];
  if (options_.controls == Controls::option_1) {
    loops::add_difference<T>(change, 1, arrays.next_control.at<T>(range.first),
                             arrays.own_control.at<T>(range.first), range.count);
  } else if (work.rate_sum > 0) {
    find_drift(range, change);
    loops::combine<T>(1 / work.rate_sum, change, -1, arrays.control.at<T>(range.first),
                      range.count);
  }
}

Parcel Outer::pack(const Bundle& bundle, const Agenda& agenda) const {
  Parcel parcel;
  parcel.bundle = &bundle;
  if (agenda.common_rate_sum == 0) parcel.drift = Values(bundle.type, bundle.count);
  if (options_.controls != Controls::off) parcel.change = Values(bundle.type, bundle.count);
  const bool is_sparse = options_.keep > 0 && !agenda.warming_up;
  // A rank that sits a round of SparseLoCo out sends nothing, and keeps its residual as it is.
  const double decay = !is_sparse ? 1 : agenda.own.takes_part ? options_.error_decay : 0;
  with_value_type(bundle.type, [&]<class T>(T) {
    for (const Range& range : bundle.ranges) {
      if (parcel.change) find_change(range, agenda.own, parcel.change.at<T>(range.offset));
      if (!parcel.drift) continue;
      T* const drift = parcel.drift.at<T>(range.offset);
      if (agenda.own.takes_part) find_drift(range, drift);
      if (agenda.share != 1) loops::multiply<T>(drift, agenda.share, range.count);
      if (const Values& residual = arrays_[range.tensor].residual)
        loops::combine<T>(1, drift, decay, residual.at<T>(range.first), range.count);
    }
  });
  if (is_sparse) parcel.sparse.emplace(parameters_, bundle, parcel.drift, options_.keep);
  return parcel;
}

std::vector<Call> Outer::calls_for(Communicator& communicator, std::span<Parcel> parcels,
                                   std::uint64_t seed) const {
  std::vector<Call> calls;
  for (Parcel& parcel : parcels) {
    if (parcel.sparse) {
      calls.push_back(parcel.sparse->gather(communicator.size()));
      continue;
    }
    const auto add = [&](const Values& values, ErrorFeedback* dropped) {
      if (!values) return;
      calls.push_back(parcel.bundle->sum(values.at(), dropped, mix(seed, calls.size())));
      choice_->apply(communicator, calls.back());
    };
    add(parcel.drift, options_.feedback ? &parcel.drift_dropped : nullptr);
    add(parcel.change, &parcel.change_dropped);
  }
  return calls;
}

/// The outer gradient is scale·sum.
template <class T>
void Outer::move_model(const Range& range, const Agenda& agenda, const T* sum, double scale) {
  const Arrays& arrays = arrays_[range.tensor];
  T* const x = arrays.model.at<T>(range.first);
  const double rate = agenda.warming_up ? 1 : options_.outer_lr;
  if (agenda.warming_up || !arrays.momentum)
    return loops::combine<T>(1, x, -rate * scale, sum, range.count);
  loops::nesterov<T>(x, arrays.momentum.at<T>(range.first), sum, scale, rate,
                     options_.outer_momentum, range.count);
}

template <class T>
void Outer::apply_as(const Parcel& parcel, const Agenda& agenda) {
  const std::vector<float> drift_dropped = parcel.drift_dropped.residual();
  const std::vector<float> change_dropped = parcel.change_dropped.residual();
  std::array<T, kBlock> scratch;
  for (const Range& whole : parcel.bundle->ranges) {
    const Arrays& arrays = arrays_[whole.tensor];
    for (std::size_t done = 0; done < whole.count; done += kBlock) {
      const Range range{whole.tensor, whole.first + done, std::min(kBlock, whole.count - done),
                        whole.offset + done};
      const auto find_dropped = [&](const std::vector<float>& dropped, T* values) {
        dropped.empty() ? std::fill_n(values, range.count, 0)
                        : std::copy_n(&dropped[range.offset], range.count, values);
      };
      if (parcel.change) {  // The sum has replaced this rank's change, so it is found again.
        T* const own = arrays.own_control.at<T>(range.first);
        T* const c = arrays.control.at<T>(range.first);
        const T* const sum = parcel.change.at<T>(range.offset);
        scratch.fill(0);
        find_change(range, agenda.own, scratch.data());
        loops::combine<T>(1, own, 1, scratch.data(), range.count);
        if (!change_dropped.empty()) {
          find_dropped(change_dropped, scratch.data());
          loops::combine<T>(1, own, -1, scratch.data(), range.count);
        }
        if (!parcel.drift) {
          std::copy_n(c, range.count, scratch.data());
          loops::combine<T>(1, scratch.data(), 1.0 / agenda.participants, sum, range.count);
          move_model(range, agenda, scratch.data(), agenda.common_rate_sum);
        }
        loops::combine<T>(1, c, 1.0 / agenda.ranks, sum, range.count);
      }
      if (parcel.drift) {
        move_model(range, agenda, parcel.drift.at<T>(range.offset), 1.0 / agenda.participants);
        if (arrays.residual) find_dropped(drift_dropped, arrays.residual.at<T>(range.first));
      }
    }
  }
}

template <class T>
void Outer::apply_sparse(const Parcel& parcel, const Agenda& agenda) {
  const Values& sum = parcel.sparse->sum();
  for (const Range& range : parcel.bundle->ranges) {
    move_model(range, agenda, sum.at<T>(range.offset), 1.0 / agenda.participants);
    const T* const unsent = parcel.drift.at<T>(range.offset);
    const Values& residual = arrays_[range.tensor].residual;
    if (residual && agenda.own.takes_part && are_finite(parcel.bundle->type, unsent, range.count))
      std::copy_n(unsent, range.count, residual.at<T>(range.first));
  }
}

void Outer::apply(const Parcel& parcel, const Agenda& agenda) {
  with_value_type(parcel.bundle->type, [&]<class T>(T) {
    parcel.sparse ? apply_sparse<T>(parcel, agenda) : apply_as<T>(parcel, agenda);
  });
}

void Outer::land(const Bundle& bundle, double share) const {
  for (const Range& range : bundle.ranges) {
    // With one fragment, the rest of the tensor lands next, so no device has to be read.
    const bool whole =
        share == 1 && (options_.fragments == 1 ? range.first == 0
                                               : range.count == parameters_[range.tensor].count());
    const Tensor y = reach(range.tensor, whole ? Access::overwrite : Access::change);
    const Values& x = arrays_[range.tensor].model;
    if (share == 1) {
      write_values(y, range.first, range.count, x.at(range.first));
      continue;
    }
    with_value_type(bundle.type, [&]<class T>(T) {
      change_values<T>(y, range.first, range.count, [&](T* values, auto at, auto count) {
        loops::approach<T>(values, share, x.at<T>(at), count);
      });
    });
  }
}

void Outer::centre_controls(const Bundle& bundle, bool holds, int holders,
                            const std::function<void(void* values)>& sum) {
  const Values mean(bundle.type, bundle.count);
  with_value_type(bundle.type, [&]<class T>(T) {
    for (const Range& range : bundle.ranges) {
      const T* const own = arrays_[range.tensor].own_control.at<T>(range.first);
      if (holds) std::copy_n(own, range.count, mean.at<T>(range.offset));
    }
    sum(mean.at());
    loops::divide<T>(mean.at<T>(), holders, bundle.count);
    for (const Range& range : bundle.ranges) {
      const Arrays& arrays = arrays_[range.tensor];
      const T* const c = mean.at<T>(range.offset);
      std::copy_n(c, range.count, arrays.control.at<T>(range.first));
      if (!holds) std::copy_n(c, range.count, arrays.own_control.at<T>(range.first));
    }
  });
}

}  // namespace ringlet::aggregation
