// A process that is in no team waits until a team admits it, or until enough other such processes
// have gathered. One of those then hosts a meeting.
#pragma once

#include "team/membership/site.hpp"

namespace ringlet::team {

/// For the team thread.
class Seeker {
 public:
  /// Updates the card's door, charter and `founds`. `doors` are those of the process's last team.
  Seeker(Site& site, Card& card, std::vector<std::string> doors)
      : site_(site), card_(card), doors_(std::move(doors)) {}

  /// Returns the new view, or an empty communicator if the process leaves first.
  Communicator run();

 private:
  struct Gathering {
    Status::Plan plan = Status::Plan::none;
    Invitation invitation = {};
    std::vector<LineId> lines = {};
    Time wait{};  ///< How long to wait for the missing processes.
    std::string obstacle = {};
  };

  void tend_card();
  void publish(Status::Plan plan);
  Communicator take_a_turn();
  void note_failure(const Error& error);
  std::vector<Visitor> fewer(std::vector<Visitor> visitors) const;
  Gathering plan_gathering(std::vector<Visitor> visitors) const;
  Time wait_before_founding(std::span<const Card> cards) const;
  void check_for_refusal();
  void explain(std::string obstacle);

  Site& site_;
  Card& card_;
  const std::vector<std::string> doors_;
  const Time start_ = site_.now();
  Time last_claim_ = start_;
  // The meeting that this process is ready to host, and since when.
  std::optional<std::pair<Status::Plan, Time>> ready_;
  std::size_t failures_ = 0;
  std::string last_failure_;
  int repeats_ = 0;  // How often `last_failure_` has repeated.
  std::string last_warning_;
};

/// The seekers whose slices are complete, in the order of their future ranks.
std::vector<Visitor> whole_seekers(std::vector<Visitor> visitors);

}  // namespace ringlet::team
