// Calls one rank of each job, which gathers the others' reports.
#include <fstream>

#include "base/hash.hpp"
#include "base/wire.hpp"
#include "cli/doctor/evidence.hpp"
#include "collectives/control/inquiries.hpp"
#include "transport/connect/bootstrap/bootstrap.hpp"
#include "transport/connect/bootstrap/deadline.hpp"
#include "transport/links/stream/path.hpp"

namespace ringlet::doctor {
namespace {

using namespace std::chrono_literals;
using State = Connection::State;

struct Line {
  /// True once the rank has answered the greeting.
  bool is_greeted() {
    if (connection->advance() == State::open && !std::exchange(has_greeted, true))
      connection->write(pack(Greeting{Purpose::doctor, 0, 0}));
    return has_greeted && connection->fill(greeting, kGreetingBytes);
  }
  pollfd event() const { return {connection->socket().get(), connection->events(), 0}; }

  std::unique_ptr<Connection> connection;
  bool has_greeted = false;
  std::string greeting = {};
};

std::vector<Line> call_this_host(const std::shared_ptr<const SharedKey>& key) {
  std::set<std::string> names;
  std::ifstream sockets("/proc/net/unix");
  for (std::string word; sockets >> word;) {
    if (word.starts_with(fmt::format("@{}", kDoctorSocket))) names.insert(word.substr(1));
  }
  std::vector<Line> lines;
  for (const std::string& name : names) {
    if (Socket socket = Socket::call_locally(name);
        socket && (geteuid() == 0 || !socket.is_other_users()))
      lines.push_back({std::make_unique<Connection>(std::move(socket), key, true)});
  }
  return lines;
}

std::vector<Line> call_address(const std::string& text,
                               const std::shared_ptr<const SharedKey>& key) {
  const auto name = HostAndPort::parse(text);
  if (!name || name->port == 0)
    fail(ErrorCode::invalid_argument,
         "'{}' is neither a folder nor a host and port such as node0:29500", text);
  const auto [addresses, problem] = name->resolve();
  if (addresses.empty()) fail(ErrorCode::system, "{}: {}", name->host, problem);
  std::vector<Line> lines;
  lines.reserve(addresses.size());
  for (const SocketAddress& address : addresses)
    lines.push_back({std::make_unique<Connection>(address, key)});
  return lines;
}

/// A stopped rank never answers. Once any rank has answered, the others get only a moment more.
void greet(std::vector<Line>& lines, Duration time) {
  for (Deadline deadline(time);;) {
    std::vector<pollfd> events;
    for (Line& line : lines) {
      if (line.is_greeted()) {
        deadline = deadline.within(150ms);
      } else if (!line.connection->is_over()) {
        events.push_back(line.event());
      }
    }
    if (events.empty() || !deadline.wait(events)) return;
  }
}

JobView ask(Connection& connection, const Visit& visit) {
  connection.write(
      pack(Letter{Signal::question, random_id(), pack(DoctorsQuestion{visit.stack_after})}));
  JobView job;
  std::string unread;
  for (const Deadline deadline(visit.time_to_answer);
       !connection.is_over() && !deadline.passed();) {
    const auto is_dead = [](const Absentee& one) { return one.peer.has_died; };
    const bool seems_whole =
        !job.processes().empty() && std::ranges::all_of(job.absentees(), is_dead);
    if (seems_whole) return job;
    if (!deadline.wait(connection.socket(), connection.events())) break;
    connection.advance();
    connection.fill(unread, SIZE_MAX);
    std::string_view rest = unread;
    while (const auto letter = Letter::take(rest)) {
      try {
        job.add(observe::report_from(letter->body));
      } catch (const std::exception& error) {
        job.notes.push_back(fmt::format("An answer is left out: {:.120}", error.what()));
      }
    }
    unread.erase(0, unread.size() - rest.size());
  }
  // If the rank that gathers the answers has gone, missing answers say nothing about other ranks.
  return connection.is_over() && !job.absentees().empty() ? JobView() : std::move(job);
}

}  // namespace

std::vector<JobView> ask_jobs(const Visit& visit) {
  Settings settings;
  settings.key_file =
      visit.key_file.empty() ? environment("RINGLET_KEY_FILE").value_or("") : visit.key_file;
  read_key(settings);
  std::vector<Line> lines = visit.address.empty() ? call_this_host(settings.key)
                                                  : call_address(visit.address, settings.key);
  greet(lines, visit.time_to_answer);

  std::vector<JobView> jobs;
  std::set<ProcessId> heard;
  bool was_refused = false;
  for (Line& line : lines) {
    was_refused |= line.connection->state() == State::rejected;
    if (line.greeting.size() < kGreetingBytes ||
        !heard.insert(unpack<Greeting>(line.greeting).from).second)
      continue;
    JobView job = ask(*line.connection, visit);
    bool is_wanted = false;
    for (const auto& [id, process] : job.processes()) {
      heard.insert(id);
      is_wanted |= visit.job.empty() || process.job == visit.job;
    }
    for (const Absentee& absent : job.absentees()) heard.insert(absent.peer.process);
    if (is_wanted) jobs.push_back(std::move(job));
  }
  if (was_refused && jobs.empty()) {
    fail(ErrorCode::startup,
         "the job refuses: {}; name the job's key file in --key-file or RINGLET_KEY_FILE, or none "
         "if it has none",
         settings.key ? "it has another key, or none" : "it has a key");
  }
  if (was_refused)
    jobs[0].notes.emplace_back("Another job on this host has another key, and was not asked.");
  return jobs;
}

}  // namespace ringlet::doctor
