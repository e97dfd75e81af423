#include "team/training/local_replica.hpp"

#include "aggregation/loops.hpp"
#include "base/hash.hpp"

namespace ringlet::team {

using namespace aggregation;

namespace {

constexpr std::size_t kPieceBytes = 512 << 10;  // Of each shared array.

LocalOptions without_borrow(LocalOptions options) {
  options.borrow = nullptr;
  return options;
}

}  // namespace

LocalReplica::LocalReplica(std::span<const Tensor> parameters, Schedule schedule,
                           std::shared_ptr<CodecChoice> choice)
    : mirror(parameters.begin(), parameters.end()),
      counters(schedule.first_counters()),
      schedule_(std::move(schedule)),
      options_(without_borrow(schedule_.options)),
      outer_(mirror, options_, std::move(choice)),
      pieces_(form_fragments(parameters, 1, kPieceBytes).at(0)) {
  for (Tensor& tensor : mirror) {
    tensor.data = mirror_memory_.emplace_back().extend(tensor.count() * size_of(tensor.type));
    tensor.strides.clear();
    if (LocalReplica::traits().keeps_mean) corrections.emplace_back(tensor.type, tensor.count());
  }
  outer_.reset();
}

template <class Visit>
void LocalReplica::for_ranges(std::size_t piece, const Visit& visit) const {
  for (const Bundle& bundle : pieces_[piece - 1]) {
    for (const Range& range : bundle.ranges) {
      const Outer::Arrays& arrays = outer_.arrays(range.tensor);
      for (const Values* values : {&arrays.model, &arrays.momentum, &arrays.control}) {
        if (*values) visit(*values, range, range.count * size_of(bundle.type));
      }
    }
  }
}

// The first piece is the counters.
std::size_t LocalReplica::piece_bytes(std::size_t piece) const {
  if (piece == 0) return sizeof counters;
  std::size_t all = 0;
  for_ranges(piece, [&](const Values&, const Range&, std::size_t bytes) { all += bytes; });
  return all;
}

void LocalReplica::read_piece(std::size_t piece, char* bytes) const {
  if (piece == 0) return void(std::memcpy(bytes, &counters, sizeof counters));
  for_ranges(piece, [&](const Values& values, const Range& range, std::size_t size) {
    std::memcpy(std::exchange(bytes, bytes + size), values.at(range.first), size);
  });
}

// This member's c_i began as c, and both have followed the rounds since. So c_i is out by as much
// as c.
void LocalReplica::write_piece(std::size_t piece, const char* bytes) {
  if (piece == 0) return void(std::memcpy(&counters, bytes, sizeof counters));
  for_ranges(piece, [&](const Values& values, const Range& range, std::size_t size) {
    const Outer::Arrays& arrays = outer_.arrays(range.tensor);
    with_value_type(mirror[range.tensor].type, [&]<class T>(T) {
      const auto shift_own = [&](T sign) {
        if (&values == &arrays.control)
          loops::combine<T>(1, arrays.own_control.at<T>(range.first), sign,
                            values.at<T>(range.first), range.count);
      };
      shift_own(-1);
      std::memcpy(values.at(range.first), std::exchange(bytes, bytes + size), size);
      shift_own(1);
    });
  });
}

void LocalReplica::install(std::span<const Tensor> arrays) {
  outer_.reset();
  counters = struct_in<SharedCounters>(arrays, kSharedCounters);
  if (parts_left() == 0) close_turn();
  std::map<std::string_view, const Tensor*> saved;
  for (const Tensor& array : arrays) saved[array.name] = &array;
  for (const Tensor& array : outer_.list()) {
    if (saved.contains(array.name) && !array.name.starts_with(kResidual))
      copy_elements(*saved[array.name], array);
  }
}

void LocalReplica::close_turn() {
  ++counters.turns;
  counters.parts = 0;
}

void LocalReplica::pack_ahead(std::size_t parts, const Agenda& agenda) {
  while (transfers_.size() < std::min(parts, parts_left())) {
    auto transfer = std::make_shared<Transfer>();
    for (const Bundle& bundle : schedule_.fragment(turn())[counters.parts + transfers_.size()])
      transfer->parcels.push_back(outer_.pack(bundle, agenda));
    transfers_.push_back(std::move(transfer));
  }
}

void LocalReplica::start(Communicator& column, std::size_t position) {
  if (position >= transfers_.size() || transfers_[position]->request) return;
  const std::uint64_t seed = mix(mix(counters.seed, turn()), counters.parts + position);
  transfers_[position]->request =
      column.start(outer_.calls_for(column, transfers_[position]->parcels, seed));
}

// While a part is on the links, the one before it is committed and the one after it is packed.
std::function<void()> LocalReplica::exchange(Communicator& column, std::span<const Work> works) {
  Agenda agenda{works[column.rank()], schedule_.warms_up(turn())};
  agenda.take_in({works.begin(), works.end()}, options_.controls);
  std::shared_ptr<Transfer> done;
  if (agenda.participants > 0) {
    pack_ahead(1, agenda);
    start(column, 0);
    pack_ahead(2, agenda);
    done = transfers_.front();
    std::exchange(done->request, std::nullopt).value_or(Request()).wait();
    start(column, 1);
    std::ranges::for_each(done->parcels, &Parcel::unpack);
    transfers_.pop_front();
  }
  return [this, done, agenda] {
    for (const Parcel& parcel : done ? done->parcels : std::span<Parcel>())
      outer_.apply(parcel, agenda);
    ++counters.parts;
    if (parts_left() == 0) close_turn();
  };
}

void LocalReplica::recount(Communicator& column, bool holds, int holders) {
  for (const Part& part : schedule_.fragment(0)) {
    for (const Bundle& bundle : part) {
      std::unique_lock lock(mutex);
      outer_.centre_controls(bundle, holds, holders, [&](void* values) {
        lock.unlock();
        column.run(allreduce(values, values, bundle.count, bundle.type));
        lock.lock();
      });
    }
  }
}

void LocalReplica::enrol() {
  for (std::size_t index = 0; index < mirror.size(); ++index) {
    const Outer::Arrays& arrays = outer_.arrays(index);
    copy_elements(arrays.control.view("", mirror[index]),
                  arrays.own_control.view("", mirror[index]));
  }
}

std::uint64_t LocalReplica::hand_over(std::optional<std::uint64_t> /*programs_turn*/,
                                      bool /*is_in_step*/, bool is_whole) {
  for (const Fragment& fragment : schedule_.fragments) {
    if (!is_whole && &fragment != &schedule_.fragment(turn() - 1)) continue;
    for (const Part& part : fragment) {
      for (const Bundle& bundle : part) outer_.land(bundle, 1);
    }
  }
  for (std::size_t index = 0; index < corrections.size(); ++index) {
    const Outer::Arrays& arrays = outer_.arrays(index);
    with_value_type(mirror[index].type, [&]<class T>(T) {
      T* const correction = corrections[index].at<T>();
      std::copy_n(arrays.control.at<T>(), mirror[index].count(), correction);
      loops::combine<T>(1, correction, -1, arrays.own_control.at<T>(), mirror[index].count());
    });
  }
  handed = counters;
  return turn();
}

}  // namespace ringlet::team
