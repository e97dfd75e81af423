// Träff's circulant graph: L rounds and n(p-1)/p bytes, for any p. A rank numbers the blocks from
// its own, and each round folds the far half of those that it still holds onto the near half.
#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

void circulant_reduce_scatter(Plan& plan, const RankGroup& g, const Blocks& x) {
  std::vector<Place> sum(g.size);
  for (int i = 0; i < g.size; ++i) sum[i] = x.in(g.me + i);
  for (int held = g.size; held > 1; held = (held + 1) / 2) {
    const int skip = (held + 1) / 2;
    plan.bundle(skip, held, [&](int i) { plan.take(sum[i]).send(g[g.me + skip]); });
    plan.bundle(0, held - skip, [&](int i) {
      plan.take(sum[i]).add(g[g.me - skip]);
      plan.store(sum[i] = skip == 1 ? x.out(g.me) : x.scratch(g.me + i));
    });
    plan.takes_rounds(1, g.level);
  }
  plan.bundles_up_to(g.size / 2);
}

void circulant_all_gather(Plan& plan, const RankGroup& g, const Blocks& x) {
  std::vector<int> sizes;
  for (int held = g.size; held > 1; held = (held + 1) / 2) sizes.insert(sizes.begin(), held);
  plan.take(x.in(g.me)).store(x.out(g.me));
  for (const int held : sizes) {
    const int skip = (held + 1) / 2;
    plan.bundle(0, held - skip, [&](int i) { plan.take(x.out(g.me + i)).send(g[g.me - skip]); });
    plan.bundle(skip, held, [&](int i) { plan.take(g[g.me + skip]).store(x.out(g.me + i)); });
    plan.takes_rounds(1, g.level);
  }
  plan.bundles_up_to(g.size / 2);
}

}  // namespace ringlet
