// A job is a call that has been checked and planned. The types here track it until it ends.
#pragma once

#include <ringlet/ringlet.hpp>

#include "base/settings.hpp"
#include "collectives/call/sequence.hpp"
#include "collectives/plan/choice/selector.hpp"
#include "compression/residual.hpp"

namespace ringlet {

/// The outcome of the jobs that were started as one.
struct Completion {
  std::size_t pending = 0;
  std::optional<Error> error;
  std::shared_ptr<Batch> batch;  ///< For a non-blocking call: its owner, kept alive until it ends.
};

struct Job {
  Collective collective() const { return prepared.signature.collective; }
  void note_failure() const {
    if (residual) residual->note_failure();
  }
  /// Refuses the job if its error feedback is for another length. It may be called again.
  void claim_feedback() {
    if (residual) claim = residual->claim(binding.input.total);
  }

  /// A send or a receive has only the signature, whose root is the other rank.
  PreparedPlan prepared;
  Binding binding;
  Script script;                       ///< If there is one, its phases are run instead of the plan.
  std::shared_ptr<Residual> residual;  ///< Null without error feedback.
  std::shared_ptr<const std::size_t> claim;  ///< Reserves the residual for this job's length.
  std::uint64_t seed = 0;
  std::int64_t tag = 0;
  Status status;  ///< What a receive matched.

  Completion* completion = nullptr;
  std::uint64_t number = 0;       ///< A send's or a receive's, in the matcher.
  Job* next = nullptr;            ///< In the communicator's queue.
  std::optional<Duration> since;  ///< When the monitor first saw it under way.
  std::size_t flight = 0;         ///< A send's or a receive's place in the recorder.
};

/// What a Request or a Persistent holds.
struct Batch {
  std::shared_ptr<Context> context;
  std::vector<Job> jobs;
  Completion completion;
  Callback callback;
  bool callback_due = false;
  bool is_urgent = false;  ///< The progress thread takes this batch over without delay.
};

/// A rank that a job cannot go on without.
struct Wait {
  enum Cause : std::uint8_t {
    late,
    disputed,    ///< The rank sent a message other than the one that the job expects.
    unreadable,  ///< The rank withdrew a message, or lent memory that we cannot read.
  };
  int rank;  ///< Or kAnySource.
  Job* job;  ///< Null while the communicator closes.
  Cause cause = late;
};

}  // namespace ringlet
