#include "collectives/plan.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace ringlet {
namespace {

/// Scratch is used in reductions alone, whose input has every block.
Place block_as_long_as(const Step& step) {
  Place shape = step.store;
  for (const Source& source : step.sources) {
    if (shape.area == Place::none) shape = source.place;
  }
  return {shape.area == Place::scratch ? Place::input : shape.area, shape.block};
}

bool only_sends(const Step& step, Place place) {
  return step.sources.size() == 1 && place.area != Place::none && step.sources[0].place == place &&
         step.store.area == Place::none;
}

std::vector<Step> fuse(std::vector<Step> written) {
  std::vector<Step> steps;
  for (Step& step : written) {
    step.shape = block_as_long_as(step);
    if (step.sources.size() == 1 && step.sources[0].place == step.store) step.store = {};
    const bool idle = step.store.area == Place::none && step.sends.empty();
    if (idle || step.shape.block == Place::kAbsent) continue;
    if (!steps.empty() && steps.back().sends.empty() && only_sends(step, steps.back().store)) {
      steps.back().sends = std::move(step.sends);
    } else {
      steps.push_back(std::move(step));
    }
  }
  return steps;
}

void drop_unread_scratch(std::vector<Step>& steps) {
  std::set<std::pair<Place::Area, int>> read_later;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    step->read_again = read_later.erase({step->store.area, step->store.block}) > 0;
    if (step->store.area == Place::scratch && !step->read_again) step->store = {};
    for (const Source& source : step->sources) {
      if (!source.is_message()) read_later.emplace(source.place.area, source.place.block);
    }
  }
}

// An output block is written once. An input block in place lasts until its result is stored, which
// is late enough if that result can only come about through this one message.
void find_lendable(std::vector<Step>& steps, bool reduces) {
  std::set<int> stored_later;
  std::set<int> read_later;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const Place only = step->sources.size() == 1 ? step->sources[0].place : Place{};
    if (step->store.area == Place::output) {
      step->lendable = {step->store, step->store};
      stored_later.insert(step->store.block);
    } else if (only.area == Place::input || only.area == Place::output) {
      const bool sole_way = reduces && step->sends.size() == 1 && !read_later.contains(only.block);
      step->lendable = {only, !stored_later.contains(only.block) || sole_way ? only : Place{}};
    }
    for (const Source& source : step->sources) {
      if (source.place.area == Place::input) read_later.insert(source.place.block);
    }
  }
}

int renumber_scratch(std::vector<Step>& steps) {
  std::map<int, int> numbers;
  const auto renumber = [&](Place& place) {
    if (place.area != Place::scratch) return;
    place.block = numbers.try_emplace(place.block, static_cast<int>(numbers.size())).first->second;
  };
  for (Step& step : steps) {
    for (Source& source : step.sources) renumber(source.place);
    renumber(step.store);
  }
  return static_cast<int>(numbers.size());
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

void Plan::finish(bool reduces) {
  steps = fuse(std::move(steps));
  drop_unread_scratch(steps);
  find_lendable(steps, reduces);
  scratch_blocks = renumber_scratch(steps);
}

Group::Group(std::vector<int> ranks_in_order, int my_rank, const Topology& topology)
    : ranks(std::move(ranks_in_order)),
      size(static_cast<int>(ranks.size())),
      me(static_cast<int>(std::ranges::find(ranks, my_rank) - ranks.begin())),
      level(Level::host) {
  for (const int rank : ranks) level = std::max(level, topology.between(ranks[0], rank));
}

}  // namespace ringlet
