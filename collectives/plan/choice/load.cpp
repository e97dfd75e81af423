// Reads the plans of a few ranks. Pricing is in price.cpp.
#include "collectives/plan/choice/load.hpp"

#include <map>
#include <utility>

#include "collectives/call/shape.hpp"

namespace ringlet {
namespace {

/// Picks at most `most` of `count` indices, each with the number of indices that it stands for. It
/// takes the first ones, which have the special roles, and the last, which stands for the rest.
std::map<int, std::uint64_t> sample_of(int count, int most) {
  std::map<int, std::uint64_t> chosen;
  for (int i = 0; i < std::min(count, most - 1); ++i) chosen[i] = 1;
  if (count >= most) chosen[count - 1] = count - (most - 1);
  return chosen;
}

/// Picks the hosts to sample, keyed by their first ranks. The fullest and the slowest are among
/// them.
std::map<int, std::uint64_t> sample_hosts(const Topology& topology) {
  const Hosts& hosts = topology.hosts();
  const Domain all = topology.by_host();
  if (hosts.size() == 1) return {{all[0], 1}};
  const std::vector<Domain> ring = all.parts();
  std::map<int, std::uint64_t> chosen;
  for (const auto& [turn, count] :
       sample_of(static_cast<int>(ring.size()), topology.size() <= 16 ? 16 : 3)) {
    chosen[ring[turn][0]] = count;
  }
  chosen.emplace(std::ranges::max(ring, {}, &Domain::size)[0], 0);
  chosen.emplace(
      std::ranges::max(ring, {}, [&](const Domain& host) { return topology[host[0]].wire; })[0], 0);
  chosen.emplace(std::ranges::max(topology.by_level().parts(), {}, &Domain::size)[0], 0);
  return chosen;
}

}  // namespace

Load::Load(const Algorithm& algorithm, const Topology& topology, std::optional<Level> encodes_from)
    : topology_(topology), family_(algorithm.family), encodes_from_(encodes_from) {
  const Domain all = topology.by_host();
  for (const auto& [first_rank, count] : sample_hosts(topology)) {
    HostSample& host = hosts_.emplace_back(HostSample{first_rank, count});
    const auto size = static_cast<int>(topology.hosts()[topology.host_of(first_rank)].size());
    // Sample fewer ranks in a large communicator, whose plans are long.
    for (const auto& [index, ranks] : sample_of(size, topology.size() <= 32 ? 8 : 3)) {
      const int rank = all[all.index_of(first_rank) + index];
      const Plan plan = algorithm.plan({topology, rank, all[0]});
      note_shape(plan, rank);
      const Work work = work_of(plan, rank);
      if (host.ranks.empty() || host.ranks.back().work != work) host.ranks.push_back({work, 0});
      host.ranks.back().count += ranks;
    }
  }
  std::ranges::copy_if(kLevels, std::back_inserter(levels_), [&](Level level) {
    const auto uses = [&](const RankSample& rank) { return rank.work.traffic[level].messages > 0; };
    return std::ranges::any_of(
        hosts_, [&](const HostSample& host) { return std::ranges::any_of(host.ranks, uses); });
  });
}

void Load::note_shape(const Plan& plan, int rank) {
  int encoded_hops = 0;
  for (const Level level : kLevels) {
    rounds_[level] = std::max(rounds_[level], plan.rounds[level]);
    if (encodes_from_ && level >= *encodes_from_) encoded_hops += plan.hops[level];
  }
  // Each hop of a partial sum encodes anew. A final value is encoded once for all its hops.
  const int encodings = family_ == Collective::allreduce ? encoded_hops / 2 + 1
                        : shape_of(family_).reduces      ? encoded_hops
                                                         : 1;
  if (encodes_from_) encodings_ = std::max(encodings_, encodings);
  if (shape_of(family_).input == Shape::whole) pieces_ = plan.blocks;
  widest_bundle_ = plan.widest_bundle;

  std::vector<bool> sends_here(topology_.size());
  for (const Step& step : plan.steps) {
    for (const Source& source : step.sources) {
      if (source.is_message() && is_network(topology_.between(rank, source.peer)))
        sends_here[source.peer] = true;
    }
  }
  senders_ = std::max<std::uint64_t>(senders_, std::ranges::count(sends_here, true));
}

Load::Work Load::work_of(const Plan& plan, int rank) const {
  Work work;
  bool begins_message = true;
  bool has_sent = true;
  for (const Step& step : plan.steps) {
    const bool adds = step.sources.size() > 1;
    for (const Source& source : step.sources) {
      if (!source.is_message()) {
        ++work.copies;
        continue;
      }
      const Level level = topology_.between(rank, source.peer);
      const bool encoded = encodes_from_ && (level >= *encodes_from_ ||
                                             (!adds && family_ != Collective::all_to_all));
      const Kind kind = encoded ? &Volume::encoded : &Volume::plain;
      Traffic& traffic = work.traffic[level];
      traffic.messages += begins_message ? 1 : 0;
      ++(traffic.touched.*kind);
      ++(traffic.in.*kind);
      work.decodes += encoded ? 1 : 0;
    }
    count_sends(step, rank, begins_message, work);
    const bool receives = std::ranges::any_of(step.sources, &Source::is_message);
    work.waits += receives && has_sent ? 1 : 0;
    has_sent = !step.sends.empty() || (has_sent && !receives);
    ++work.steps;
    work.sums += adds ? step.sources.size() - 1 : 0;
    work.copies += step.store.area != Place::none ? 1 : 0;
    work.encodes += step.is_encoded(encodes_from_) ? 1 : 0;
    begins_message = step.bundle <= 1;
  }
  return work;
}

void Load::count_sends(const Step& step, int rank, bool begins_message, Work& work) const {
  const bool from_scratch = !step.sources.empty() && step.sources[0].place.area == Place::scratch;
  const bool partial = shape_of(family_).reduces && step.store.area != Place::output &&
                       (step.sources.size() > 1 || from_scratch);
  const bool encoded = step.reach ? step.is_encoded(encodes_from_) : encodes_from_.has_value();
  const Kind kind = encoded ? &Volume::encoded : partial ? &Volume::partial : &Volume::plain;
  bool has_slot = false;  // Neighbours read one copy.
  for (const int to : step.sends) {
    const Level level = topology_.between(rank, to);
    Traffic& traffic = work.traffic[level];
    traffic.messages += begins_message ? 1 : 0;
    ++(traffic.out.*kind);
    if (is_network(level) || !std::exchange(has_slot, true)) ++(traffic.touched.*kind);
    if (level != Level::slice) continue;
    const Coordinates route =
        topology_.grid().route(topology_[rank].coordinates, topology_[to].coordinates);
    for (int axis = 0; axis < kAxes; ++axis)
      work.hops[2 * axis + (route[axis] < 0 ? 1 : 0)].*kind += std::abs(route[axis]);
  }
}

}  // namespace ringlet
