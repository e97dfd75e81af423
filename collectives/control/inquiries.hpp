// Carries `ringlet doctor`'s question to all processes, and their answers back. The control lock
// guards it.
//
// The doctor calls one process. Each passes the question to its nearest ranks in every
// communicator, over streams that exist anyway, and sends each answer back the way that the
// question first came. So the question gets around a rank that is stopped, and nobody waits for
// anybody.
#pragma once

#include "collectives/control/contacts.hpp"

namespace ringlet {

struct DoctorsQuestion {
  /// A process that has been in no call for this many seconds adds its Python stack. Zero is never.
  double stack_after = 0;
};

class Inquiries {
 public:
  Inquiries(Contacts& contacts, Links& links) : contacts_(contacts), links_(links) {}

  void take_in(const Contact& from, Letter letter);
  /// Serves the doctors that have called this process. `nearest` gives the processes to ask.
  bool poll(const std::function<std::set<ProcessId>()>& nearest);

  /// The questions that this process has yet to answer, with their ids.
  std::vector<std::pair<std::uint64_t, DoctorsQuestion>> take_questions() {
    return std::exchange(unanswered_, {});
  }
  /// Sends an answer, our own or a relayed one, back towards the doctor.
  void answer(std::uint64_t id, std::string report);

 private:
  struct Doctor {
    std::unique_ptr<Stream> stream;
    Duration since;
    std::uint64_t inquiry = 0;
    std::string unread = {};
    std::string unsent = {};
  };
  struct Inquiry {
    ProcessId from;  // Zero for a doctor.
    Duration since;
    std::optional<Duration> pass_on_at;
    std::string question;
  };

  void open(ProcessId from, bool is_neighbour, const Letter& letter);
  bool is_done_with(Doctor& doctor, bool& moved);

  Contacts& contacts_;
  Links& links_;
  std::list<Doctor> doctors_;
  std::map<std::uint64_t, Inquiry> open_;
  std::vector<std::pair<std::uint64_t, DoctorsQuestion>> unanswered_;
};

}  // namespace ringlet
