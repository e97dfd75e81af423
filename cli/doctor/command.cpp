// `ringlet doctor`.
#include <filesystem>

#include "base/display.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/doctor/evidence.hpp"
#include "cli/doctor/verdict.hpp"

namespace ringlet::doctor {
namespace {

using Kind = Finding::Kind;

struct Case {
  JobView job;
  Findings findings;
};

std::string text_of(const Case& one) {
  constexpr std::size_t kMostShown = 20;
  const auto& [job, findings] = one;
  std::set<std::string> hosts;
  for (const auto& [id, process] : job.processes()) hosts.insert(process.host);
  std::string text =
      fmt::format("Job {}: {} on {} {}.\n", printable(job.leader().job),
                  quantity(job.processes().size(), "rank"), quantity(hosts.size(), "host"),
                  job.is_from_dumps ? "left dumps" : "answered");
  for (const std::string& note : job.notes) text += printable(note) + '\n';
  for (const Finding& finding : std::span(findings).first(std::min(findings.size(), kMostShown))) {
    text += fmt::format("=> {}\n", printable(finding.text));
    for (const std::string& evidence : finding.evidence) {
      for (const std::string_view line : split(evidence, '\n'))
        text += fmt::format("   {}\n", printable(line));
    }
  }
  if (findings.size() > kMostShown)
    text += fmt::format("There are {} more findings; --json has them all.\n",
                        findings.size() - kMostShown);
  return findings.empty() ? text + "All is well.\n" : text;
}

std::string json_list(const auto& texts) {
  std::vector<std::string> quoted(texts.size());
  std::ranges::transform(texts, quoted.begin(), json_text);
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

std::string json_of(std::span<const Case> cases) {
  std::set<int> hung, slow;
  std::set<std::string> links;
  std::vector<std::string> findings, notes;
  std::size_t answers = 0;
  for (const auto& [job, found] : cases) {
    answers += job.processes().size();
    notes.insert(notes.end(), job.notes.begin(), job.notes.end());
    for (const auto& [kind, text, ranks, hosts, evidence] : found) {
      if (kind <= Kind::cycle) hung.insert(ranks.begin(), ranks.end());
      if (kind == Kind::slow_rank) slow.insert(ranks.begin(), ranks.end());
      links.insert(hosts.begin(), hosts.end());
      findings.push_back(fmt::format(
          R"({{"job": {}, "kind": "{}", "text": {}, "ranks": [{}], "hosts": {}, "evidence": {}}})",
          json_text(job.leader().job), name_of(kind), json_text(text), fmt::join(ranks, ", "),
          json_list(hosts), json_list(evidence)));
    }
  }
  return fmt::format(
      R"({{"version": 1, "healthy": {}, "answers": {}, "hung_ranks": [{}], "slow_ranks": [{}], )"
      R"("slow_links": {}, "findings": [{}], "notes": {}}})"
      "\n",
      findings.empty(), answers, fmt::join(hung, ", "), fmt::join(slow, ", "), json_list(links),
      fmt::join(findings, ", "), json_list(notes));
}

/// True if all is well.
bool run(Visit visit, double patience, bool as_json) {
  std::vector<Case> cases;
  if (std::filesystem::is_directory(visit.address)) {
    cases.push_back({read_dumps(visit.address), {}});
    patience = 0.1;  // A call has failed, so there is no doubt that something hung.
  } else {
    visit.stack_after = patience / 2;
    for (JobView& job : ask_jobs(visit)) cases.push_back({std::move(job), {}});
  }
  if (cases.empty()) {
    fail(ErrorCode::system, "no rank{} answers {}",
         visit.job.empty() ? "" : " of the job " + visit.job,
         visit.address.empty() ? "on this host for this user; run this on another of the job's "
                                 "hosts, or name a rank's host:port or a folder of dumps"
                               : "at " + visit.address);
  }
  for (auto& [job, findings] : cases) findings = diagnose(job, patience);
  for (const Case& one : cases) {
    if (!as_json) fmt::print("{}", text_of(one));
  }
  if (as_json) fmt::print("{}", json_of(cases));
  return std::ranges::all_of(cases, [](const Case& one) { return one.findings.empty(); });
}

}  // namespace
}  // namespace ringlet::doctor

void ringlet::add_visit_options(CLI::App& command, doctor::Visit& visit) {
  command.add_option("--job", visit.job, "This job alone, by its name in the metrics")
      ->type_name("NAME");
  command.add_option("--key-file", visit.key_file, "The job's key, in place of RINGLET_KEY_FILE")
      ->type_name("FILE");
  const auto set_wait = [&visit](const std::string& text) {
    visit.time_to_answer =
        std::clamp<Duration>(parse_duration(text), Duration(100), Duration(10'000));
  };
  command
      .add_option_function<std::string>("--wait", set_wait,
                                        "How long the ranks get to answer, up to 10s")
      ->type_name("TIME")
      ->default_str("1.2s");
}

void ringlet::add_doctor_command(CLI::App& app) {
  CLI::App* command = app.add_subcommand("doctor", "Find the rank or the link that holds a job up");
  const auto visit = std::make_shared<doctor::Visit>();
  command
      ->add_option("job-at", visit->address,
                   "A rank's host:port, or a folder of dumps. The default is this host's jobs")
      ->type_name("PLACE");
  add_visit_options(*command, *visit);
  CLI::Option* json = command->add_flag("--json")->description("Print the verdict as JSON");
  CLI::Option* patience =
      command->add_option("--patience", "A call that stands still for so long hangs")
          ->type_name("TIME")
          ->default_str("1s");
  command->footer(
      "The exit status is 0 if all is well, 2 if there is a finding, and 1 if there is no "
      "verdict.");
  command->callback([=] {
    const std::chrono::duration<double> time = parse_duration(patience->as<std::string>());
    if (!doctor::run(*visit, time.count(), bool(*json))) throw CLI::RuntimeError(2);
  });
}
