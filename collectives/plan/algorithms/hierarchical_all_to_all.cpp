// Within a host, rank j first collects the blocks for the j-th ranks of all hosts. So it sends one
// message to each of H hosts instead of one to each rank, and the same bytes cross the network.
#include <set>

#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

void hierarchical_all_to_all(Plan& plan, const Hierarchy& h) {
  const std::vector<Domain> hosts = h.all.parts();
  const int home = part_with(hosts, h.rank);
  const Domain& local = hosts[home];
  const int me = local.index_of(h.rank);

  // The ranks that the j-th rank of a host of this size carries for, from the next host on.
  const auto served_by = [&](int j, int size) {
    std::vector<int> ranks;
    for (std::size_t i = 1; i <= hosts.size(); ++i) {
      const Domain& host = hosts[(home + i) % hosts.size()];
      for (int k = j; k < host.size(); k += size) ranks.push_back(host[k]);
    }
    return ranks;
  };
  const auto held = [&](int from, int to) {
    if (from == me) return Place{Place::input, to};
    return to == h.rank ? Place{Place::output, local[from]}
                        : Place{Place::scratch, from * h.all.size() + to};
  };
  const auto bundle_each = [&](const std::vector<int>& ranks, auto write) {
    plan.bundle(0, static_cast<int>(ranks.size()), [&](int i) { write(ranks[i]); });
  };

  const std::vector<int> mine = served_by(me, local.size());
  for (int i = 1; i < local.size(); ++i) {
    const int j = (me + i) % local.size();
    bundle_each(served_by(j, local.size()),
                [&](int to) { plan.take(held(me, to)).send({local[j]}); });
  }
  for (int i = 1; i < local.size(); ++i) {
    const int j = (me + local.size() - i) % local.size();
    bundle_each(mine, [&](int to) { plan.take(Rank{local[j]}).store(held(j, to)); });
  }
  plan.take(held(me, h.rank)).store({Place::output, h.rank});
  for (const int to : mine) {
    if (to != h.rank)
      plan.bundle(0, local.size(), [&](int j) { plan.take(held(j, to)).send({to}); });
  }
  for (std::size_t i = hosts.size() - 1; i > 0; --i) {
    const Domain& host = hosts[(home + i) % hosts.size()];
    plan.bundle(0, host.size(), [&](int j) {
      plan.take(Rank{host[me]}).store({Place::output, host[j]});
    });
  }

  if (local.size() > 1) plan.takes_rounds(1, h.topology.between(local[0], local[local.size() - 1]));
  plan.takes_rounds(1, h.topology.widest());
  std::set<int> sizes;
  for (const Domain& host : hosts) sizes.insert(host.size());
  for (const int size : sizes) {
    plan.bundles_up_to(size > 1 ? std::max(size, static_cast<int>(served_by(0, size).size())) : 1);
  }
}

}  // namespace ringlet
