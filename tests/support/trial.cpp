#include "tests/support/trial.hpp"

#include <numeric>

namespace ringlet::test {
namespace {

using enum Collective;

std::vector<int> shuffled(int size, std::uint64_t seed) {
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (int i = 1; i < size; ++i) std::swap(order[i], order[noise(seed, size, i) % (i + 1)]);
  return order;
}

std::string text_of(const Case& what) {
  return (testing::Message() << name_of(what.collective) << " of " << what.count << " x "
                             << name_of(what.type) << ", " << name_of(what.op) << ", root "
                             << what.root << (what.in_place ? ", in place" : "") << ", algorithm '"
                             << what.algorithm << "', seed " << what.seed)
      .GetString();
}

}  // namespace

Trial::Trial(const Communicator& communicator, const Case& what)
    : case_(what),
      rank_(communicator.rank()),
      size_(communicator.size()),
      uneven_(name_of(what.collective).ends_with("_v")) {
  describe();
  allocate();
  refill(what.seed);
}

std::size_t Trial::count_between(int from, int to) const {
  if (!uneven_) return case_.count;
  if (case_.in_place && from > to) std::swap(from, to);
  const std::size_t choices[] = {0, case_.count / 3, (case_.count + 1) / 2, case_.count};
  return choices[noise(case_.seed, from, to) % 4];
}

// A v-form with an odd seed has its blocks out of order and with gaps, differently on each rank.
Trial::Side Trial::blocks(const std::function<std::size_t(int)>& count_of, int owner) const {
  const bool scattered = uneven_ && case_.seed % 2 == 1;
  const std::vector<int> order = shuffled(size_, case_.seed + owner);
  Side side{.counts = std::vector<std::size_t>(size_), .offsets = std::vector<std::size_t>(size_)};
  for (int i = 0; i < size_; ++i) {
    const int rank = scattered ? order[i] : i;
    if (scattered && case_.count > 0) side.size += noise(case_.seed, owner, i) % 4;
    side.offsets[rank] = side.size;
    side.counts[rank] = count_of(rank);
    side.size += side.counts[rank];
  }
  side.own = side.offsets[owner];
  return side;
}

Trial::Side Trial::sent_by(int rank) const {
  return blocks([&](int to) { return count_between(rank, to); }, rank);
}

void Trial::describe() {
  const std::size_t count = case_.count;
  const int root = case_.root;
  const auto share = [&](int rank) { return count_between(rank, rank); };
  switch (case_.collective) {
    case allreduce:
    case reduce:
      in_.size = count;
      if (case_.collective == reduce && rank_ != root) break;
      out_.size = count;
      pieces_.push_back({0, count, kAllRanks, 0});
      break;
    case broadcast:
      in_.size = rank_ == root || case_.in_place ? count : 0;
      out_.size = count;
      pieces_.push_back({0, count, root, 0});
      break;
    case reduce_scatter:
    case reduce_scatter_v:
      in_ = blocks(share, rank_);
      out_.size = share(rank_);
      pieces_.push_back({0, out_.size, kAllRanks, rank_ * count});
      break;
    case scatter:
    case scatter_v:
      if (rank_ == root) in_ = blocks(share, root);
      out_.size = share(rank_);
      pieces_.push_back({0, out_.size, root, blocks(share, root).offsets[rank_]});
      break;
    case gather:
    case gather_v:
      in_.size = share(rank_);
      if (rank_ != root) break;
      [[fallthrough]];
    case all_gather:
    case all_gather_v:
      in_.size = share(rank_);
      out_ = blocks(share, rank_);
      for (int r = 0; r < size_; ++r) pieces_.push_back({out_.offsets[r], share(r), r, 0});
      break;
    case all_to_all:
    case all_to_all_v:
      in_ = sent_by(rank_);
      out_ = blocks([&](int from) { return count_between(from, rank_); }, rank_);
      for (int r = 0; r < size_; ++r) {
        pieces_.push_back({out_.offsets[r], out_.counts[r], r, sent_by(r).offsets[rank_]});
      }
      break;
    case permute:
      in_.size = out_.size = count;
      shuffle_destinations();
      break;
    default: break;
  }
}

void Trial::shuffle_destinations() {
  destinations_ = shuffled(size_, case_.seed);
  int source = kNobody;
  for (int rank = 0; rank < size_; ++rank) {
    if (noise(case_.seed, rank, 0) % 5 == 0) destinations_[rank] = kNobody;
    if (destinations_[rank] == rank_) source = rank;
  }
  pieces_.push_back({0, case_.count, source, 0});
}

Layout Trial::layout_of(const Side& side) const {
  if (!uneven_) return {};
  return case_.seed % 2 == 1 ? Layout{side.counts, side.offsets} : Layout{side.counts};
}

void Trial::allocate() {
  const std::size_t width = size_of(case_.type);
  const auto buffer = [&](std::size_t size) {
    return std::make_shared<Buffer>(size * width, case_.slack * width);
  };
  if (case_.in_place) {
    input_ = output_ = buffer(std::max(in_.size, out_.size));
    input_offset_ = (std::max(in_.own, out_.own) - in_.own) * width;
    output_offset_ = (std::max(in_.own, out_.own) - out_.own) * width;
  } else {
    input_ = buffer(in_.size);
    output_ = buffer(out_.size);
  }
  if (case_.collective != barrier) {
    call_ = {.collective = case_.collective,
             .input = in_.size > 0 ? input_->data() + input_offset_ : nullptr,
             .output = out_.size > 0 ? output_->data() + output_offset_ : nullptr,
             .count = uneven_ ? 0 : case_.count,
             .type = case_.type,
             .op = case_.op,
             .scale = case_.op == Op::scaled_sum ? kScale : 1,
             .input_layout = layout_of(in_),
             .output_layout = layout_of(out_),
             .destinations = destinations_};
  }
  if (case_.collective == gather_v) call_.count = in_.size;
  if (case_.collective == scatter_v) call_.count = out_.size;
  if (has_root(case_.collective)) call_.root = case_.root;
  call_.algorithm = case_.algorithm;
}

void Trial::refill(std::uint64_t seed) {
  const std::size_t width = size_of(case_.type);
  const Inputs inputs{case_.type, case_.op, seed};
  input_->write(input_offset_, inputs.of(rank_, 0, in_.size));
  if (case_.collective == reduce_scatter_v) {
    // Ranks lay their blocks out differently, so a block's values follow its number, not its place.
    for (int r = 0; r < size_; ++r) {
      input_->write(in_.offsets[r] * width, inputs.of(rank_, r * case_.count, in_.counts[r]));
    }
  }
  const auto contents = [&](const Piece& piece) {
    if (piece.source == kNobody) return Bytes(piece.count * width);
    if (piece.source == kAllRanks) return inputs.reduced(size_, piece.from, piece.count);
    return inputs.of(piece.source, piece.from, piece.count);
  };
  for (const Piece& piece : pieces_) {
    output_->expect(output_offset_ + piece.to * width, contents(piece));
  }
}

AssertionResult Trial::is_right() const {
  if (auto result = output_->is_as_expected(); !result) {
    return result << " in the output of " << text_of(case_);
  }
  if (auto result = input_->is_as_expected(); !result) {
    return result << " in the input of " << text_of(case_);
  }
  return AssertionSuccess();
}

bool has_root(Collective collective) {
  return collective == reduce || collective == broadcast || collective == gather ||
         collective == gather_v || collective == scatter || collective == scatter_v;
}

AssertionResult runs_right(Communicator& communicator, const Case& what) {
  const Trial trial(communicator, what);
  try {
    communicator.run(trial.call());
  } catch (const Error& error) {
    return AssertionFailure() << text_of(what) << " threw: " << error.what();
  }
  return trial.is_right();
}

AssertionResult works(Communicator& communicator) {
  const int size = communicator.size();
  for (const Collective collective : kCollectives) {
    for (const std::size_t count : {3, 200'000 / size + 1}) {
      const Case what{.collective = collective, .count = count, .root = size / 2, .seed = count};
      if (auto result = runs_right(communicator, what); !result) return result;
    }
  }
  return AssertionSuccess();
}

}  // namespace ringlet::test
