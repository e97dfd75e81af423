// L rounds for any p, with no rank in a special role, and n(p-1) bytes. In each round a rank passes
// on all the inputs that it has, so that in the end all can add them in the same order.
#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

void dissemination_allreduce(Plan& plan, const RankGroup& g, const Blocks& x) {
  const auto input_of = [&](int ahead) {
    return ahead == 0 ? x.in(0) : Place{Place::scratch, ahead};
  };
  for (int known = 1; known < g.size; known *= 2) {
    const int count = std::min(known, g.size - known);
    plan.bundle(0, count, [&](int i) { plan.take(input_of(i)).send(g[g.me - known]); });
    plan.bundle(0, count, [&](int i) { plan.take(g[g.me + known]).store(input_of(known + i)); });
    plan.takes_rounds(1, g.level);
  }
  plan.zeros();
  for (int i = 0; i < g.size; ++i) plan.add(input_of((i + g.size - g.me) % g.size));
  plan.store(x.out(0)).bundles_up_to(g.size / 2);
}

}  // namespace ringlet
