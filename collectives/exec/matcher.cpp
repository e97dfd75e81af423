#include "collectives/exec/matcher.hpp"

#include <cstring>

#include "kernels/copy.hpp"

namespace ringlet {
namespace {

constexpr std::size_t kLongestShort = std::size_t{16} << 10;
constexpr std::size_t kMostWaiting = std::size_t{4} << 20;

std::size_t weight(std::size_t bytes) { return bytes + 128; }

int peer_of(const Job& job) { return job.prepared.signature.root; }

}  // namespace

std::array<Matcher::Key, 4> Matcher::keys_matching(int source, std::int64_t tag,
                                                   std::uint64_t number) {
  return {{{source, tag, number},
           {source, kAnyTag, number},
           {kAnySource, tag, number},
           {kAnySource, kAnyTag, number}}};
}

std::optional<std::uint64_t> Matcher::first_under(const std::set<Key>& keys, Key key) {
  const auto [source, tag, ignored] = key;
  const auto found = keys.lower_bound({source, tag, 0});
  if (found == keys.end() || *found > Key{source, tag, UINT64_MAX}) return std::nullopt;
  return std::get<2>(*found);
}

void Matcher::submit(Job& job) {
  jobs_.emplace_hint(jobs_.end(), job.number = ++numbers_, &job);
  if (job.collective() == Collective::send) return partners_[peer_of(job)].unsent.push_back(&job);
  const Key key{peer_of(job), job.tag, job.number};
  if (const auto number = first_under(unexpected_keys_, key)) {
    const auto [source, offer, bytes] = std::move(unexpected_.extract(*number).mapped());
    for (const Key& its : keys_matching(source, offer.tag, *number)) unexpected_keys_.erase(its);
    return deliver(job, source, offer, bytes);
  }
  posted_.insert(key);
  posted_by_source_.emplace(peer_of(job), job.number);
}

void Matcher::on_message(int source, std::int64_t tag, std::string_view bytes) {
  arrive(source, {tag, bytes.size(), 0}, bytes);
}

void Matcher::on_notice(int source, Notice notice, std::string_view body) {
  if (notice == Notice::offer) return arrive(source, unpack<Offer>(body), {});
  const auto number = unpack<std::uint64_t>(body);
  if (notice == Notice::refund) return void(partners_[source].sent -= number);
  if (const auto accepted = partners_[source].offered.extract(number)) {
    Job* job = accepted.mapped();
    pipe(source, true).queue.emplace_back(job, Offer{job->tag, job->binding.input.total, number});
  }
}

void Matcher::arrive(int source, const Offer& offer, std::string_view bytes) {
  const std::array keys = keys_matching(source, offer.tag, ++numbers_);
  std::uint64_t first = UINT64_MAX;
  for (const Key& key : keys) first = std::min(first, first_under(posted_, key).value_or(first));
  if (first == UINT64_MAX) {
    unexpected_.emplace(numbers_, Unexpected{source, offer, std::string(bytes)});
    return unexpected_keys_.insert(keys.begin(), keys.end());
  }
  Job& receive = *jobs_.at(first);
  posted_.erase({peer_of(receive), receive.tag, first});
  posted_by_source_.erase({peer_of(receive), first});
  deliver(receive, source, offer, bytes);
}

void Matcher::deliver(Job& receive, int source, const Offer& offer, std::string_view bytes) {
  const Side& output = receive.binding.output;
  if (offer.bytes > output.total) {
    throw Error(ErrorCode::mismatch,
                fmt::format("{} sent {} bytes with tag {}, {} has room for {} bytes",
                            members_.describe(source), offer.bytes, offer.tag,
                            members_.describe(members_.rank), output.total),
                {source, members_.rank});
  }
  receive.status = {source, offer.tag, offer.bytes};
  if (offer.number != 0) {
    members_.notify(source, Notice::accept, offer.number);
    pipe(source, false).queue.emplace_back(&receive, offer);
    return;
  }
  if (!bytes.empty()) std::memmove(output.base, bytes.data(), bytes.size());
  if (source != members_.rank) {
    members_.partners[source] = true;
    std::uint64_t& refund = partners_[source].to_refund += weight(bytes.size());
    if (refund >= kMostWaiting / 4)
      members_.notify(source, Notice::refund, std::exchange(refund, 0));
  }
  finish(receive);
}

bool Matcher::advance() {
  bool moved = false;
  for (auto& [rank, partner] : partners_) {
    auto& [unsent, settling, offered, pipes, sent, to_refund] = partner;
    for (; !unsent.empty() && announce(*unsent.front(), rank, partner); moved = true)
      unsent.pop_front();
    for (; !settling.empty() && members_.flow(rank).settled(settling.front().second);
         moved = true) {
      finish(*settling.front().first);
      settling.pop_front();
    }
    for (const auto& pipe : pipes) moved |= pipe && advance(*pipe);
  }
  return moved;
}

bool Matcher::announce(Job& job, int to, Partner& partner) {
  const Side& input = job.binding.input;
  if (to == members_.rank) {
    on_message(to, job.tag, {reinterpret_cast<const char*>(input.base), input.total});
    finish(job);
    return true;
  }
  members_.partners[to] = true;
  if (input.total > std::min(kLongestShort, members_.tile) || partner.sent >= kMostWaiting) {
    members_.notify(to, Notice::offer, Offer{job.tag, input.total, job.number});
    partner.offered.emplace(job.number, &job);
    return true;
  }
  Flow& flow = members_.flow(to);
  Region region{input.base};
  if (input.total > kInlineBytes) {
    if ((region = flow.acquire(input.total)).data == nullptr) return false;
    copy_bytes(input.base, input.total, region.data);
  }
  const std::uint64_t mark = flow.send({.channel = members_.id,
                                        .label = static_cast<std::uint64_t>(job.tag),
                                        .length = static_cast<std::uint32_t>(input.total),
                                        .kind = Kind::tagged},
                                       region);
  partner.sent += weight(input.total);
  mark == 0 ? finish(job) : void(partner.settling.emplace_back(&job, mark));
  return true;
}

Matcher::Pipe::Pipe(Matcher& matcher, int rank, bool sends)
    : operation(matcher.members_, matcher.mutex_, matcher.buffers_) {
  sends ? plan.take(Place{Place::input}).send(Rank{rank})
        : plan.take(Rank{rank}).store(Place{Place::output});
  plan.finish(false);
  prepared.plan = &plan;
  prepared.tile_items = matcher.members_.tile;
}

Matcher::Pipe& Matcher::pipe(int rank, bool sends) {
  std::unique_ptr<Pipe>& pipe = partners_[rank].pipes[sends ? 1 : 0];
  if (!pipe) pipe = std::make_unique<Pipe>(*this, rank, sends);
  return *pipe;
}

bool Matcher::advance(Pipe& pipe) {
  if (pipe.queue.empty()) return false;
  const auto [job, offer] = pipe.queue.front();
  if (!std::exchange(pipe.running, true)) {
    pipe.binding = job->binding;
    Side& side = job->collective() == Collective::send ? pipe.binding.input : pipe.binding.output;
    side.total = side.longest = offer.bytes;
    pipe.operation.begin({&pipe.prepared, &pipe.binding, mix(0, offer.number)});
  }
  const bool moved = pipe.operation.advance();
  if (!pipe.operation.done()) return moved;
  pipe.operation.end();
  pipe.running = false;
  pipe.queue.pop_front();
  finish(*job);
  return true;
}

void Matcher::finish(Job& job) {
  jobs_.erase(job.number);
  finish_(job);
}

void Matcher::list_waits(std::vector<Wait>& waits) {
  for (auto first = posted_by_source_.begin(); first != posted_by_source_.end();
       first = posted_by_source_.lower_bound({first->first + 1, 0}))
    waits.push_back({first->first, jobs_.at(first->second)});
  for (auto& [rank, partner] : partners_) {
    if (!partner.unsent.empty()) waits.push_back({rank, partner.unsent.front()});
    if (!partner.offered.empty()) waits.push_back({rank, partner.offered.begin()->second});
    if (!partner.settling.empty() && !members_.flow(rank).settled(partner.settling.front().second))
      waits.push_back({rank, partner.settling.front().first});
    for (const auto& pipe : partner.pipes) {
      if (pipe && pipe->running) pipe->operation.list_waits(pipe->queue.front().first, waits);
    }
  }
}

bool Matcher::withdraw(const Job& job) {
  if (posted_.erase({peer_of(job), job.tag, job.number}) == 0) return false;
  posted_by_source_.erase({peer_of(job), job.number});
  jobs_.erase(job.number);
  return true;
}

std::vector<Job*> Matcher::jobs() const {
  std::vector<Job*> all;
  all.reserve(jobs_.size());
  for (const auto& [number, job] : jobs_) all.push_back(job);
  return all;
}

void Matcher::clear() {
  jobs_.clear();
  posted_.clear();
  posted_by_source_.clear();
  unexpected_.clear();
  unexpected_keys_.clear();
  partners_.clear();
}

}  // namespace ringlet
