// Bruck's all-to-all: L rounds, and about nL/2 bytes. The block that must go i positions ahead
// takes a hop of 2^k for each bit k of i.
#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

void bruck_all_to_all(Plan& plan, const RankGroup& g, const Blocks& x) {
  std::vector<Place> held(g.size);
  for (int i = 0; i < g.size; ++i) held[i] = x.in(g.me + i);
  for (int hop = 1; hop < g.size; hop *= 2) {
    plan.bundle(hop, g.size, [&](int i) {
      if ((i & hop) != 0) plan.take(held[i]).send(g[g.me + hop]);
    });
    plan.bundle(hop, g.size, [&](int i) {
      if ((i & hop) != 0) plan.take(g[g.me - hop]).store(held[i] = {Place::scratch, i});
    });
    plan.takes_rounds(1, g.level);
  }
  // In place, the output is free only now.
  for (int i = 0; i < g.size; ++i) plan.take(held[i]).store(x.out(g.me - i));
  plan.bundles_up_to(g.size / 2);
}

}  // namespace ringlet
