// A call that is checked and planned once, and made many times on the same arrays.
#pragma once

#include "bindings/python/request.hpp"

namespace ringlet::python {

class PreparedCall {
 public:
  PreparedCall(const std::shared_ptr<SharedCommunicator>& communicator, const Call& call,
               Operands operands)
      : communicator_(communicator),
        operands_(std::make_shared<const Operands>(std::move(operands))),
        receives_(call.collective == Collective::receive) {
    if (operands_->input.is_copy() || operands_->output.is_copy())
      refuse("a prepared call needs arrays that are contiguous and aligned");
    const ReleasedGil released;
    persistent_ = communicator->use()->prepare(call);
  }

  nb::object run() {
    const Status status = alone([](Persistent& call) { return call.run(); });
    return receives_ ? nb::cast(status) : nb::none();
  }

  PendingCall start() {
    PendingCall pending(alone([](Persistent& call) { return call.start(); }), {}, operands_);
    if (!receives_) pending.finish_at_exit(communicator_);
    return pending;
  }

 private:
  template <class Use>
  std::invoke_result_t<Use, Persistent&> alone(Use use) {
    const std::unique_lock lock(*running_, std::try_to_lock);
    if (!lock) refuse("another thread is running this prepared call");
    const ReleasedGil released;
    const auto open = communicator_->use();
    return use(persistent_.value());
  }

  std::shared_ptr<SharedCommunicator> communicator_;
  std::shared_ptr<const Operands> operands_;
  bool receives_;
  std::optional<Persistent> persistent_;
  std::unique_ptr<std::mutex> running_ = std::make_unique<std::mutex>();
};

}  // namespace ringlet::python
