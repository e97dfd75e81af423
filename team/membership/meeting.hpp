// One init among processes that share no communicator yet. Its exchanges go over the host's lines
// to the guests, and from the host on through its team's communicator, if it has one.
#pragma once

#include "team/membership/site.hpp"

namespace ringlet::team {

/// One thread runs it, without the lock.
class Meeting {
 public:
  explicit Meeting(Site& site) : site_(site) {}

  // Each gives a communicator that all its ranks are known to have, or throws.

  Communicator attend(LineId host, const Invitation& invitation);
  /// `lines` is by rank, and has zero for this process.
  Communicator host(Invitation invitation, const std::vector<LineId>& lines);
  /// For all processes of a team. The guests get the last ranks. Only the sponsor has their lines.
  Communicator take_in(Communicator& team, int sponsor, int guests, Invitation invitation,
                       const std::vector<LineId>& lines);

  bool is_called_off = false;  ///< The lock guards it.

 private:
  using Exchange = std::function<std::vector<std::string>(const std::string& mine)>;

  void invite(Invitation invitation, std::span<const LineId> lines, int first_rank);
  Communicator connect(int rank, int size, Exchange exchange);
  std::string receive(LineId line);
  void send_to_all(Lobby::Kind kind, std::string_view body);

  Site& site_;
  std::uint64_t id_ = 0;
  std::vector<LineId> lines_;
};

}  // namespace ringlet::team
