// How long a process has waited for others. The rank that is late waits least.
#pragma once

#include <deque>
#include <mutex>
#include <utility>

#include "collectives/observe/report.hpp"
#include "shm/metrics/status.hpp"

namespace ringlet::observe {

/// Adds up stretches of time that may overlap, and counts each moment once.
class Stopwatch {
 public:
  void enter(double now) {
    if (inside_++ == 0) since_ = now;
  }
  void leave(double now) {
    if (--inside_ == 0) total_ += now - since_;
  }
  void add(double seconds) { total_ += seconds; }
  double read(double now) const { return total_ + (inside_ > 0 ? now - since_ : 0); }
  bool runs() const { return inside_ > 0; }

 private:
  int inside_ = 0;
  double since_ = 0;
  double total_ = 0;
};

/// Tracks how long the recent long waits took, so that the doctor can tell a slow job from a hung
/// one.
class UsualWait {
 public:
  void note(double seconds, double now) {
    if (seconds < 0.25) return;
    before_ = std::exchange(last_, Ended{seconds, now});
  }
  double at(double now) const {
    const double shorter = std::min(last_.seconds, before_.seconds);
    return now - before_.time < std::max(60.0, 10 * shorter) ? shorter : 0;
  }

 private:
  struct Ended {
    double seconds = 0;
    double time = 0;
  };
  Ended last_;
  Ended before_;
};

/// The totals at each tenth of a second of the last minute.
class WaitHistory {
 public:
  struct Totals {
    double time;
    double waited;
    double calls;
  };

  void note(Totals totals) {
    if (!past_.empty() && totals.time - past_.front().time < 0.1) return;
    past_.push_front(totals);
    if (totals.time - past_.back().time > 61) past_.pop_back();
  }

  /// A job's steps may take milliseconds or many seconds, so the windows have several lengths.
  std::vector<WindowReport> windows(Totals now) const {
    std::vector<WindowReport> all;
    for (const double length : {0.3, 1.0, 3.0, 9.0, 20.0}) {
      Totals end = now;
      std::vector<WindowReport> found;
      for (const Totals& start : past_) {
        if (now.time - start.time < length * static_cast<double>(found.size() + 1)) continue;
        found.push_back(
            {end.time - start.time, end.waited - start.waited, end.calls - start.calls});
        end = start;
        if (found.size() == kWindowsOfALength) break;
      }
      if (found.size() == kWindowsOfALength) all.insert(all.end(), found.begin(), found.end());
    }
    return all;
  }

 private:
  std::deque<Totals> past_;  // The newest first.
};

/// A team's thread makes its calls, so the program's own waits for a round are noted here. Any
/// thread may call.
class TeamWaits {
 public:
  static TeamWaits& of_process() {
    static auto& instance = *new TeamWaits;
    return instance;
  }

  void name(std::string member, std::vector<std::string> members) {
    const std::lock_guard lock(mutex_);
    member_ = std::move(member);
    members_ = std::move(members);
  }
  void begin() {
    const std::lock_guard lock(mutex_);
    waited_.enter(since_ = metrics::host_seconds());
  }
  void end() {
    const std::lock_guard lock(mutex_);
    const double now = metrics::host_seconds();
    waited_.leave(now);
    usual_.note(now - since_, now);
  }

  bool runs() {
    const std::lock_guard lock(mutex_);
    return waited_.runs();
  }
  double waited() {
    const std::lock_guard lock(mutex_);
    return waited_.read(metrics::host_seconds());
  }
  void describe(ProcessReport& report) {
    const std::lock_guard lock(mutex_);
    report.member = member_;
    if (!waited_.runs()) return;
    const double now = metrics::host_seconds();
    report.away = 0;
    report.members = members_;
    report.team_wait = std::max(now - since_ - 2 * usual_.at(now), 1e-9);
  }

 private:
  std::mutex mutex_;
  std::string member_;
  std::vector<std::string> members_;
  Stopwatch waited_;
  UsualWait usual_;
  double since_ = 0;
};

}  // namespace ringlet::observe
