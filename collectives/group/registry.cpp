#include "collectives/group/registry.hpp"

namespace ringlet {
namespace {

// A rank that asks about an older one is told that it has not been made, and runs into its
// deadline.
constexpr std::size_t kMostClosed = 4096;

bool is_notice(const Post& post, Notice notice) {
  return post.header.kind == Kind::notice && post.bytes.starts_with(static_cast<char>(notice));
}

void answer(const Post& post, ClosedGroupRecord record) {
  const auto reply = [&](const std::string& bytes) {
    post.from->notify(post.header.channel, bytes);
  };
  const auto body = [&] { return std::string_view(post.bytes).substr(sizeof(Notice)); };
  if (is_notice(post, Notice::vote_state) && unpack<VoteState>(body()).is_voting())
    return reply(pack(Notice::vote_state, record.vote_state));
  if (!is_notice(post, Notice::report)) return;
  const auto question = unpack<Report>(body());
  if (question.wants_answer == 0) return;
  record.report.knows_you_leave = question.leaving;
  reply(record.failure ? pack(Notice::failure, *record.failure)
                       : pack(Notice::report, record.report));
}

}  // namespace

void Registry::add(const std::shared_ptr<Context>& context) {
  const std::uint64_t id = context->members().id;
  living_.emplace(id, context);
  if (auto early = early_.extract(id)) {
    for (Post& post : early.mapped()) deliver(std::move(post));
  }
}

void Registry::retire(std::uint64_t id, ClosedGroupRecord record) {
  retired_.push_back(std::move(living_.extract(id).mapped()));
  closed_.emplace(id, std::move(record));
  oldest_closed_.push_back(id);
  if (oldest_closed_.size() > kMostClosed) {
    closed_.erase(oldest_closed_.front());
    oldest_closed_.pop_front();
  }
}

bool Registry::has_ended(std::uint64_t id) const {
  const auto context = living_.find(id);
  return context != living_.end() ? context->second->ended() : closed_.contains(id);
}

std::vector<std::shared_ptr<Context>> Registry::living() const {
  std::vector<std::shared_ptr<Context>> contexts;
  for (const auto& [id, context] : living_) contexts.push_back(context);
  return contexts;
}

void Registry::deliver(Post post) {
  const std::uint64_t id = post.header.channel;
  if (is_notice(post, Notice::goodbye)) {
    post.from->said_goodbye = true;
  } else if (const auto context = living_.find(id); context != living_.end()) {
    context->second->on_post(post);
  } else if (const auto record = closed_.find(id); record != closed_.end()) {
    answer(post, record->second);
  } else if (is_notice(post, Notice::report)) {
    answer(post, {});
  } else {
    early_[id].push_back(std::move(post));
  }
}

}  // namespace ringlet
