// The file of recent calls that a rank writes after a failure.
#include <fstream>

#include "base/json.hpp"
#include "base/log.hpp"
#include "collectives/group/monitor.hpp"
#include "collectives/observe/observer.hpp"

namespace ringlet::observe {
namespace {

std::string fields_of(const Record& record) {
  const Signature& call = record.signature;
  const Shape& shape = shape_of(call.collective);
  std::string text =
      fmt::format(R"("number": {}, "call": "{}")", record.number, name_of_call(call));
  if (call.collective == Collective::barrier || call.root == kVoteRoot) return text;
  if (!shape.listed) text += fmt::format(R"(, "count": {})", call.count);
  text += fmt::format(R"(, "type": "{}")", name_of(call.type));
  if (shape.reduces) text += fmt::format(R"(, "op": "{}")", name_of(call.op));
  if (shape.rooted != Shape::no_root) text += fmt::format(R"(, "root": {})", call.root);
  return text;
}

std::string list_of(const std::vector<std::string>& objects) {
  return objects.empty() ? "[]" : fmt::format("[\n    {{{}}}]", fmt::join(objects, "},\n    {"));
}

}  // namespace

std::string Recorder::to_json() const {
  const auto tagged_fields = [](const Tagged& call) {
    return fmt::format(R"("call": "{}", "peer": {}, "tag": {}, "bytes": {})",
                       name_of(call.collective), call.peer, call.tag, call.bytes);
  };
  std::vector<std::string> under_way, collectives, tagged;
  const auto add_flight = [&](const std::string& fields, const Flight& flight) {
    under_way.push_back(fmt::format(R"({}, "seconds": {:.3f}, "waits_for": [{}])", fields,
                                    observer_.now() - flight.since,
                                    fmt::join(flight.waits_for, ", ")));
  };
  if (collective_.job != nullptr) add_flight(fields_of(journal_.latest()), collective_);
  for (const Flight& flight : tagged_) add_flight(tagged_fields(tagged_of(*flight.job)), flight);
  for (auto number = journal_.finished(); number > 0 && journal_.find(number) != nullptr; --number)
    collectives.push_back(fields_of(*journal_.find(number)));
  std::ranges::reverse(collectives);
  for (auto back = std::min<std::uint64_t>(tagged_count_, recent_tagged_.size()); back > 0; --back)
    tagged.push_back(tagged_fields(recent_tagged_[(tagged_count_ - back) % recent_tagged_.size()]));
  return fmt::format(
      "  {{\"name\": {}, \"id\": \"{:016x}\", \"rank\": {}, \"size\": {},\n"
      "   \"under_way\": {},\n   \"collectives\": {},\n   \"messages\": {}}}",
      json_text(members_.name), members_.id, members_.rank, members_.size, list_of(under_way),
      list_of(collectives), list_of(tagged));
}

void Observer::dump(const Error& error) noexcept try {
  const ErrorCode code = error.code();
  if (dump_folder_.empty() ||
      (code != ErrorCode::timeout && code != ErrorCode::mismatch && code != ErrorCode::peer_lost)) {
    return;
  }
  // One loss fails many communicators, and the first dump holds them all.
  const double now = this->now();
  if (dumps_ > 0 && now - last_dump_ < 1) return;
  last_dump_ = now;

  std::vector<std::string> communicators;
  communicators.reserve(recorders_.size());
  for (const Recorder* recorder : recorders_) communicators.push_back(recorder->to_json());
  const std::string path = path_in(dump_folder_, "dump", fmt::format("-{}", ++dumps_));
  std::ofstream file(path);
  file << fmt::format(
      "{{\"version\": 1, \"rank\": {}, \"error\": {},\n \"communicators\": [\n{}],\n \"report\": "
      "{}}}\n",
      status_.rank, json_text(error.what()), fmt::join(communicators, ",\n"), json_of(report()));
  file.close();
  if (!file) log(LogLevel::warning, "RINGLET_DUMP: cannot write {}: {}", path, errno_text());
} catch (const std::exception&) {  // Out of memory. The failure itself matters more.
}

}  // namespace ringlet::observe
