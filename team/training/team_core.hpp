// What the aggregator and the local steps have in common on a team: asking the team thread, offers,
// registered state and checkpoints.
#pragma once

#include <deque>

#include "aggregation/core.hpp"
#include "team/training/program.hpp"

namespace ringlet::team {

/// Arrays that own their memory.
struct Copies {
  void add(const Tensor& array);
  std::vector<Tensor> arrays;
  std::deque<Bytes> memory;
  std::shared_ptr<const Capture> registered;
};

class TeamCore : public aggregation::Core {
 public:
  ~TeamCore() override {
    if (is_attached_) program_->leave();
  }
  void join(Communicator& /*communicator*/) final {
    refuse("on a team it takes in and leaves out members by itself");
  }
  std::vector<Tensor> arrays() final;
  void restore(const std::function<std::span<const Tensor>()>& read) final;

 protected:
  TeamCore(std::shared_ptr<Program> program, std::string name, std::span<const Tensor> tensors,
           const std::string& codec, std::size_t call_bytes)
      : Core(std::move(name), tensors, codec, call_bytes), program_(std::move(program)) {}

  /// Calls `visit` with the state's arrays as they would be saved at this turn, under the replica's
  /// lock.
  virtual void visit_state(std::uint64_t turn,
                           const std::function<void(std::span<const Tensor>)>& visit) = 0;
  /// Checks the contents of saved arrays whose names and shapes are right. Returns their turn.
  virtual std::uint64_t check(std::span<const Tensor> saved) const = 0;
  /// Offers this process's present state or, if that is past the turn `latest`, a run that has not
  /// begun.
  virtual Offer offer_own(std::uint64_t latest) = 0;
  /// Takes an answer of the kind `state`, outside a step.
  virtual void take_state(const Answer& answer) = 0;

  /// The constructor's last step. It returns with the team's state.
  void attach(std::shared_ptr<Method> method, aggregation::Terms terms, bool is_sparse = false);
  /// Runs an operation in the default floating-point mode. The member leaves after any failure but
  /// an invalid argument.
  void act(const std::function<void()>& operation);
  /// The answer to the query that has been sent. It makes an offer meanwhile, if it is asked to.
  Answer await_answer();
  /// Inside a step. True if the program's state has been replaced by another's.
  bool take_registered(const Answer& answer);
  /// Does the rest of what the answer asks for, and reports any change of members. The program's
  /// state is that of `turn`.
  void finish(const Answer& answer, std::uint64_t turn, bool is_in_step = true);
  std::shared_ptr<Copies> copy_state(std::uint64_t turn);
  Offer offer_of(std::span<const Tensor> saved, std::shared_ptr<const void> memory);

  const std::shared_ptr<Program> program_;
  std::uint64_t turn_ = 0;  ///< The turn at which the program is.
  bool has_stepped_ = false;
  /// Registered state that arrived outside a step. It is loaded again inside the first step, where
  /// the program is at the same place in its loop as the donor was.
  std::shared_ptr<const Capture> kept_;

 private:
  void settle(Query query);
  void warn_of_losses(const Answer& answer) const;
  Offer best_offer(std::uint64_t latest);
  void complete(Offer& offer);

  bool is_attached_ = false;
  bool replays_ = false;
  bool is_in_exchange_ = false;  // A refusal then comes too late to change nothing.
  // The offered capture, while it still matches the program's state.
  std::weak_ptr<const Capture> offered_;
  std::shared_ptr<Copies> listed_;
  std::optional<Error> failure_;
};

}  // namespace ringlet::team
