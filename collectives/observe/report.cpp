#include "collectives/observe/report.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace ringlet::observe {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PeerReport, rank, job_rank, process, host, has_left,
                                                has_died)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CallReport, call, number, seconds, stalled,
                                                is_awaited, takes_any_source, waits_for)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(GroupReport, id, name, rank, size, begun,
                                                usual_wait, calls, peers, error_code, error,
                                                culprits)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LinkReport, host, level, seconds, backlog, bytes,
                                                packets, resent, round_trip)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(WindowReport, seconds, waited, calls)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ProcessReport, version, time, process, pid, host,
                                                address, job, communicator_id, communicator, rank,
                                                size, member, members, team_wait, away, last_call,
                                                stack, root, calls, sent, received,
                                                seconds_in_calls, windows, groups, links)

namespace {

using nlohmann::json;

GroupReport group_in_old_dump(const json& given) {
  GroupReport group{std::stoull(given.at("id").get<std::string>(), nullptr, 16), given.at("name"),
                    given.at("rank"), given.at("size")};
  for (const json& call : given.at("collectives")) group.begun = call.at("number");
  for (const json& call : given.at("under_way")) {
    CallReport& made = group.calls.emplace_back(CallReport{
        call.at("call"), call.value("number", 0UL), call.at("seconds"), call.at("seconds")});
    for (const int rank : call.at("waits_for")) made.waits_for.push_back({rank});
    group.begun = std::max(group.begun, made.number);
  }
  return group;
}

/// Release 0.1.0 wrote no report into its dumps.
ProcessReport report_in_old_dump(const json& dump) {
  ProcessReport report{.rank = dump.at("rank")};
  for (const json& given : dump.at("communicators")) {
    const GroupReport& group = report.groups.emplace_back(group_in_old_dump(given));
    if (group.size <= report.size) continue;
    report.communicator_id = group.id;
    report.communicator = group.name;
    report.rank = group.rank;
    report.size = group.size;
    report.process = mix(group.id, group.rank);
  }
  if (report.groups.empty()) fail(ErrorCode::invalid_argument, "it lists no communicator");
  report.groups[0].error = dump.at("error");
  report.groups[0].error_code = static_cast<int>(ErrorCode::timeout);
  return report;
}

}  // namespace

std::string json_of(const ProcessReport& report) {
  return json(report).dump(-1, ' ', false, json::error_handler_t::replace);
}

ProcessReport report_from(std::string_view text) {
  constexpr int kMostRanks = 65535;
  const json given = json::parse(text);
  if (given.at("version") != 1) fail(ErrorCode::invalid_argument, "it is of a later version");
  ProcessReport report = given.contains("report")          ? given["report"].get<ProcessReport>()
                         : given.contains("communicators") ? report_in_old_dump(given)
                                                           : given.get<ProcessReport>();
  const auto is_wrong = [](const GroupReport& group) {
    return group.rank < 0 || group.rank >= group.size || group.size > kMostRanks;
  };
  if (report.process == 0 || std::ranges::any_of(report.groups, is_wrong))
    fail(ErrorCode::invalid_argument, "it names no process, or a rank that cannot be");
  return report;
}

std::string describe(std::string_view call, std::uint64_t number, std::string_view communicator) {
  return fmt::format("{}{} on \"{}\"", call, number > 0 ? fmt::format(" #{}", number) : "",
                     communicator);
}

}  // namespace ringlet::observe
