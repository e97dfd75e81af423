#include "transport/flow/transport.hpp"

namespace ringlet {

Transport::Transport(Links& links, std::function<bool(std::uint64_t)> has_ended,
                     std::function<std::uint64_t(ProcessId)> probe)
    : links_(links) {
  office_.has_ended = std::move(has_ended);
  office_.progress = [&links](bool thorough) {
    const bool moved = links.progress(thorough);
    if (moved) links.bell().ring();
    return moved;
  };
  office_.probe = std::move(probe);
}

std::shared_ptr<Flow> Transport::find(ProcessId id) {
  const auto found = flows_.find(id);
  if (found == flows_.end()) return nullptr;
  found->second->note_use();
  return found->second;
}

std::shared_ptr<Flow> Transport::add(ProcessId id, std::string host_name, bool is_neighbour,
                                     std::unique_ptr<Link> link) {
  is_new_ = false;
  auto flow =
      std::make_shared<Flow>(id, std::move(host_name), is_neighbour, std::move(link), office_);
  return flows_[id] = std::move(flow);
}

bool Transport::serve() {
  bool moved = links_.progress(true);
  for (Flow* flow : office_.active) moved |= flow->serve();
  return moved;
}

std::vector<ProcessId> Transport::tick(Duration now) {
  constexpr int kTicksPerRound = 512;
  office_.buffers.tick(now);
  std::vector<ProcessId> expired;
  const auto look_at = [&](Flow& flow) {
    if (flow.weak_from_this().use_count() > 1) return;
    // A neighbour that lives could still read its queue.
    const bool is_replaced =
        !flow.is_neighbour && flows_.contains(with_generation(flow.id, generation_in(flow.id) + 1));
    if (is_replaced || flow.has_expired(now)) expired.push_back(flow.id);
  };
  // The busy flows are taken to share one physical link, so they share kMostConnections. Each gets
  // at least one.
  const int in_use = std::ranges::count_if(
      office_.active, [&](const Flow* flow) { return flow->throughput().is_in_use(now); });
  for (Flow* flow : office_.active) {
    flow->tick(now, std::max(kMostConnections / std::max(in_use, 1), 1));
    look_at(*flow);
  }
  if (++ticks_ % kTicksPerRound == 0) {
    for (const auto& [id, flow] : flows_) look_at(*flow);
  }
  for (const ProcessId id : expired) {
    if (const auto flow = flows_.extract(id)) std::erase(office_.active, flow.mapped().get());
  }
  return expired;
}

// Some of these processes have no control stream to us, and would not hear of it otherwise.
void Transport::say_goodbye() {
  for (Flow* flow : office_.active) {
    if (!flow->is_neighbour && !flow->news().said_goodbye) flow->send({.kind = Kind::goodbye});
  }
}

bool Transport::settle() {
  for (Flow* flow : office_.active) flow->acknowledge();
  return std::ranges::all_of(office_.active, &Flow::is_delivered);
}

// The links stay, since another thread may still be reading shared memory.
void Transport::close() {
  office_.active.clear();
  links_.close();
}

}  // namespace ringlet
