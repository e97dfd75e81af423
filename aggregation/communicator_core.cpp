#include "aggregation/communicator_core.hpp"

#include <cstring>

#include "aggregation/state_file.hpp"
#include "collectives/api/failure_scope.hpp"
#include "compression/default_mode.hpp"

namespace ringlet::aggregation {
namespace {

constexpr std::size_t kBroadcastBytes = 4 << 20;

}  // namespace

void CommunicatorCore::act(const std::function<void()>& operation) {
  if (failure_) throw Error(*failure_);
  // Ranks whose threads round or flush differently must still keep the same shared model.
  const DefaultFloatMode mode;
  try {
    operation();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) give_up(error);
    throw;
  } catch (...) {  // Only this rank knows of it, and the others must not wait for its vote.
    const Error error(ErrorCode::aborted, fmt::format("\"{}\" was interrupted", name_));
    if (communicator_) communicator_.abort(error.what());
    give_up(error);
    communicator_ = {};
    throw;
  }
}

void CommunicatorCore::give_up(const Error& error) {
  failure_ = error;
  leave(true);
  meter_.enter(State::failed);
}

void CommunicatorCore::count_round(Clock::time_point began) {
  meter_.count_round(began);
  count_traffic();
}

void CommunicatorCore::count_traffic() {
  if (!communicator_) return;
  const Traffic before = std::exchange(counted_, communicator_.traffic());
  meter_.count_bytes(counted_.sent - before.sent, counted_.received - before.received);
}

void CommunicatorCore::join(Communicator& communicator) {
  check_calls(communicator);
  Communicator next;
  run_agreed(communicator,
             [&] { next = FailureScope::tie(communicator.duplicate(), communicator); });
  failure_.reset();
  act([&] {
    leave(false);
    count_traffic();
    communicator_ = std::move(next);
    counted_ = {};
    const Terms all = with_tensors(terms());
    run_agreed(communicator_, [&] { expect_same(communicator_, '"' + name_ + '"', all); });
    meet();
  });
}

std::vector<Tensor> CommunicatorCore::all_arrays() {
  std::vector<Tensor> all = list();
  all.push_back(view_of(kPosition, position_));
  return all;
}

std::vector<Tensor> CommunicatorCore::arrays() {
  if (!has_state_) refuse("it has no state, since its last join failed");
  if (!failure_) act([&] { settle(false); });
  return all_arrays();
}

void CommunicatorCore::restore(const std::function<std::span<const Tensor>()>& read) {
  act([&] {
    std::vector<Tensor> ours;
    std::span<const Tensor> saved;
    std::vector<const Tensor*> sources;
    Progress progress = {};
    check_everywhere(communicator_, [&] {
      settle(true);
      ours = all_arrays();
      saved = read();
      if (saved.empty()) return;
      sources = pair_up(ours, saved);
      progress = check(saved);
    });
    check_everywhere(communicator_, [&] { expect_one_run(saved, progress); });

    leave(false);
    has_state_ = !saved.empty();
    for (std::size_t i = 0; i < sources.size(); ++i) copy_elements(*sources[i], ours[i]);
    for (const Tensor& array : ours) {
      if (array.name.starts_with(kResidual) && position_ != position_now())
        std::memset(array.data, 0, array.count() * size_of(array.type));
    }
    meet();
  });
}

/// Refuses states of different runs. The meeting would too, but only once the old state is gone.
void CommunicatorCore::expect_one_run(std::span<const Tensor> saved, Progress progress) {
  struct Print {
    Progress progress;
    std::uint64_t digest = 0;  ///< Zero for no arrays.
  };
  Print mine{progress};
  for (const Tensor& array : saved) {
    if (array.name.starts_with(kShared)) mine.digest += digest_of(array);
  }
  const std::vector<Print> prints = gather_all(communicator_, mine);
  if (saved.empty()) return;
  const auto first = std::ranges::find_if(
      prints, [&](const Print& other) { return other.digest != 0 && other.progress == progress; });
  if (first != prints.end() && first->digest != mine.digest) {
    fail(ErrorCode::invalid_argument, "the saved state is of another run than rank {}'s",
         first - prints.begin());
  }
}

void CommunicatorCore::meet() {
  run_agreed(communicator_, [&] {
    const Meeting meeting = convene();
    // If the meeting fails halfway, the next one must not trust what it has begun to change.
    has_state_ = !meeting.behind;
    if (meeting.new_members) position_ = {};
    catch_up(meeting);
    resume(meeting);
  });
  has_state_ = true;
  position_ = position_now();
  count_traffic();
  meter_.enter(State::idle);
  carry_on();
}

CommunicatorCore::Meeting CommunicatorCore::convene() {
  struct Card {
    std::uint32_t has_state;
    std::uint32_t moved;
    Progress progress;
  };
  if (!has_state_) reset();
  const Card mine{has_state_, position_ != position_now(), progress()};
  const std::vector<Card> cards = gather_all(communicator_, mine);
  const auto leader = std::ranges::max_element(
      cards, {}, [](const Card& card) { return std::pair(card.has_state, card.progress); });
  const auto is_behind = [&](const Card& card) {
    return card.has_state == 0 || card.progress < leader->progress;
  };
  return {
      static_cast<int>(leader - cards.begin()), is_behind(mine),
      std::ranges::any_of(cards, [&](const Card& card) { return card.moved || is_behind(card); })};
}

// Only arrays that differ travel, so a shrink or a common initialisation costs almost nothing.
void CommunicatorCore::catch_up(const Meeting& meeting) {
  enum Need : std::uint8_t { none, copy, conflict };
  std::vector<Tensor> shared = list();
  std::erase_if(shared, [](const Tensor& array) { return !array.name.starts_with(kShared); });
  std::vector<std::uint64_t> digests(shared.size());
  std::ranges::transform(shared, digests.begin(), digest_of);
  std::vector<std::uint64_t> leaders = digests;
  copy_from_rank(communicator_, meeting.leader, std::span(leaders));
  std::vector<Need> needs(shared.size());
  for (std::size_t i = 0; i < shared.size(); ++i)
    needs[i] = digests[i] == leaders[i] ? none : meeting.behind ? copy : conflict;
  communicator_.run(allreduce(needs.data(), needs.data(), needs.size(), DataType::u8, Op::max));

  if (const auto odd = std::ranges::find(needs, conflict); odd != needs.end()) {
    fail(ErrorCode::mismatch,
         "\"{}\": ranks at the same round differ in \"{}\"; is the state from "
         "different runs?",
         name_, shared[odd - needs.begin()].name);
  }
  std::vector<std::byte> piece;  // Not in place, since a call that fails spoils its output.
  for (std::size_t i = 0; i < shared.size(); ++i) {
    const std::size_t bytes = needs[i] == copy ? shared[i].count() * size_of(shared[i].type) : 0;
    for (std::size_t first = 0; first < bytes; first += kBroadcastBytes) {
      std::byte* const data = static_cast<std::byte*>(shared[i].data) + first;
      piece.resize(std::min(kBroadcastBytes, bytes - first));
      communicator_.run(
          broadcast(data, piece.data(), piece.size(), DataType::byte, meeting.leader));
      if (meeting.behind) std::ranges::copy(piece, data);
    }
  }
}

}  // namespace ringlet::aggregation
