// Each host's first rank acts for it between hosts. That adds a round within the host each way, and
// keeps the messages on the network few.
#include "collectives/algorithms/algorithms.hpp"

namespace ringlet {
namespace {

void among_leaders(Plan& plan, const Hierarchy& h, Stage* stage, Place::Area from) {
  std::vector<int> leaders;
  for (const auto& host : h.hosts) leaders.push_back(host[0]);
  if (h.local.me == 0) stage(plan, Group(leaders, h.rank, h.topology), {{0}, from});
}

void spread_from_leader(Plan& plan, const Hierarchy& h) {
  if (h.local.size > 1) one_shot_broadcast(plan, h.local, {{0}, Place::output});
}

}  // namespace

void leaders_reduce(Plan& plan, const Hierarchy& h, Stage* between) {
  if (h.local.size > 1) one_shot_reduce(plan, h.local, {{0}, Place::input, Place::scratch});
  among_leaders(plan, h, between, h.local.size > 1 ? Place::scratch : Place::input);
}

void leaders_broadcast(Plan& plan, const Hierarchy& h, Stage* between) {
  among_leaders(plan, h, between, Place::input);
  spread_from_leader(plan, h);
}

void leaders_allreduce(Plan& plan, const Hierarchy& h, Stage* between) {
  leaders_reduce(plan, h, between);
  spread_from_leader(plan, h);
}

}  // namespace ringlet
