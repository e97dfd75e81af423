// torch.distributed's operations, each as one or more of Ringlet's calls.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <random>
#include <set>

#include "bindings/python/c10d/device_calls.hpp"
#include "bindings/python/c10d/sparse.hpp"
#include "bindings/python/c10d/work.hpp"
#include "bindings/python/shared_communicator.hpp"

namespace ringlet::torch_backend {

inline Communicator init_by_store(c10d::Store& store, int rank, int size,
                                  std::chrono::milliseconds timeout) {
  const auto set = [&](const std::string& key, const std::string& value) {
    store.set(key, std::vector<std::uint8_t>(value.begin(), value.end()));
  };
  const auto get = [&](const std::string& key) {
    const std::vector<std::uint8_t> value = store.get(key);
    return std::string(value.begin(), value.end());
  };
  const Options options{
      .name = "process group", .timeout = timeout, .while_waiting = python::check_signals};
  return translating([&] { return init(rank, size, Store{set, get}, options); });
}

class Backend : public c10d::Backend {
 public:
  using Result = c10::intrusive_ptr<c10d::Work>;
  using OpType = c10d::OpType;

  /// Collective. The ranks meet in `own_keys`, a part of the store that nobody else may use. If it
  /// is null, the group has no ranks until it is reconfigured. `store` is the one that torch gave.
  Backend(c10::intrusive_ptr<c10d::Store> store, const c10::intrusive_ptr<c10d::Store>& own_keys,
          int rank, int size, std::chrono::milliseconds timeout)
      : c10d::Backend(rank, size),
        store_(std::move(store)),
        options_(c10::make_intrusive<Options>("ringlet", timeout)) {
    if (own_keys) start(own_keys, rank, size);
  }

  // NOLINTNEXTLINE(readability-const-return-type): torch's signature.
  const std::string getBackendName() const override { return "ringlet"; }

  Result barrier(const c10d::BarrierOptions& options) override {
    return issue(OpType::BARRIER, "ringlet:barrier", {}, options,
                 [](Calls& calls) { calls.barrier(); });
  }

  Result allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    if (only(tensors).is_sparse()) return allreduce_sparse(tensors, options);
    return issue(OpType::ALLREDUCE, "ringlet:all_reduce", tensors, options,
                 [&](auto& calls) { calls.allreduce(tensors[0], options.reduceOp); });
  }

  Result allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    TORCH_CHECK(options.reduceOp.op_ == c10d::ReduceOp::SUM,
                "ringlet: sparse tensors can only be summed");
    TORCH_CHECK(only(tensors).is_cpu(), "ringlet: sparse tensors must be on the CPU, not on ",
                tensors[0].device());
    const auto work =
        c10::make_intrusive<Work>(rank_, OpType::_ALLREDUCE_SPARSE, "ringlet:all_reduce", tensors);
    translating([&] { sum_sparse(*shared()->use(), only(tensors)); });
    ++sequence_;
    work->staging.report(tensors[0]);
    work->end(nullptr);
    return work;
  }

  Result allreduce_coalesced(Tensors& tensors,
                             const c10d::AllreduceCoalescedOptions& options) override {
    return issue(OpType::ALLREDUCE_COALESCED, "ringlet:all_reduce", tensors, options,
                 [&](auto& calls) {
                   for (const at::Tensor& tensor : tensors)
                     calls.allreduce(tensor, options.reduceOp);
                 });
  }

  Result reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    return issue(OpType::REDUCE, "ringlet:reduce", tensors, options, [&](auto& calls) {
      calls.reduce(only(tensors), options.rootRank, options.reduceOp);
    });
  }

  Result broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return issue(OpType::BROADCAST, "ringlet:broadcast", tensors, options,
                 [&](auto& calls) { calls.broadcast(only(tensors), options.rootRank); });
  }

  Result allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                   const c10d::AllgatherOptions& options) override {
    return issue(OpType::ALLGATHER, "ringlet:all_gather", inputs, options,
                 [&](auto& calls) { calls.all_gather(only(inputs), only(outputs)); });
  }

  Result _allgather_base(at::Tensor& output, at::Tensor& input,
                         const c10d::AllgatherOptions& options) override {
    return issue(OpType::_ALLGATHER_BASE, "ringlet:all_gather", input, options,
                 [&](auto& calls) { calls.all_gather(input, output); });
  }

  /// Rank r's inputs[i] becomes outputs[r][i].
  Result allgather_coalesced(std::vector<Tensors>& outputs, Tensors& inputs,
                             const c10d::AllgatherOptions& options) override {
    for (const Tensors& list : outputs) check_pairs(inputs, list);
    return issue(OpType::ALLGATHER_COALESCED, "ringlet:all_gather", inputs, options,
                 [&](auto& calls) {
                   for (std::size_t i = 0; i < inputs.size(); ++i) {
                     Tensors blocks;
                     for (const Tensors& list : outputs) blocks.push_back(list[i]);
                     calls.all_gather(inputs[i], blocks);
                   }
                 });
  }

  Result allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::AllgatherOptions& options) override {
    check_pairs(inputs, outputs);
    return issue(OpType::COALESCED, "ringlet:all_gather", inputs, options, [&](auto& calls) {
      for (std::size_t i = 0; i < inputs.size(); ++i) calls.all_gather(inputs[i], outputs[i]);
    });
  }

  Result reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                        const c10d::ReduceScatterOptions& options) override {
    return issue(
        OpType::REDUCE_SCATTER, "ringlet:reduce_scatter", only(inputs), options,
        [&](auto& calls) { calls.reduce_scatter(inputs[0], only(outputs), options.reduceOp); });
  }

  Result _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                              const c10d::ReduceScatterOptions& options) override {
    return issue(OpType::_REDUCE_SCATTER_BASE, "ringlet:reduce_scatter", input, options,
                 [&](auto& calls) { calls.reduce_scatter(input, output, options.reduceOp); });
  }

  Result reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::ReduceScatterOptions& options) override {
    check_pairs(inputs, outputs);
    return issue(OpType::COALESCED, "ringlet:reduce_scatter", inputs, options, [&](auto& calls) {
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        calls.reduce_scatter(inputs[i], outputs[i], options.reduceOp);
      }
    });
  }

  Result gather(std::vector<Tensors>& outputs, Tensors& inputs,
                const c10d::GatherOptions& options) override {
    return issue(OpType::GATHER, "ringlet:gather", inputs, options, [&](auto& calls) {
      calls.gather(only(inputs), rank_ == options.rootRank ? only(outputs) : Tensors{},
                   options.rootRank);
    });
  }

  Result scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                 const c10d::ScatterOptions& options) override {
    return issue(OpType::SCATTER, "ringlet:scatter", outputs, options, [&](auto& calls) {
      calls.scatter(rank_ == options.rootRank ? only(inputs) : Tensors{}, only(outputs),
                    options.rootRank);
    });
  }

  Result alltoall(Tensors& outputs, Tensors& inputs,
                  const c10d::AllToAllOptions& options) override {
    return issue(OpType::ALLTOALL, "ringlet:all_to_all", inputs, options,
                 [&](auto& calls) { calls.all_to_all(inputs, outputs); });
  }

  Result alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<std::int64_t>& received,
                       std::vector<std::int64_t>& sent,
                       const c10d::AllToAllOptions& options) override {
    return issue(OpType::ALLTOALL_BASE, "ringlet:all_to_all", input, options,
                 [&](auto& calls) { calls.all_to_all(input, sent, output, received); });
  }

  Result send(Tensors& tensors, int to, int tag) override {
    return issue(OpType::SEND, "ringlet:send", tensors, MessageOptions{},
                 [&](Calls& calls) { calls.send(only(tensors), to, tag); });
  }

  Result recv(Tensors& tensors, int from, int tag) override {
    return issue(OpType::RECV, "ringlet:recv", tensors, MessageOptions{},
                 [&](Calls& calls) { calls.receive(only(tensors), from, tag); });
  }

  Result recvAnysource(Tensors& tensors, int tag) override {
    return issue(OpType::RECVANYSOURCE, "ringlet:recvAnySource", tensors, MessageOptions{},
                 [&](Calls& calls) { calls.receive(only(tensors), kAnySource, tag); });
  }

  /// All ranks count from 0, so there is nothing to agree on.
  void setSequenceNumberForGroup() override {}
  std::uint64_t getSequenceNumberForGroup() override { return sequence_; }

  Communicator duplicate() {
    return translating([&] { return shared()->use()->duplicate(); });
  }

  c10::intrusive_ptr<Options> getBackendOptions() override {
    return c10::make_intrusive<Options>(*options_);  // Torch changes it for a split.
  }
  void setTimeout(std::chrono::milliseconds timeout) override {
    if (communicator_) translating([&] { communicator_->use()->set_timeout(timeout); });
    options_->timeout = timeout;
  }

  bool supportsSplitting() const override { return true; }
  /// Sends nothing. Returns null on a rank that is not in `ranks`.
  c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                          const std::vector<int>& ranks,
                                          const c10::intrusive_ptr<Options>& options) override {
    const auto own = std::ranges::find(ranks, rank_);
    if (own == ranks.end()) return nullptr;
    auto part = c10::make_intrusive<Backend>(store, nullptr, own - ranks.begin(), ranks.size(),
                                             options_->timeout);
    part->communicator_ = std::make_shared<python::SharedCommunicator>(
        translating([&] { return shared()->use()->subset(ranks); }));
    part->own_keys_ = store;
    if (options) part->setTimeout(options->timeout);
    return part;
  }

  // torch has these two from 2.10 on. Without `override`, they compile before that too.
  // NOLINTBEGIN(modernize-use-override, clang-diagnostic-inconsistent-missing-override)
  bool supportsShrinking() const { return true; }

  /// The excluded ranks may be dead, stopped or busy, so the others meet anew in the store. No
  /// quorum is checked, so all of them must pass the same list.
  c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<std::int64_t>& excluded, int flags,
                                           const c10::intrusive_ptr<Options>& /*unused*/) {
    constexpr int kShrinkAbort = 1;
    if (flags == kShrinkAbort) abort();
    const auto below = std::ranges::count_if(excluded, [&](auto other) { return other < rank_; });
    const std::string keys = c10::str("shrink ", ++shrinks_, " without ", c10::Join(",", excluded));
    shared();
    auto rest = c10::make_intrusive<Backend>(
        store_, c10::make_intrusive<c10d::PrefixStore>(keys, own_keys_), rank_ - below,
        size_ - excluded.size(), options_->timeout);
    discard("the group was shrunk");  // Torch destroys it next, which would wait for the excluded.
    return rest;
  }
  // NOLINTEND(modernize-use-override, clang-diagnostic-inconsistent-missing-override)

#ifdef C10D_BACKEND_HAS_RECONFIGURE
  bool supportsReconfigure() const override { return true; }
  c10d::ReconfigureHandle get_reconfigure_handle() const override { return handle_; }

  /// The new ranks meet in the group's store, which they must share.
  Result reconfigure(const c10d::ReconfigureOptions& options) override {
    auto handles =
        std::visit([](const auto& all) { return std::vector<std::string>(all.begin(), all.end()); },
                   options.handles);
    if (options.handles.index() == 0) std::ranges::sort(handles);
    TORCH_CHECK(std::ranges::count(handles, handle_) == 1,
                "ringlet: the handles must hold this rank's, once");
    TORCH_CHECK(uuids_.insert(options.uuid).second, "ringlet: the uuid ", options.uuid,
                " has been used; pass a new one");
    discard("the group was reconfigured");
    const std::string keys = c10::str("ringlet/reconfigured/", options.uuid, "/", handles[0]);
    const auto own_keys = c10::make_intrusive<c10d::PrefixStore>(keys, store_->clone());
    own_keys->setTimeout(options.timeout.value_or(options_->timeout));
    start(own_keys, std::ranges::find(handles, handle_) - handles.begin(), handles.size());
    const auto work =
        c10::make_intrusive<Work>(rank_, OpType::UNKNOWN, "ringlet:reconfigure", at::TensorList());
    work->end(nullptr);
    return work;
  }
#endif

  void abort() override {
    if (communicator_)
      translating([&] { communicator_->abort("torch aborted the process group"); });
  }

  void shutdown() override {
    translating([&] {
      try {
        if (communicator_) communicator_->close();
      } catch (const Error& error) {
        // Programs also shut down after a failure, and need no second error. But a mismatch may not
        // have been reported yet.
        if (error.code() == ErrorCode::mismatch) throw;
        TORCH_WARN("ringlet: ", error.what());
      }
    });
  }

 private:
  struct MessageOptions {
    std::chrono::milliseconds timeout = c10d::kUnsetTimeout;
    bool asyncOp = true;
  };

  void start(const c10::intrusive_ptr<c10d::Store>& own_keys, int rank, int size) {
    communicator_ = std::make_shared<python::SharedCommunicator>(
        init_by_store(*own_keys, rank, size, options_->timeout));
    own_keys_ = own_keys;
    sequence_ = shrinks_ = 0;
#ifdef C10D_BACKEND_HAS_RECONFIGURE
    rank_ = rank;
    size_ = size;
#endif
  }

  void discard(std::string_view reason) try {
    if (!communicator_) return;
    communicator_->abort(reason);
    communicator_->close();
  } catch (const Error&) {  // The abort, or the failure that led here.
  }

  const std::shared_ptr<python::SharedCommunicator>& shared() const {
    TORCH_CHECK(communicator_, "ringlet: the group has no ranks until it is reconfigured");
    return communicator_;
  }

  template <class Item>
  static const Item& only(const std::vector<Item>& list) {
    TORCH_CHECK(list.size() == 1, "ringlet: expected one tensor or list for each process, not ",
                list.size());
    return list[0];
  }

  static void check_pairs(const Tensors& inputs, const Tensors& outputs) {
    TORCH_CHECK(inputs.size() == outputs.size(), "ringlet: there are ", inputs.size(),
                " inputs for ", outputs.size(), " outputs");
  }

  template <class TorchOptions, class Describe>
  Result issue(OpType type, const char* title, at::TensorList inputs, const TorchOptions& options,
               Describe describe) {
    auto work = c10::make_intrusive<Work>(rank_, type, title, inputs);
    Calls calls(work->staging, rank_, size_);
    const bool collective = !c10d::isP2POp(type);
    work->staging.is_message = !collective;
    describe(calls);
    if (collective) ++sequence_;
    if constexpr (std::is_invocable_v<Describe, DeviceCalls&>) {
      if (work->staging.has_met_a_device) {
        work->staging.release();
        translating([&] {
          const auto communicator = shared()->use();
          DeviceCalls pieces(*communicator);
          describe(pieces);
          pieces.run();
        });
        work->end(nullptr);
        return work;
      }
    }
    // Hooks such as PowerSGD's wait for a future on the one thread that could complete it.
    const bool blocking = !options.asyncOp || (collective && Work::in_callback);
    translating([&] {
      if (blocking && options.timeout <= kNoTimeout) {
        work->run(*shared()->use(), calls.list());
      } else {
        work->start(shared(), calls.list(), options.timeout);
        if (blocking) work->wait(kNoTimeout);
      }
    });
    return work;
  }

  c10::intrusive_ptr<c10d::Store> store_;
  c10::intrusive_ptr<c10d::Store> own_keys_;
  const c10::intrusive_ptr<Options> options_;
  const std::string handle_ =
      c10::str("ringlet-", std::random_device()(), "-", std::random_device()());
  std::set<std::int64_t> uuids_;
  int shrinks_ = 0;  // Counts attempts to shrink, so that each has its own keys.
  std::shared_ptr<python::SharedCommunicator> communicator_;
  std::atomic<std::uint64_t> sequence_ = 0;  // Any caller adds. It publishes nothing.
};

}  // namespace ringlet::torch_backend
