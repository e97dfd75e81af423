// The public handles. Each method takes the data lock and forwards to the group or the runtime.
//
// Another thread may close a communicator at any time. So its handle is read under a lock, and a
// call that lets go of the lock keeps the context alive itself.
#include <ringlet/ringlet.hpp>

#include <numeric>

#include "base/inputs.hpp"
#include "collectives/runtime/runtime.hpp"

namespace ringlet {
namespace {

using Lock = std::lock_guard<FairMutex>;

Runtime& runtime_of(const Context& context) {
  if (context.runtime.forked)
    fail(ErrorCode::invalid_argument, "a communicator cannot be used in the child of a fork");
  return context.runtime;
}

Status status_of(std::span<const Job> jobs) {
  Status status;
  for (const Job& job : jobs) {
    if (job.collective() == Collective::receive) status = job.status;
  }
  return status;
}

Status run_jobs(Context& context, std::span<Job> jobs) {
  if (const std::optional<Error> error = runtime_of(context).attempt(context, jobs)) {
    context.mark_reported();
    throw Error(*error);
  }
  return status_of(jobs);
}

[[gnu::noinline]] Status run_the_rest(const std::shared_ptr<Context>& handle, const Call& call,
                                      Group::Start start) {
  const std::shared_ptr<Context> context = handle;  // NOLINT(performance-unnecessary-copy-*)
  Job job;
  context->prepare_rest(call, start, job);
  return run_jobs(*context, {&job, 1});
}

std::shared_ptr<Batch> prepare_batch(const std::shared_ptr<Context>& context, SizedInput given) {
  const CurrentSpan<Call> calls(given);
  auto batch = std::make_shared<Batch>();
  batch->context = context;
  batch->jobs.reserve((*calls).size());
  for (const Call& call : *calls) context->preparer().prepare(call, batch->jobs.emplace_back());
  return batch;
}

Batch& not_empty(const std::shared_ptr<Batch>& batch) {
  if (!batch) fail(ErrorCode::invalid_argument, "the handle is empty");
  return *batch;
}

Communicator derive(Context& context, std::span<const int> ranks, std::uint64_t key,
                    std::string_view kind) {
  return Communicator(runtime_of(context).add(context.derive(ranks, key, kind)));
}

}  // namespace

Request& Request::operator=(Request&& other) noexcept {
  const Request old(std::exchange(batch_, std::move(other.batch_)));
  return *this;
}

Request::~Request() {
  if (!batch_) return;
  try {
    const Lock lock(data_mutex);
    Runtime& runtime = runtime_of(*batch_->context);
    if (batch_->completion.pending > 0) batch_->context->withdraw(batch_->jobs);
    runtime.wait(*batch_);
  } catch (...) {  // An interrupted wait has aborted the calls.
  }
}

Status Request::wait() {
  wait_for(std::chrono::nanoseconds::max());
  return batch_ ? status_of(batch_->jobs) : Status{};
}

bool Request::wait_for(std::chrono::nanoseconds time) {
  if (!batch_) return true;
  const Lock lock(data_mutex);
  if (!runtime_of(*batch_->context).wait(*batch_, time)) return false;
  if (!batch_->completion.error) return true;
  batch_->context->mark_reported();
  throw Error(*batch_->completion.error);
}

void Request::detach() { batch_.reset(); }

Status Persistent::run() {
  const Lock lock(data_mutex);
  std::ranges::for_each(not_empty(batch_).jobs, &Job::claim_feedback);
  return run_jobs(*batch_->context, batch_->jobs);
}

Request Persistent::start(Callback callback) {
  auto batch = std::make_shared<Batch>(
      Batch{not_empty(batch_).context, batch_->jobs, {}, std::move(callback)});
  std::ranges::for_each(batch->jobs, &Job::claim_feedback);
  const Lock lock(data_mutex);
  runtime_of(*batch->context).start(batch);
  return Request(batch);
}

Communicator& Communicator::operator=(Communicator&& other) noexcept {
  const Communicator old(std::exchange(context_, std::move(other.context_)));
  return *this;
}

Communicator::~Communicator() {
  if (!context_) return;
  try {
    const Lock lock(data_mutex);
    Runtime& runtime = runtime_of(*context_);
    context_->abandon();
    runtime.close(*context_, false);
  } catch (...) {  // In the child of a fork, or out of memory. The exit handler tries again.
  }
}

// Always inlined, so that even an unoptimised build exports no symbol for this private method.
[[gnu::always_inline]] inline Context& Communicator::context() const {
  if (!context_) fail(ErrorCode::invalid_argument, "the communicator is empty or closed");
  return *context_;
}

int Communicator::rank() const {
  const std::lock_guard lock(handle_mutex);
  return context().members().rank;
}

int Communicator::size() const {
  const std::lock_guard lock(handle_mutex);
  return context().members().size;
}

int Communicator::host_of(int rank) const {
  const std::lock_guard lock(handle_mutex);
  const Members& members = context().members();
  if (rank < 0 || rank >= members.size)
    fail(ErrorCode::invalid_argument, "{} is not one of the {} ranks", rank, members.size);
  return members.topology.host_of(rank);
}

Traffic Communicator::traffic() const {
  const Lock lock(data_mutex);
  runtime_of(context());
  return context_->traffic();
}

Status Communicator::run_one_sized(const void* call, std::size_t size) {
  const Current<Call> current({call, size, 1});
  const Lock lock(data_mutex);
  Context& self = context();
  const Group::Start start = self.try_repeat(*current, runtime_of(self).spins_for(self));
  return start == Group::Start::done ? Status{} : run_the_rest(context_, *current, start);
}

Status Communicator::run_sized(SizedInput calls) { return prepare_sized(calls).run(); }

Request Communicator::start_sized(SizedInput calls, Callback callback) {
  std::shared_ptr<Batch> batch;  // If this fails, the callback is destroyed outside the lock.
  const Lock lock(data_mutex);
  Runtime& runtime = runtime_of(context());
  batch = prepare_batch(context_, calls);
  batch->callback = std::move(callback);
  runtime.start(batch);
  return Request(batch);
}

Persistent Communicator::prepare_sized(SizedInput calls) {
  const Lock lock(data_mutex);
  runtime_of(context());
  return Persistent(prepare_batch(context_, calls));
}

std::string_view Communicator::algorithm_for_sized(SizedInput call) {
  const Lock lock(data_mutex);
  runtime_of(context());
  return context_->preparer().algorithm_for(*Current<Call>(call)).name;
}

Communicator Communicator::split(int colour, int key) {
  const std::array mine = {colour, key};
  std::vector<std::array<int, 2>> all(size());
  run(all_gather(mine.data(), all.data(), mine.size(), DataType::i32));
  if (colour < 0) return {};
  std::vector<int> members;
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    if (all[rank][0] == colour) members.push_back(rank);
  }
  std::ranges::stable_sort(members, {}, [&](int rank) { return all[rank][1]; });
  const Lock lock(data_mutex);
  return derive(context(), members, 0, "split");
}

Communicator Communicator::duplicate() {
  std::vector<int> members(size());
  std::iota(members.begin(), members.end(), 0);
  const Lock lock(data_mutex);
  return derive(context(), members, 1, "duplicate");
}

Communicator Communicator::subset(std::span<const int> members, std::uint64_t tag) {
  const Lock lock(data_mutex);
  return derive(context(), members, mix(2, tag), "subset");
}

Communicator Communicator::subset(std::span<const int> members, std::uint64_t tag,
                                  std::string name) {
  const Lock lock(data_mutex);
  GroupSpec spec = context().derive(members, mix(2, tag), "subset");
  spec.name = std::move(name);
  return Communicator(runtime_of(*context_).add(std::move(spec)));
}

std::vector<int> Communicator::parent_ranks() const {
  const std::lock_guard lock(handle_mutex);
  return context().parent_ranks();
}

bool Communicator::agree(bool yes) {
  const Lock lock(data_mutex);
  const std::shared_ptr<Context> self = context_;
  return runtime_of(context()).agree(*self, yes);
}

Communicator Communicator::shrink() {
  const Lock lock(data_mutex);
  const std::shared_ptr<Context> self = context_;
  return Communicator(runtime_of(context()).shrink(*self));
}

void Communicator::set_timeout(std::chrono::milliseconds timeout) {
  if (timeout.count() < 0) fail(ErrorCode::invalid_argument, "a timeout cannot be negative");
  const bool is_overridden = environment("RINGLET_TIMEOUT").has_value();
  const Lock lock(data_mutex);
  runtime_of(context());
  if (!is_overridden) context_->set_timeout(timeout);
}

void Communicator::abort(std::string_view reason) {
  const Lock lock(data_mutex);
  Runtime& runtime = runtime_of(context());
  context_->abort(reason);
  context_->mark_reported();
  runtime.publish();
}

void Communicator::close() {
  std::shared_ptr<Context> self;
  const Lock lock(data_mutex);
  {
    const std::lock_guard readers(handle_mutex);
    self.swap(context_);
  }
  if (!self || self->runtime.forked) return;
  self->runtime.close(*self, true);
  self->throw_unreported();
}

}  // namespace ringlet
