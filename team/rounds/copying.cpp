// One batch of state, from the members that have it to those that lack it. A batch is short, so a
// round that falls due hardly waits.
#include "base/hash.hpp"
#include "base/log.hpp"
#include "collectives/api/peers.hpp"
#include "team/membership/team_metrics.hpp"
#include "team/rounds/agent.hpp"

namespace ringlet::team {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kCopyTag = 1;
constexpr std::size_t kCaptureSlice = 1 << 20;
constexpr std::size_t kMostDonors = 4;
constexpr std::uint32_t kLargestBatch = 64;

std::uint64_t hash_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

}  // namespace

/// A piece of the replica or a slice of a capture, and then its hash.
struct Agent::Transfer {
  std::string_view bytes() const { return {message.get(), size}; }

  int from;
  int to;
  std::size_t size;
  std::uint64_t place;                     ///< The piece, or where the slice begins.
  std::optional<Note::Copy> capture = {};  ///< With its whole length.
  std::unique_ptr<char[]> message = {};
};

void Agent::serve(std::shared_ptr<const Capture> capture) {
  const std::string_view bytes = capture->bytes.view();
  const std::uint64_t id =
      method_->traits().replays ? mix(hash_of(bytes), capture->turn) : site->platform->random();
  served_.emplace_back(Note::Copy{id | 1, capture->turn, bytes.size()}, std::move(capture));
}

void Agent::copy(const Situation& situation) {
  Communicator& view = epochs_.view();
  const Member* const me = situation.member_at(view.rank());
  if (me == nullptr || !me->is_attached()) return;
  std::vector<Transfer> transfers;
  // Those that are done serve the next, so many founders need few batches.
  std::size_t room = 2 * situation.all_that(&Situation::is_whole).size();
  for (const Member* taker : situation.all_that(&Situation::can_fetch)) {
    if (room-- == 0) break;
    plan_copy(situation, *taker, transfers);
  }
  std::erase_if(transfers, [&](const Transfer& one) {
    return one.from != view.rank() && one.to != view.rank();
  });

  const Time start = site->now();
  std::vector<Call> calls;
  for (Transfer& one : transfers) {
    const std::size_t length = one.size + sizeof(std::uint64_t);
    one.message = std::make_unique_for_overwrite<char[]>(length);
    if (one.to == view.rank()) {
      calls.push_back(receive(one.message.get(), length, DataType::byte, one.from, kCopyTag));
      continue;
    }
    if (!one.capture) method_->read_piece(one.place, one.message.get());
    for (const auto& [copy, capture] : served_) {
      if (one.capture && copy == situation.notes()[one.from].serves)
        capture->bytes.view().copy(one.message.get(), one.size, one.place);
    }
    pack(hash_of(one.bytes())).copy(&one.message[one.size], sizeof(std::uint64_t));
    calls.push_back(send(one.message.get(), length, DataType::byte, one.to, kCopyTag));
  }
  view.run(calls);

  std::erase_if(transfers, [&](const Transfer& one) { return one.to != view.rank(); });
  for (const Transfer& one : transfers) take_in(one);
  if (transfers.size() < batch_) return;
  const Time taken = site->now() - start, target = 30ms + 8 * Peers::round_trip(view);
  batch_ = std::clamp(taken < target / 2 ? 2 * batch_
                      : taken > target   ? batch_ / 2
                                         : batch_,
                      1U, kLargestBatch);
}

void Agent::plan_copy(const Situation& situation, const Member& taker,
                      std::vector<Transfer>& transfers) {
  const int index = card().index, to = taker.first_rank + index;
  const Note& note = situation.notes()[to];
  std::vector<const Member*> donors =
      taker.is_whole() ? situation.sources_for(taker) : situation.all_that(&Situation::is_whole);
  std::rotate(donors.begin(), donors.begin() + to % std::ssize(donors), donors.end());
  const auto donor = [&](std::uint64_t number) {
    return donors[number % std::min(donors.size(), kMostDonors)]->first_rank + index;
  };
  if (!taker.is_whole()) {
    for (auto piece = note.pieces; piece < std::min(note.pieces + note.batch, note.all_pieces);
         ++piece)
      transfers.push_back({donor(piece), to, method_->piece_bytes(piece), piece});
    return;
  }
  Note::Copy capture = situation.notes()[donor(0)].serves;
  capture.id = donors[0]->note.serves.id;
  std::uint64_t first = note.fetches.id == capture.id ? note.fetches.bytes : 0;
  for (std::uint32_t count = 0; count < note.batch && first < capture.bytes;
       ++count, first += kCaptureSlice)
    transfers.push_back({donor(first / kCaptureSlice), to,
                         std::min(kCaptureSlice, capture.bytes - first), first, capture});
}

// A failure makes the team form anew, and the copy then goes on from this piece.
void Agent::take_in(const Transfer& transfer) {
  if (hash_of(transfer.bytes()) !=
      unpack<std::uint64_t>({&transfer.message[transfer.size], sizeof(std::uint64_t)})) {
    log(LogLevel::warning, "state from {} was damaged on its way, and is copied again",
        epochs_.cards()[transfer.from].name);
    fail(ErrorCode::system, "state was damaged on its way");
  }
  team_metrics().copied.add(static_cast<double>(transfer.size));
  if (!transfer.capture) {
    const std::lock_guard lock(method_->mutex);
    method_->write_piece(pieces_++, transfer.message.get());
    site->condition.read([&] { desk.has_replica = is_whole(); });
    return;
  }
  if (transfer.place == 0) fetch_ = {transfer.capture->id, std::make_shared<Capture>()};
  fetch_.partial->turn = transfer.capture->turn;
  fetch_.partial->bytes.append(transfer.bytes());
  if (fetch_.partial->bytes.view().size() == transfer.capture->bytes) fetch_.whole = fetch_.partial;
}

}  // namespace ringlet::team
