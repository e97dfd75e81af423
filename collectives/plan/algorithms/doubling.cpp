// Recursive doubling: L rounds of n bytes, in which partners differ in one bit. Ranks past the last
// power of two hand their input to a rank within it, which takes two more rounds.
#include <bit>

#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

void doubling_allreduce(Plan& plan, const RankGroup& g, const Blocks& x) {
  const int core = static_cast<int>(std::bit_floor(static_cast<unsigned>(g.size)));
  plan.takes_rounds(std::countr_zero(static_cast<unsigned>(core)) + (core < g.size ? 2 : 0),
                    g.level);
  if (g.me >= core) {
    plan.take(x.in(0)).send(g[g.me - core]);
    plan.take(g[g.me - core]).store(x.out(0));
    return;
  }
  const bool has_guest = g.me + core < g.size;
  if (has_guest) plan.take(x.in(0)).add(g[g.me + core]).store(x.scratch(0));
  for (int bit = 1; bit < core; bit *= 2) {
    const Place mine = bit == 1 && !has_guest ? x.in(0) : x.scratch(0);
    const Rank partner = g[g.me ^ bit];
    plan.take(mine).send(partner);
    (g.me & bit) == 0 ? plan.take(mine).add(partner) : plan.take(partner).add(mine);
    plan.store(2 * bit == core ? x.out(0) : x.scratch(0));
  }
  if (has_guest) plan.take(x.out(0)).send(g[g.me + core]);
}

}  // namespace ringlet
