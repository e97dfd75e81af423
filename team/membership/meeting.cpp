#include "team/membership/meeting.hpp"

#include "aggregation/consensus.hpp"

namespace ringlet::team {

using Kind = Lobby::Kind;

Communicator Meeting::attend(LineId host, const Invitation& invitation) {
  id_ = invitation.meeting;
  lines_ = {host};
  return connect(invitation.rank, invitation.size, [&](const std::string& mine) {
    send_to_all(Kind::data, mine);
    return unpack_gathered(receive(host), invitation.size);
  });
}

Communicator Meeting::host(Invitation invitation, const std::vector<LineId>& lines) {
  const int size = invitation.size = static_cast<int>(lines.size());
  invite(std::move(invitation), lines, 0);
  const auto rank = static_cast<int>(std::ranges::find(lines, 0) - lines.begin());
  return connect(rank, size, [&](const std::string& mine) {
    std::vector<std::string> all(lines.size());
    std::ranges::transform(lines, all.begin(),
                           [&](LineId line) { return line == 0 ? mine : receive(line); });
    send_to_all(Kind::data, pack(all));
    return all;
  });
}

Communicator Meeting::take_in(Communicator& team, int sponsor, int guests, Invitation invitation,
                              const std::vector<LineId>& lines) {
  const int size = invitation.size = team.size() + guests;
  invite(std::move(invitation), lines, team.size());
  return connect(team.rank(), size, [&](const std::string& mine) {
    std::vector<std::string> theirs(lines.size());
    std::ranges::transform(lines, theirs.begin(), [&](LineId line) { return receive(line); });
    std::vector<std::string> all = aggregation::gather_texts(team, mine);
    theirs = unpack_gathered(aggregation::text_from_rank(team, sponsor, pack(theirs)), guests);
    all.insert(all.end(), theirs.begin(), theirs.end());
    if (!lines.empty()) send_to_all(Kind::data, pack(all));
    return all;
  });
}

void Meeting::invite(Invitation invitation, std::span<const LineId> lines, int first_rank) {
  id_ = invitation.meeting = site_.platform->random();
  lines_.assign(lines.begin(), lines.end());
  invitation.rank = first_rank;
  site_.condition.read([&] {
    for (const LineId line : lines) {
      site_.lobby.send(line, Kind::invitation, pack(invitation));
      ++invitation.rank;
    }
  });
}

// The new communicator's calls have no deadline, so without this check a process that never made it
// would be awaited for ever.
Communicator Meeting::connect(int rank, int size, Exchange exchange) try {
  Communicator made = site_.platform->connect({rank, size, std::move(exchange)});
  Request request = made.start(barrier());
  if (!request.wait_for(site_.pace.silence)) made.abort("a process has not arrived");
  request.wait();
  return made;
} catch (...) {
  send_to_all(Kind::cancel, {});
  throw;
}

std::string Meeting::receive(LineId line) {
  std::optional<std::string> data;
  site_.condition.wait(
      [&] { return is_called_off || site_.failure || (data = site_.lobby.receive(line, id_)); });
  if (!data) fail(ErrorCode::aborted, "the meeting is called off");
  return std::move(*data);
}

void Meeting::send_to_all(Kind kind, std::string_view body) {
  const std::string message = pack(id_).append(body);
  site_.condition.read([&] {
    for (const LineId line : lines_) site_.lobby.send(line, kind, message);
  });
}

}  // namespace ringlet::team
