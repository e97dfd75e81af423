#include "collectives/control/inquiries.hpp"

#include "base/wire.hpp"

namespace ringlet {
namespace {

constexpr Duration kLifetime{15'000};
constexpr std::size_t kMostOpen = 256;
constexpr std::size_t kMostDoctors = 8;
constexpr std::size_t kMostUnsent = std::size_t{64} << 20;

}  // namespace

void Inquiries::take_in(const Contact& from, Letter letter) {
  if (letter.signal == Signal::answer) return answer(letter.number, std::move(letter.body));
  open(from.id, from.is_neighbour(), letter);
}

// A neighbour's control stream has a small buffer. So a process that is asked over one delays
// passing the question on, and most answers then travel between hosts.
void Inquiries::open(ProcessId from, bool is_neighbour, const Letter& letter) {
  if (open_.size() == kMostOpen || open_.contains(letter.number)) return;
  const Duration now = contacts_.state().now;
  const auto question = unpack<DoctorsQuestion>(letter.body);
  unanswered_.emplace_back(letter.number, question);
  open_[letter.number] = {from, now, now + Duration(is_neighbour ? 60 : 0), pack(question)};
}

void Inquiries::answer(std::uint64_t id, std::string report) {
  const auto inquiry = open_.find(id);
  if (inquiry == open_.end()) return;
  const Letter letter{Signal::answer, id, std::move(report)};
  if (Contact* asker = contacts_.find(inquiry->second.from)) return asker->tell(letter);
  for (Doctor& doctor : doctors_) {
    if (doctor.inquiry == id && doctor.unsent.size() < kMostUnsent) doctor.unsent += pack(letter);
  }
}

bool Inquiries::poll(const std::function<std::set<ProcessId>()>& nearest) {
  const Duration now = contacts_.state().now;
  while (auto stream = links_.accept_doctor()) {
    if (doctors_.size() == kMostDoctors) doctors_.pop_front();
    doctors_.push_back({std::move(stream), now});
  }
  bool moved = false;
  for (auto doctor = doctors_.begin(); doctor != doctors_.end();)
    doctor = is_done_with(*doctor, moved) ? doctors_.erase(doctor) : std::next(doctor);

  for (auto& [id, inquiry] : open_) {
    if (now < inquiry.pass_on_at.value_or(Duration::max())) continue;
    inquiry.pass_on_at.reset();
    for (const ProcessId process : nearest()) {
      Contact* const contact = process != inquiry.from ? contacts_.find(process) : nullptr;
      if (contact != nullptr) contact->tell({Signal::question, id, inquiry.question});
    }
  }
  std::erase_if(open_, [&](const auto& one) { return now - one.second.since > kLifetime; });
  return moved;
}

bool Inquiries::is_done_with(Doctor& doctor, bool& moved) try {
  const Stream::State state = doctor.stream->read(doctor.unread, false);
  std::string_view bytes = doctor.unread;
  if (auto letter = Letter::take(bytes)) {
    if (doctor.inquiry != 0 || letter->signal != Signal::question) return true;
    doctor.inquiry = letter->number;
    open(0, false, *letter);
    doctor.unread.clear();
  }
  if (!doctor.unsent.empty()) {
    doctor.unsent.erase(0, doctor.stream->write(doctor.unsent));
    moved = true;
  }
  return state != Stream::State::open || contacts_.state().now - doctor.since > kLifetime;
} catch (const Error&) {
  return true;
}

}  // namespace ringlet
