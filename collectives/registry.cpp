#include "collectives/registry.hpp"

namespace ringlet {
namespace {

// A rank that asks about an older one is told that it has not been made, and runs into its
// deadline.
constexpr std::size_t kMostEpitaphs = 4096;

std::optional<Report> report_in(const Post& post) {
  if (post.header.kind != Kind::notice || post.bytes.size() != sizeof(Notice) + sizeof(Report) ||
      unpack<Notice>(post.bytes) != Notice::report) {
    return std::nullopt;
  }
  return unpack<Report>(std::string_view(post.bytes).substr(sizeof(Notice)));
}

void answer(const Post& post, const Report& question, Epitaph epitaph) {
  if (question.wants_answer == 0) return;
  const auto& error = epitaph.failure;
  epitaph.report.knows_you_leave = question.leaving;
  post.from->notify(post.header.channel, error ? pack(Notice::failure, Failure::of(*error))
                                               : pack(Notice::report, epitaph.report));
}

}  // namespace

void Registry::add(const std::shared_ptr<Context>& context) {
  const std::uint64_t id = context->members().id;
  living_.emplace(id, context);
  if (auto early = early_.extract(id)) {
    for (Post& post : early.mapped()) deliver(std::move(post));
  }
}

void Registry::retire(std::uint64_t id, Epitaph epitaph) {
  retired_.push_back(std::move(living_.extract(id).mapped()));
  epitaphs_.emplace(id, std::move(epitaph));
  oldest_epitaphs_.push_back(id);
  if (oldest_epitaphs_.size() > kMostEpitaphs) {
    epitaphs_.erase(oldest_epitaphs_.front());
    oldest_epitaphs_.pop_front();
  }
}

std::vector<std::shared_ptr<Context>> Registry::living() const {
  std::vector<std::shared_ptr<Context>> contexts;
  for (const auto& [id, context] : living_) contexts.push_back(context);
  return contexts;
}

void Registry::deliver(Post post) {
  const std::uint64_t id = post.header.channel;
  if (post.header.kind == Kind::notice && post.bytes == pack(Notice::goodbye)) {
    post.from->said_goodbye = true;
  } else if (const auto context = living_.find(id); context != living_.end()) {
    context->second->on_post(post);
  } else if (const auto epitaph = epitaphs_.find(id); const auto report = report_in(post)) {
    answer(post, *report, epitaph != epitaphs_.end() ? epitaph->second : Epitaph{});
  } else if (epitaph == epitaphs_.end()) {
    early_[id].push_back(std::move(post));
  }
}

}  // namespace ringlet
