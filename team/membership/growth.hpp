// Admits processes that wait at a member's door. The *sponsor* is the process that hosts their
// meeting. A separate thread makes the new communicator while rounds go on, so a newcomer that dies
// or hangs meanwhile holds nobody up. The team changes to that communicator only when all have it.
#pragma once

#include "team/membership/epochs.hpp"
#include "team/membership/meeting.hpp"

namespace ringlet::team {

/// For the team thread.
class Growth {
 public:
  enum class State : std::uint8_t { none, wanted, under_way, ready, failed };

  Growth(std::shared_ptr<Site> site, Epochs& epochs) : site_(std::move(site)), epochs_(epochs) {}

  /// The caller must hold the site's lock.
  State state();

  // Collective, on the view.
  void begin(int sponsor);
  /// True if the epoch has ended, and the new view is in place.
  bool finish();

  void call_off();

 private:
  struct Attempt {
    explicit Attempt(Site& site) : meeting(site) {}
    Meeting meeting;
    Communicator team;
    Communicator grown;
    State state = State::under_way;  ///< The lock guards it.
  };

  std::vector<Visitor> guests() const;

  std::shared_ptr<Site> site_;
  Epochs& epochs_;
  std::shared_ptr<Attempt> attempt_;
  std::optional<std::uint64_t> news_seen_;
  bool has_guests_ = false;
  bool is_sponsor_ = false;
  std::uint64_t failures_ = 0;  // In a row, as the sponsor.
  Time next_try_{};
};

}  // namespace ringlet::team
