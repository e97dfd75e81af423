#include "team/membership/lobby.hpp"

#include "base/log.hpp"
#include "compression/checksum.hpp"

namespace ringlet::team {
namespace {

using namespace std::chrono_literals;
using LineState = Line::State;

constexpr std::size_t kLongestMessage = std::size_t{256} << 20;
// TCP retries ever more rarely, so after this long a new connection is quicker.
constexpr Time kTimeToConnect = 2500ms;

std::vector<Term> terms_for_team(const Settings& settings) {
  std::vector<Term> terms = terms_of(settings);
  terms.push_back(
      {"RINGLET_JOB_TOKEN's digest", fmt::format("{:x}", checksum_of(settings.job) >> 32)});
  return terms;
}

std::string difference(std::span<const Term> ours, std::span<const Term> theirs) {
  const auto [own, other] = std::ranges::mismatch(ours, theirs, {}, &Term::value, &Term::value);
  if (own == ours.end()) return {};
  return fmt::format("{} must be the same on all members: this one has '{}', and the team '{}'",
                     own->name, own->value, other == theirs.end() ? "" : other->value);
}

}  // namespace

Pace::Pace(const Settings& settings)
    : silence(settings.peer_timeout > 0s ? settings.peer_timeout : 30s) {
  redial = std::clamp<Time>(silence / 8, 20ms, 250ms);
  heartbeat = std::min<Time>(silence / 4, 1s);
}

Lobby::Lobby(Platform& platform, Condition& condition, const Settings& settings)
    : platform_(platform),
      condition_(condition),
      pace_(settings),
      terms_(terms_for_team(settings)) {}

void Lobby::run() {
  Scheduler& scheduler = platform_.scheduler();
  for (bool is_open = true; is_open;) {
    const std::uint32_t ticket = platform_.bell.arm();
    const bool has_news = condition_.read([&] {
      const std::uint64_t before = news_;
      is_open = !is_closed_;
      try {
        if (is_open) tend(scheduler.now());
      } catch (const std::exception& error) {  // Out of descriptors or memory, for now.
        log(LogLevel::debug, "the team's door skipped a turn: {}", error.what());
      }
      return news_ != before;
    });
    if (has_news) condition_.change([] {});
    if (is_open) scheduler.sleep(platform_.bell, ticket, pace_.redial);
  }
}

void Lobby::close() {
  is_closed_ = true;
  lines_.clear();
  platform_.close_door();
  platform_.bell.ring();
}

void Lobby::publish(Status status, std::set<std::string> addresses) {
  if (invitation) status.state = Status::State::meeting;
  if (pack(status) == pack(status_) && addresses == addresses_) return;
  status_ = std::move(status);
  addresses_ = std::move(addresses);
  set_state(status_.state);
}

void Lobby::set_state(Status::State state) {
  status_.state = state;
  ++status_number_;
  platform_.bell.ring();
}

void Lobby::tend(Time now) {
  for (auto& line : platform_.accept()) add(std::move(line), {}, now);
  dial(now);
  for (auto next = lines_.begin(); next != lines_.end();) {
    auto& [id, entry] = *next;
    const LineState state = serve(id, entry, now);
    const bool is_over = state > LineState::open;
    if (const auto calls = calls_.find(entry.address);
        calls != calls_.end() && (is_over || entry.status))
      news_ += std::exchange(calls->second.outcome, state) != state ? 1 : 0;
    news_ += is_over && entry.status ? 1 : 0;
    next = is_over ? lines_.erase(next) : std::next(next);
  }
}

// A seeker's slice counts only once all its processes are heard, and they may not be able to call.
void Lobby::dial(Time now) {
  std::set<std::string> wanted = addresses_, heard;
  for (const auto& [id, entry] : lines_) {
    if (!entry.status) continue;
    if (entry.address.empty()) heard.insert(entry.status->card.door);
    if (entry.status->state != Status::State::in_team)
      wanted.insert(entry.status->mates.begin(), entry.status->mates.end());
  }
  std::erase_if(wanted, [&](const std::string& address) {
    return address.empty() || address == status_.card.door ||
           (heard.contains(address) && !addresses_.contains(address) && !calls_.contains(address));
  });
  std::erase_if(calls_, [&](const auto& entry) {
    if (!wanted.contains(entry.first)) lines_.erase(entry.second.line);
    return !wanted.contains(entry.first);
  });
  for (const std::string& address : wanted) {
    Calls& calls = calls_[address];
    if (lines_.contains(calls.line) || now < calls.next) continue;
    calls.next = now + pace_.redial;
    add(platform_.dial(address), address, now);
    calls.line = last_line_;
  }
}

void Lobby::add(std::unique_ptr<Line> line, std::string address, Time now) {
  lines_.emplace(++last_line_, Entry{std::move(line), std::move(address), now});
  send(last_line_, Kind::terms, pack(terms_));
}

LineState Lobby::serve(LineId id, Entry& entry, Time now) try {
  // A team's turns change all the time, so they go with the heartbeats.
  const bool is_due = entry.is_open && now - entry.written_at >= pace_.heartbeat;
  if (entry.status_sent != status_number_ || (is_due && status_.state == Status::State::in_team)) {
    send(id, Kind::status, pack(status_));
  } else if (is_due) {
    send(id, Kind::heartbeat, {});
  }
  entry.status_sent = status_number_;
  if (!entry.outbox.empty()) entry.written_at = now;

  const std::size_t before = entry.inbox.size();
  const LineState state = entry.line->move(entry.outbox, entry.inbox);
  if (entry.inbox.size() > before || (state == LineState::open && !entry.is_open))
    entry.heard_at = now;
  entry.is_open = state == LineState::open;
  std::string_view rest = entry.inbox;
  while (rest.size() > sizeof(std::uint32_t)) {
    const std::size_t length = unpack<std::uint32_t>(rest);
    if (length == 0 || length > kLongestMessage) return LineState::closed;
    if (rest.size() < sizeof(std::uint32_t) + length) break;
    const std::string_view message = rest.substr(sizeof(std::uint32_t), length);
    rest.remove_prefix(sizeof(std::uint32_t) + length);
    take_in(id, entry, static_cast<Kind>(message[0]), message.substr(1));
  }
  entry.inbox.erase(0, entry.inbox.size() - rest.size());
  if (state > LineState::open) return state;
  return now - entry.heard_at > (entry.is_open ? pace_.silence : kTimeToConnect) ? LineState::lost
                                                                                 : state;
} catch (const std::exception&) {  // A message is damaged.
  return LineState::closed;
}

void Lobby::take_in(LineId id, Entry& entry, Kind kind, std::string_view body) {
  if (kind == Kind::terms) entry.mismatch = difference(terms_, unpack<std::vector<Term>>(body));
  if (kind == Kind::terms || kind == Kind::heartbeat || !entry.mismatch) return;
  const auto is_colleague = [&] {
    return entry.status && entry.status->state == Status::State::in_team &&
           entry.status->card.charter.job == status_.card.charter.job;
  };
  const bool was_colleague = is_colleague();
  if (!entry.mismatch->empty()) {  // Of another version, only a status's first byte can be read.
    if (kind == Kind::status) entry.status.emplace().state = unpack<Status::State>(body);
  } else if (kind == Kind::status) {
    entry.status = unpack<Status>(body);
  } else if (kind == Kind::invitation) {
    answer(id, unpack<Invitation>(body));
  } else {
    constexpr std::size_t kMostMail = 16;  // Most of it is of meetings that are over.
    if (entry.mail.size() == kMostMail) entry.mail.pop_front();
    entry.mail.push_back(pack(kind).append(body));
  }
  if (kind != Kind::status || !was_colleague || !is_colleague()) ++news_;
}

void Lobby::answer(LineId id, Invitation offered) {
  const Status* senior = senior_team();
  const bool is_sound =
      offered.rank >= 0 && offered.rank < offered.size && offered.size <= kMaxRanks;
  if (!is_sound || status_.state != Status::State::seeking ||
      (senior != nullptr && senior->card.charter.job != offered.charter.job))
    return send(id, Kind::cancel, pack(offered.meeting));
  invitation = {id, std::move(offered)};
  set_state(Status::State::meeting);
}

// The length's first byte could pass for TLS's, so a line's first message is padded to a multiple
// of 8.
void Lobby::send(LineId line, Kind kind, std::string_view body) {
  const auto found = lines_.find(line);
  if (found == lines_.end()) return;
  std::string message = pack(kind).append(body);
  if (kind == Kind::terms) message.resize((message.size() + 7) / 8 * 8);
  found->second.outbox += pack(static_cast<std::uint32_t>(message.size())) + message;
  if (kind > Kind::heartbeat) platform_.bell.ring();
}

std::optional<std::string> Lobby::receive(LineId line, std::uint64_t meeting) {
  const auto found = lines_.find(line);
  if (found == lines_.end()) fail(ErrorCode::peer_lost, "the connection to a process has ended");
  for (auto& mail = found->second.mail; !mail.empty();) {
    const std::string message = std::move(mail.front());
    mail.pop_front();
    if (unpack<std::uint64_t>(std::string_view(message).substr(1)) != meeting) continue;
    if (unpack<Kind>(message) != Kind::data)
      fail(ErrorCode::peer_lost, "a process has called the meeting off");
    return message.substr(1 + sizeof meeting);
  }
  return std::nullopt;
}

// Two processes may have two lines. The later one is the likelier to be alive.
std::vector<Visitor> Lobby::visitors() const {
  std::map<ProcessId, std::pair<LineId, const Entry*>> latest;
  for (const auto& [id, entry] : lines_) {
    if (!entry.status || entry.mismatch != "") continue;
    auto& known = latest[entry.status->card.process];
    if (known.second == nullptr || entry.heard_at >= known.second->heard_at) known = {id, &entry};
  }
  latest.erase(status_.card.process);
  std::vector<Visitor> all;
  for (const auto& [process, known] : latest) {
    const std::optional<Status>& status = known.second->status;
    if (status && status->state != Status::State::in_team) all.push_back({known.first, *status});
  }
  return all;
}

const Status* Lobby::senior_team() const {
  const Status* senior = nullptr;
  for (const auto& [id, entry] : lines_) {
    if (!entry.status || entry.mismatch != "" || entry.status->state != Status::State::in_team)
      continue;
    if (senior == nullptr || entry.status->seniority() > senior->seniority())
      senior = &*entry.status;
  }
  return senior;
}

std::string Lobby::mismatch() const {
  for (const auto& [id, entry] : lines_) {
    if (entry.status && entry.status->state == Status::State::in_team && entry.mismatch != "")
      return entry.mismatch.value_or("");
  }
  return {};
}

LineState Lobby::outcome(const std::string& address) const {
  const auto found = calls_.find(address);
  return found == calls_.end() ? LineState::connecting : found->second.outcome;
}

}  // namespace ringlet::team
