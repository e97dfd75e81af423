#include "collectives/exec/matcher.hpp"

#include <cstring>
#include <set>

#include "kernels/copy.hpp"

namespace ringlet {
namespace {

constexpr std::size_t kLongestShort = std::size_t{16} << 10;
constexpr std::size_t kMostWaiting = std::size_t{4} << 20;

std::size_t weight(std::size_t bytes) { return bytes + 128; }

bool matches(const Job& receive, int source, std::int64_t tag) {
  const int from = receive.prepared.signature.root;
  return (from == source || from == kAnySource) && (receive.tag == tag || receive.tag == kAnyTag);
}

}  // namespace

void Matcher::submit(Job& job) {
  const Side& input = job.binding.input;
  if (job.collective() == Collective::send) {
    transfers_.push_back(
        {&job, job.prepared.signature.root, Transfer::unsent, {job.tag, input.total, 0}});
    return;
  }
  const auto found = std::ranges::find_if(unexpected_, [&](const Unexpected& message) {
    return matches(job, message.source, message.offer.tag);
  });
  // Posted first, so that a failure finds it.
  posted_.push_back(&job);
  if (found == unexpected_.end()) return;
  deliver(job, found->source, found->offer, found->bytes);
  posted_.pop_back();
  unexpected_.erase(found);
}

void Matcher::on_message(int source, std::int64_t tag, std::string_view bytes) {
  arrive(source, {tag, bytes.size(), 0}, bytes);
}

void Matcher::on_notice(int source, Notice notice, std::string_view body) {
  if (notice == Notice::offer) return arrive(source, unpack<Offer>(body), {});
  const auto number = unpack<std::uint64_t>(body);
  if (notice == Notice::refund) return void(accounts_[source].sent -= number);
  const auto accepted = std::ranges::find_if(transfers_, [&](const Transfer& transfer) {
    return transfer.state == Transfer::offered && transfer.peer == source &&
           transfer.offer.number == number;
  });
  if (accepted == transfers_.end()) return;
  accepted->state = Transfer::sending;
  transfers_.splice(transfers_.end(), transfers_, accepted);
}

void Matcher::arrive(int source, const Offer& offer, std::string_view bytes) {
  const auto found = std::ranges::find_if(
      posted_, [&](const Job* job) { return matches(*job, source, offer.tag); });
  if (found == posted_.end()) return unexpected_.push_back({source, offer, std::string(bytes)});
  deliver(**found, source, offer, bytes);
  posted_.erase(found);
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
    transfers_.push_back({&receive, source, Transfer::receiving, offer});
    return;
  }
  if (!bytes.empty()) std::memmove(output.base, bytes.data(), bytes.size());
  if (source != members_.rank) {
    members_.partners[source] = true;
    std::uint64_t& refund = accounts_[source].to_refund += weight(bytes.size());
    if (refund >= kMostWaiting / 4)
      members_.notify(source, Notice::refund, std::exchange(refund, 0));
  }
  finish_(receive);
}

bool Matcher::advance() {
  bool moved = false;
  std::set<std::pair<int, Transfer::State>> held_up;
  for (auto transfer = transfers_.begin(); transfer != transfers_.end();) {
    while (transfer->state != Transfer::done &&
           !held_up.contains({transfer->peer, transfer->state})) {
      if (step(*transfer)) {
        moved = true;
      } else {
        held_up.emplace(transfer->peer, transfer->state);
      }
    }
    if (transfer->state != Transfer::done) {
      ++transfer;
      continue;
    }
    Job& job = *transfer->job;
    transfer = transfers_.erase(transfer);
    finish_(job);
  }
  return moved;
}

bool Matcher::step(Transfer& transfer) {
  switch (transfer.state) {
    case Transfer::unsent: return announce(transfer);
    case Transfer::sending: return send_tile(transfer);
    case Transfer::receiving: return receive_tile(transfer);
    case Transfer::settling:
      if (!members_.peer(transfer.peer).link().settled(transfer.mark)) return false;
      transfer.state = Transfer::done;
      return true;
    default: return false;
  }
}

bool Matcher::announce(Transfer& transfer) {
  auto& [job, to, state, offer, moved, mark] = transfer;
  const std::byte* data = job->binding.input.base;
  if (to == members_.rank) {
    arrive(to, offer, {reinterpret_cast<const char*>(data), offer.bytes});
    state = Transfer::done;
    return true;
  }
  members_.partners[to] = true;
  std::uint64_t& waiting = accounts_[to].sent;
  if (offer.bytes <= std::min(kLongestShort, members_.tile) && waiting < kMostWaiting) {
    if (!members_.peer(to).send_tagged(members_.id, offer.tag, data, offer.bytes)) return false;
    waiting += weight(offer.bytes);
    mark = members_.peer(to).link().mark();
    state = Transfer::settling;
  } else {
    offer.number = ++offers_;
    members_.notify(to, Notice::offer, offer);
    state = Transfer::offered;
  }
  return true;
}

bool Matcher::send_tile(Transfer& transfer) {
  Channel& channel = members_.channel(transfer.peer, Members::kTaggedLane);
  const std::size_t bytes = std::min(transfer.offer.bytes - transfer.moved, members_.tile);
  std::byte* room = channel.has_credit() ? channel.reserve(bytes) : nullptr;
  if (room == nullptr) return false;
  copy_bytes(transfer.job->binding.input.base + transfer.moved, bytes, room);
  channel.commit(transfer.offer.number, bytes);
  transfer.mark = channel.peer().link().mark();
  if ((transfer.moved += bytes) == transfer.offer.bytes) transfer.state = Transfer::settling;
  return true;
}

bool Matcher::receive_tile(Transfer& transfer) {
  Channel& channel = members_.channel(transfer.peer, Members::kTaggedLane);
  const Arrival tile = channel.peek();
  if (!tile) return false;
  const std::size_t bytes = tile.header->length;
  if (tile.header->label != transfer.offer.number ||
      bytes > transfer.offer.bytes - transfer.moved) {
    fail(ErrorCode::system, "{} sent a damaged message", members_.describe(transfer.peer));
  }
  copy_bytes(tile.data, bytes, transfer.job->binding.output.base + transfer.moved);
  if (!channel.still_stands(tile)) return false;
  channel.release(tile);
  if ((transfer.moved += bytes) == transfer.offer.bytes) transfer.state = Transfer::done;
  return true;
}

void Matcher::list_waits(std::vector<Wait>& waits) const {
  for (Job* job : posted_) waits.push_back({job->prepared.signature.root, job});
  for (const Transfer& transfer : transfers_) waits.push_back({transfer.peer, transfer.job});
}

std::vector<Job*> Matcher::withdraw(const Completion* completion) {
  std::vector<Job*> jobs;
  posted_.remove_if([&](Job* job) {
    const bool chosen = completion == nullptr || job->completion == completion;
    if (chosen) jobs.push_back(job);
    return chosen;
  });
  return jobs;
}

std::vector<Job*> Matcher::clear() {
  std::vector<Job*> jobs = withdraw(nullptr);
  for (const Transfer& transfer : std::exchange(transfers_, {})) jobs.push_back(transfer.job);
  unexpected_.clear();
  return jobs;
}

}  // namespace ringlet
