#include "cli/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ringlet {
namespace {

constexpr double kLongWait = 0.5;      // Seconds.
constexpr double kStragglerGap = 0.1;  // Of the time.

/// Whether a rank has yet to begin another's collective, and is not held up in an earlier one.
bool has_not_arrived(const RankView& rank, const metrics::Activity& call) {
  bool behind = false;
  for (const metrics::Activity& own : rank.status.activities) {
    if (own.communicator_id != call.communicator_id) continue;
    if (own.under_way() && own.number > 0) return false;
    behind |= own.call != "send" && own.call != "receive" && own.number < call.number;
  }
  return behind;
}

// The rank waited for may itself be waiting, so this looks for the ends of such chains.
void explain_wait(const RankViews& ranks, const RankView& waiter,
                  std::map<int, std::string>& faults) {
  const metrics::Activity& call = *waiter.call();
  const std::string wait = fmt::format("{}, where rank {} has waited for {:.1f} s", describe(call),
                                       waiter.status.rank, waiter.age_of(call));
  for (const auto& [number, rank] : ranks) {
    if (rank.runs() && has_not_arrived(rank, call))
      faults.try_emplace(number, "has not arrived at " + wait);
  }
  for (const int number : call.waits_for) {
    const auto rank = ranks.find(number);
    if (rank == ranks.end()) {
      faults.try_emplace(number, "(not on this host) is awaited in " + wait);
    } else if (rank->second.call() == nullptr) {
      faults.try_emplace(number, "has not arrived at " + wait);
    }
  }
}

// All others wait for a straggler inside their calls, while it finds theirs ready.
void find_straggler(const RankViews& ranks, std::map<int, std::string>& faults) {
  std::vector<std::pair<double, int>> shares;
  for (const auto& [number, rank] : ranks) {
    if (rank.rates) shares.emplace_back(rank.rates->in_calls, number);
  }
  if (shares.size() < 2) return;
  std::ranges::sort(shares);
  const auto [least, number] = shares[0];
  const double typical = shares[shares.size() / 2].first;
  if (typical - least < kStragglerGap) return;
  faults[number] =
      fmt::format("is the straggler: it is in calls {:.0f}% of the time, others {:.0f}%",
                  100 * least, 100 * typical);
}

}  // namespace

const metrics::Activity* RankView::call() const {
  const auto& all = status.activities;
  return state == lives && !all.empty() && all[0].under_way() ? all.data() : nullptr;
}

std::string describe(const metrics::Activity& call) {
  return fmt::format("{}{} on \"{}\"", call.call,
                     call.number > 0 ? fmt::format(" #{}", call.number) : "", call.communicator);
}

std::vector<std::string> diagnose(const RankViews& ranks) {
  std::map<int, std::string> faults;
  for (const auto& [number, rank] : ranks) {
    if (rank.state == RankView::died) faults[number] = "has died";
    if (rank.is_stopped())
      faults[number] = fmt::format("is stopped: it has been silent for {:.1f} s", rank.silence);
  }
  for (const auto& [number, rank] : ranks) {
    if (!rank.runs() || rank.call() == nullptr || rank.age_of(*rank.call()) < kLongWait) continue;
    explain_wait(ranks, rank, faults);
  }
  // A rank that was lost long ago must not hide who is slow now.
  const auto is_dead = [&](const auto& fault) {
    return ranks.contains(fault.first) && ranks.at(fault.first).state == RankView::died;
  };
  if (std::ranges::all_of(faults, is_dead)) find_straggler(ranks, faults);

  std::vector<std::string> sentences;
  sentences.reserve(faults.size());
  for (const auto& [number, fault] : faults)
    sentences.push_back(fmt::format("rank {} {}", number, fault));
  return sentences;
}

}  // namespace ringlet
