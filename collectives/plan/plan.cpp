#include "collectives/plan/plan.hpp"

#include <utility>

namespace ringlet {
namespace {

/// A number for each block, which is 0 at first.
class BlockTable {
 public:
  int& operator[](Place place) {
    std::vector<int>& numbers = areas_[place.area];
    if (place.block >= std::ssize(numbers)) numbers.resize(2 * place.block + 1);
    return numbers[place.block];
  }

 private:
  std::array<std::vector<int>, Place::scratch + 1> areas_;
};

/// The block of the input or output that is as long as the step's value. Scratch block i is as long
/// as input block i modulo `blocks`.
Place block_as_long_as(const Step& step, int blocks) {
  Place shape = step.store;
  for (const Source& source : step.sources) {
    if (shape.area == Place::none) shape = source.place;
  }
  if (shape.area != Place::scratch || shape.block == Place::kAbsent) return shape;
  return {Place::input, shape.block % blocks};
}

bool can_join(const Step& earlier, const Step& step) {
  return earlier.sends.empty() && earlier.bundle == 0 && step.bundle == 0 &&
         earlier.store.area != Place::none && step.sources.size() == 1 &&
         step.sources[0].place == earlier.store && step.store.area == Place::none;
}

std::vector<Step> fuse(std::vector<Step> written, int blocks) {
  std::vector<Step> steps;
  steps.reserve(written.size());
  for (Step& step : written) {
    step.shape = block_as_long_as(step, blocks);
    if (step.sources.size() == 1 && step.sources[0].place == step.store) step.store = {};
    const bool idle = step.store.area == Place::none && step.sends.empty();
    if (idle || step.shape.block == Place::kAbsent) continue;
    if (!steps.empty() && can_join(steps.back(), step)) {
      steps.back().sends = std::move(step.sends);
    } else {
      steps.push_back(std::move(step));
    }
  }
  return steps;
}

/// Changes Step::bundle from the id that Plan::bundle wrote to the number of steps left in the
/// bundle.
void count_bundles(std::vector<Step>& steps) {
  int name = 0;
  int left = 0;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    left = std::exchange(name, step->bundle) == step->bundle ? left + 1 : 1;
    if (name != 0) step->bundle = left;
  }
}

void drop_unread_scratch(std::vector<Step>& steps) {
  BlockTable read_later;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    step->read_again = std::exchange(read_later[step->store], 0) > 0;
    if (step->store.area == Place::scratch && !step->read_again) step->store = {};
    for (const Source& source : step->sources) {
      if (!source.is_message()) ++read_later[source.place];
    }
  }
}

// Fills in Step::lendable. A lent block must not change until it has been read. An output block is
// written only once, so it is safe. In place, an input block is overwritten when its result is
// stored. That is late enough if the result depends on this very message, which must then have been
// read.
void find_lendable(std::vector<Step>& steps, bool reduces) {
  BlockTable later;  // Stores to the output, and reads of the input.
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const Place only = step->sources.size() == 1 ? step->sources[0].place : Place{};
    if (step->store.area == Place::output) {
      step->lendable = {step->store, step->store};
      ++later[step->store];
    } else if (only.area == Place::input || only.area == Place::output) {
      const bool sole_way =
          reduces && step->sends.size() == 1 && later[{Place::input, only.block}] == 0;
      step->lendable = {only, later[{Place::output, only.block}] == 0 || sole_way ? only : Place{}};
    }
    if (step->bundle > 0) step->lendable = {};
    for (const Source& source : step->sources) {
      if (source.place.area == Place::input) ++later[source.place];
    }
  }
}

int renumber_scratch(std::vector<Step>& steps) {
  BlockTable numbers;
  int count = 0;
  const auto renumber = [&](Place& place) {
    if (place.area != Place::scratch) return;
    int& number = numbers[place];
    if (number == 0) number = ++count;
    place.block = number - 1;
  };
  for (Step& step : steps) {
    for (Source& source : step.sources) renumber(source.place);
    renumber(step.store);
  }
  return count;
}

}  // namespace

Plan& Plan::zeros() {
  steps.emplace_back();
  return *this;
}

Plan& Plan::add(Source source) {
  steps.back().sources.push_back(source);
  return *this;
}

Plan& Plan::store(Place place) {
  steps.back().store = place;
  return *this;
}

Plan& Plan::send(Rank to) {
  steps.back().sends.push_back(to.number);
  return *this;
}

void Plan::goes_round(const RankGroup& g) {
  Level fastest = g.level;
  for (int i = 0; i < g.size; ++i) {
    const Level level = g.topology.between(g[i].number, g[i + 1].number);
    takes_rounds(1, level);
    fastest = std::min(fastest, level);
  }
  takes_rounds(-1, fastest);
}

void Plan::finish(bool reduces) {
  steps = fuse(std::move(steps), blocks);
  count_bundles(steps);
  drop_unread_scratch(steps);
  find_lendable(steps, reduces);
  scratch_blocks = renumber_scratch(steps);
}

void Plan::renumber_ranks(std::span<const int> ranks) {
  for (Step& step : steps) {
    for (int& to : step.sends) to = ranks[to];
    for (Source& source : step.sources) {
      if (source.is_message()) source.peer = ranks[source.peer];
    }
  }
}

RankGroup::RankGroup(std::vector<int> ranks_in_order, int my_rank, const Topology& topology)
    : topology(topology),
      ranks(std::move(ranks_in_order)),
      size(static_cast<int>(ranks.size())),
      me(static_cast<int>(std::ranges::find(ranks, my_rank) - ranks.begin())),
      level(Level::cache) {
  for (const int rank : ranks) level = std::max(level, topology.between(ranks[0], rank));
}

}  // namespace ringlet
