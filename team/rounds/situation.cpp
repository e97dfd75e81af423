#include "team/rounds/situation.hpp"

#include "base/hash.hpp"

namespace ringlet::team {
namespace {

using Member = Situation::Member;

void merge(Note::Copy& all, const Note::Copy& next) {
  all.id = all.id != 0 && next.id != 0 && all.turn == next.turn ? mix(all.id, next.id) | 1 : 0;
}

/// A slice has a wish once all its processes have one. Those differ only where some were asked for
/// an offer.
void merge(Member& member, const Note& next) {
  Note& all = member.note;
  all.terms = all.terms != 0 && next.terms != 0 ? mix(all.terms, next.terms) | 1 : 0;
  if (all.wish != next.wish)
    all.wish = all.wish == Wish::none || next.wish == Wish::none ? Wish::none : Wish::state;
  all.registers &= next.registers;
  all.is_active &= next.is_active;
  all.is_current &= next.is_current;
  all.lacks |= next.lacks;
  all.has_brief &= next.has_brief;
  all.work.takes_part &= next.work.takes_part;
  all.work.weight += next.work.weight;
  member.offers_differ |= all.wish == Wish::offer && all.offer_turn != next.offer_turn;
  all.offer_turn = std::min(all.offer_turn, next.offer_turn);
  all.offer_digest = mix(all.offer_digest, next.offer_digest);
  all.is_fresh &= next.is_fresh;
  all.start_digest = mix(all.start_digest, next.start_digest);
  all.pieces = all.pieces > 0 && next.pieces > 0 ? all.pieces + next.pieces : 0;
  all.all_pieces += next.all_pieces;
  all.oldest_turn = std::max(all.oldest_turn, next.oldest_turn);
  if (all.shares != next.shares)
    all.shares = all.shares && next.shares ? std::optional(0U) : std::nullopt;
  merge(all.serves, next.serves);
  all.has_fetched &= next.has_fetched && all.fetches.id == next.fetches.id;
}

}  // namespace

Situation::Situation(std::span<const Card> cards, std::vector<Note> notes, bool has_started)
    : notes_(std::move(notes)), has_started_(has_started) {
  for (int rank = 0; rank < std::ssize(cards); ++rank) {
    const Card& card = cards[rank];
    if (card.is_witness) continue;
    if (card.index == 0) members_.push_back({notes_[rank], rank, card.processes, card.name});
    if (card.index > 0) merge(members_.back(), notes_[rank]);
  }
  for (const Member& member : members_) {
    if (fresh_ == nullptr && member.is_whole() && member.note.is_fresh) fresh_ = &member;
    if (member.note.serves.id != 0) servers_.push_back(&member);
    has_registered_ |= member.is_whole() && member.note.registers && !member.note.lacks;
  }
  awaits_anyone_ = any(&Situation::is_awaited);
  choose_reference();
  choose_leader();
}

std::vector<const Member*> Situation::all_that(Test test) const {
  std::vector<const Member*> found;
  for (const Member& member : members_) {
    if ((this->*test)(member)) found.push_back(&member);
  }
  return found;
}

const Member* Situation::member_at(int rank) const {
  const auto found = std::ranges::find_if(members_, [&](const Member& member) {
    return rank >= member.first_rank && rank < member.first_rank + member.processes;
  });
  return found != members_.end() ? &*found : nullptr;
}

int Situation::sponsor() const {
  return static_cast<int>(std::ranges::find(notes_, Growth::State::wanted, &Note::growth) -
                          notes_.begin());
}

// Among founders, the terms that most have count.
void Situation::choose_reference() {
  std::map<std::uint64_t, int> votes;
  for (const Member& member : members_) ++votes[member.note.terms];
  const auto standing = [&](const Member& member) {
    return std::tuple(member.is_whole(), votes[member.note.terms], member.note.offer_turn);
  };
  for (const Member& member : members_) {
    if (member.is_attached() && (reference_ == nullptr || standing(member) > standing(*reference_)))
      reference_ = &member;
  }
}

void Situation::choose_leader() {
  for (const Member* member : all_that(&Situation::offers)) {
    if (leader_ == nullptr || member->note.offer_turn > leader_->note.offer_turn) leader_ = member;
  }
  if (leader_ != nullptr && fresh_ != nullptr && leader_->note.offer_turn <= fresh_->note.turn)
    leader_ = nullptr;
}

// Between two rounds there is one batch of copying, however closely they follow each other.
Action Situation::action() const {
  const auto count = [&](Growth::State state) {
    return std::ranges::count(notes_, state, &Note::growth);
  };
  const auto growing = count(Growth::State::under_way) + count(Growth::State::ready);
  if (count(Growth::State::failed) > 0 || count(Growth::State::ready) == std::ssize(notes_))
    return Action::finish_growing;
  if (growing == 0 && count(Growth::State::wanted) > 0) return Action::grow;
  if (!has_started_) return action_before_start();
  if (any(&Situation::is_refused)) return Action::refuse;
  if (any(&Situation::offers)) return Action::start;
  if (needs_recount()) return Action::recount;
  if (any(&Situation::is_answered_now)) return Action::answer;
  const bool copies = any(&Situation::can_fetch);
  if (copies && (notes_[0].follows_round || any(&Situation::is_pressed))) return Action::copy;
  if (is_round_due()) return Action::round;
  return copies ? Action::copy : Action::none;
}

Action Situation::action_before_start() const {
  if (any(&Situation::must_offer)) return Action::ask_for_offers;
  const auto offering =
      std::ranges::count(members_, Wish::offer, [](const Member& one) { return one.note.wish; });
  if (offering == 0 || (offering < std::ssize(members_) && !notes_[0].is_overdue))
    return Action::none;
  return any(&Situation::is_refused) ? Action::refuse : Action::start;
}

bool Situation::must_offer(const Member& member) const {
  return member.note.wish != Wish::none &&
         (member.note.wish != Wish::offer || member.offers_differ);
}

bool Situation::is_refused(const Member& member) const {
  return member.is_attached() && member.note.terms != reference_->note.terms;
}

bool Situation::offers(const Member& member) const {
  return member.note.wish == Wish::offer && !member.offers_differ &&
         (!has_started_ || fresh_ != nullptr);
}

bool Situation::offers_the_same(const Member& member) const {
  const Note& note = member.note;
  const auto wanted = leader_ != nullptr
                          ? std::pair(leader_->note.offer_turn, leader_->note.offer_digest)
                          : std::pair(fresh_->note.turn, fresh_->note.start_digest);
  return offers(member) && std::pair(note.offer_turn, note.offer_digest) == wanted;
}

bool Situation::needs_recount() const {
  const std::vector<const Member*> followers = all_that(&Situation::follows);
  return std::ranges::any_of(followers, [&](const Member* member) {
    return member->note.traits.keeps_mean && member->note.shares != followers.size();
  });
}

// One that needs a capture that only a round brings cannot be waited for.
bool Situation::is_awaited(const Member& member) const {
  return member.note.is_active && !(needs_registered(member) && sources_for(member).empty());
}

bool Situation::takes_part(const Member& member) const {
  return member.is_whole() && member.note.wish == Wish::round && member.note.is_current;
}

bool Situation::awaits_admission(const Member& member) const {
  return member.is_whole() && member.note.wish == Wish::admission && !member.note.lacks;
}

// It waits for a round that brings a brief, unless no member has one to give.
bool Situation::is_admitted(const Member& member) const {
  if (!awaits_admission(member)) return false;
  const std::vector<const Member*> present = all_that(&Situation::takes_part);
  return std::ranges::any_of(present, [](const Member* one) { return one->note.has_brief; }) ||
         std::ranges::none_of(present, [](const Member* one) { return one->note.registers; });
}

// All processes of a slice count alike, by their mean weight. Otherwise their copies of the model
// would diverge.
Work Situation::work_of(const Member& member, int index) const {
  const Note& note = member.note;
  if (!takes_part(member) || !note.work.takes_part || (note.is_weighted && note.work.weight == 0))
    return {};
  return {notes_[member.first_rank + index].work.rate_sum, 1, note.work.weight / member.processes};
}

bool Situation::is_answered_now(const Member& member) const {
  if (!member.is_whole() || member.note.wish == Wish::none || takes_part(member)) return false;
  if (awaits_admission(member)) return member.note.is_active || !awaits_anyone_;
  return !needs_registered(member);
}

bool Situation::is_active_once_answered(const Member& member) const {
  const Note& note = member.note;
  return note.is_active || awaits_admission(member) || (note.is_in_step && note.traits.replays);
}

bool Situation::is_round_due() const {
  const std::vector<const Member*> awaited = all_that(&Situation::is_awaited);
  const auto has_come = [&](const Member* member) { return takes_part(*member); };
  return any(&Situation::takes_part) &&
         (notes_[0].is_overdue || std::ranges::all_of(awaited, has_come));
}

bool Situation::has_quorum() const {
  int awaited = 0, present = 0;
  for (const Member& member : members_) {
    if (has_started_ && !is_awaited(member)) continue;
    ++awaited;
    present += (has_started_ ? takes_part(member) : offers(member)) ? 1 : 0;
  }
  return present > 0 && 2 * present >= awaited;
}

bool Situation::needs_pieces(const Member& member) const {
  return member.is_attached() && !member.is_whole();
}

bool Situation::needs_registered(const Member& member) const {
  const Note& note = member.note;
  if (note.wish == Wish::none || !note.lacks) return false;
  if (note.has_fetched && note.fetches.turn >= note.oldest_turn) return false;
  return has_registered_ || !sources_for(member).empty();
}

std::vector<const Member*> Situation::sources_for(const Member& member) const {
  const auto preference = [&](const Member* server) {
    const Note::Copy& copy = server->note.serves;
    return std::tuple(copy.turn >= member.note.oldest_turn, copy.id == member.note.fetches.id,
                      copy.turn);
  };
  if (servers_.empty()) return {};
  const Note::Copy best = std::ranges::max(servers_, {}, preference)->note.serves;
  std::vector<const Member*> sources;
  for (const Member* server : servers_) {
    if (server->note.serves.id == best.id && best.turn >= member.note.oldest_turn)
      sources.push_back(server);
  }
  return sources;
}

bool Situation::can_fetch(const Member& member) const {
  return needs_pieces(member) || (needs_registered(member) && !sources_for(member).empty());
}

// Another round would push the capture's turn out of its backlog.
bool Situation::is_pressed(const Member& member) const {
  if (!member.note.traits.replays || needs_pieces(member) || !can_fetch(member)) return false;
  return sources_for(member)[0]->note.serves.turn + Method::kBacklog <= member.note.turn;
}

}  // namespace ringlet::team
