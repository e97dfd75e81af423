#include "collectives/runtime/registry.hpp"

namespace ringlet {
namespace {

std::optional<Report> report_in(const Post& post) {
  if (post.header.kind != Kind::notice || post.bytes.size() != sizeof(Notice) + sizeof(Report) ||
      unpack<Notice>(post.bytes) != Notice::report) {
    return std::nullopt;
  }
  return unpack<Report>(std::string_view(post.bytes).substr(sizeof(Notice)));
}

}  // namespace

void Registry::add(const std::shared_ptr<Context>& group) {
  std::vector<Post> early = groups_.open(group->members().id, group);
  {
    const auto control = membership_.lock();
    membership_.add(group->recovery());
  }
  for (Post& post : early) deliver(std::move(post));
}

Group* Registry::find(std::uint64_t id) const {
  const auto found = groups_.living.find(id);
  return found == groups_.living.end() ? nullptr : found->second.get();
}

bool Registry::has_ended(std::uint64_t id) const {
  const Group* group = find(id);
  return group != nullptr ? group->ended() : groups_.closed.contains(id);
}

std::vector<std::shared_ptr<Context>> Registry::living() const {
  std::vector<std::shared_ptr<Context>> all;
  all.reserve(groups_.living.size());
  for (const auto& [id, group] : groups_.living) all.push_back(group);
  return all;
}

void Registry::sweep() {
  for (const auto& group : living()) {
    if (group->retired()) groups_.close(group->members().id, group->report());
  }
}

void Registry::deliver(Post post) {
  const std::uint64_t id = communicator_of(post.header.channel);
  Group* group = find(id);
  if (group != nullptr)
    return group->ended() ? answer(post, group->report()) : group->on_post(post);
  if (groups_.closed.contains(id)) return answer(post, groups_.closed[id]);
  answer(post, {});
  // Keep the post until its group is made. A waiting rank repeats its report, so that one can be
  // dropped, but a rank that has left does not.
  if (const auto report = report_in(post); !report || report->leaving != 0)
    groups_.early[id].push_back(std::move(post));
}

void Registry::answer(const Post& post, Report report) {
  const std::optional<Report> question = report_in(post);
  if (!question || question->wants_answer == 0) return;
  report.knows_you_leave = question->leaving;
  if (const auto control = membership_.lock();
      membership_.repeat_failure(post.header.channel, post.from)) {
    return;
  }
  if (const auto flow = transport_.find(post.from))
    flow->notify(post.header.channel, pack(Notice::report, report));
}

}  // namespace ringlet
