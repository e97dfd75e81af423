// Runs one plan, without blocking.
//
// Blocks are cut into tiles, and each tile has a pass. Every block has tile 0, so even an empty
// call sends its headers. Passes begin in order and share nothing, so they overlap freely, and
// workers may compute the steps of several at once.
//
// Within a host, two passes are under way, each on a lane of its own. Between hosts, the first four
// passes have a lane each. All later ones share the wide lane, where a message's label holds its
// pass's number. Credit on the wide lane decides only whether another pass may begin, so as many
// are under way as fill a long link. A pass that has begun never waits for that credit, so the
// oldest can always finish, as the verifier assumes.
//
// One thread at a time drives it, with the data lock. It lets go of the lock for long arithmetic.
#pragma once

#include "base/fair_mutex.hpp"
#include "collectives/exec/stepper.hpp"
#include "collectives/exec/workers.hpp"
#include "collectives/plan/choice/tiles.hpp"

namespace ringlet {

class Operation {
 public:
  /// Pass `workers` for collectives. Without them, the operation uses the lane for tagged messages.
  Operation(Members& members, FairMutex& mutex, BufferPool& buffers, Workers* workers = nullptr);

  void begin(const Run& run);
  /// Moves the passes on, and begins a few more. True if any step ran.
  bool advance();
  bool done() const { return passes_.empty() && begun_ == all_passes_ && unsettled_.empty(); }
  /// Lets go of the plan and all memory, done or not.
  void end();
  void list_waits(Job* job, std::vector<Wait>& waits);

  /// The fast path for short calls, as in Stepper. The operation must be idle. If `run_short`
  /// returns false, call `resume` next, with a copy of the job.
  std::vector<ReadyStep> short_steps(const Job& job) { return first_.short_steps(job); }
  bool run_short(const Job& job, std::span<const ReadyStep> steps, std::uint64_t label, int spins) {
    short_steps_run_ = first_.run_short(job, steps, label, spins);
    return short_steps_run_ == steps.size() && unsettled_.empty();
  }
  void resume(const Job& job);

 private:
  static_assert(kMaxLanes <= kWideLane);

  bool is_wide(std::size_t pass) const { return lane_count_ == kMaxLanes && pass >= kMaxLanes; }
  bool has_ended(const Pass& pass) const {
    return pass.next.step == std::to_address(run_.prepared->plan->steps.end());
  }
  std::size_t threads_worth_using();
  bool may_begin_pass();
  /// A rank that has no room for another pass, or a negative number.
  int crowded_peer();
  void begin_pass();
  /// Runs the pass's steps until one has to wait, or is left in `gathered_`. True if any step ran
  /// or was gathered.
  bool advance(Pass& pass);
  void drop_ended_passes();
  Stepper& free_stepper();
  /// Computes and sends the gathered steps.
  void run_gathered();

  Members& members_;
  FairMutex& mutex_;
  BufferPool& buffers_;
  Workers* const workers_;
  const std::size_t lane_count_;

  Run run_;
  std::size_t all_passes_ = 0;
  std::size_t begun_ = 0;
  std::list<Pass> passes_;  // Those under way, the oldest first.
  std::list<Pass> spare_;
  Microseconds round_trip_{};
  std::size_t short_steps_run_ = 0;
  bool is_stuck_ = false;  // A message was withdrawn, so the communicator is about to fail.
  std::vector<Channel*> unsettled_;

  std::size_t threads_ = 1;
  std::vector<Stepper*> gathered_;
  Stepper first_;
  // Further steppers, for the workers. Freed after each run.
  std::vector<std::unique_ptr<Stepper>> others_;
};

}  // namespace ringlet
