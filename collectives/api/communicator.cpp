// The public handles. Each takes the runtime's lock and passes on.
#include <ringlet/ringlet.hpp>

#include <numeric>

#include "base/inputs.hpp"
#include "collectives/runtime/runtime.hpp"

namespace ringlet {
namespace {

Status status_of(std::span<const Job> jobs) {
  Status status;
  for (const Job& job : jobs) {
    if (job.collective() == Collective::receive) status = job.status;
  }
  return status;
}

std::shared_ptr<Batch> prepare_batch(const std::shared_ptr<Context>& context,
                                     std::span<const Call> calls) {
  auto batch = std::make_shared<Batch>();
  batch->context = context;
  batch->jobs.resize(calls.size());
  for (std::size_t i = 0; i < calls.size(); ++i) context->prepare(calls[i], batch->jobs[i]);
  return batch;
}

Batch& not_empty(const std::shared_ptr<Batch>& batch) {
  if (!batch) fail(ErrorCode::invalid_argument, "the handle is empty");
  return *batch;
}

}  // namespace

Request& Request::operator=(Request&& other) noexcept {
  const Request old(std::exchange(batch_, std::move(other.batch_)));
  return *this;
}

Request::~Request() {
  if (!batch_ || batch_->context->runtime().forked()) return;
  try {
    Runtime& runtime = batch_->context->runtime();
    const auto lock = runtime.lock();
    if (batch_->completion.pending > 0) batch_->context->withdraw(&batch_->completion);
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

  const auto deadline =
      time > std::chrono::years(100) ? Runtime::kNever : Runtime::Clock::now() + time;
  Runtime& runtime = batch_->context->runtime();
  const auto lock = runtime.lock();
  if (!runtime.wait(*batch_, deadline)) return false;
  if (!batch_->completion.error) return true;
  batch_->context->mark_reported();
  throw Error(*batch_->completion.error);
}

void Request::detach() { batch_.reset(); }

Status Persistent::run() {
  Context& context = *not_empty(batch_).context;
  const auto lock = context.runtime().lock();
  context.runtime().run(context, batch_->jobs);
  return status_of(batch_->jobs);
}

Request Persistent::start(Callback callback) {
  Runtime& runtime = not_empty(batch_).context->runtime();
  auto batch =
      std::make_shared<Batch>(Batch{batch_->context, batch_->jobs, {}, std::move(callback)});
  const auto lock = runtime.lock();
  runtime.start(batch);
  return Request(batch);
}

Communicator& Communicator::operator=(Communicator&& other) noexcept {
  const Communicator old(std::exchange(context_, std::move(other.context_)));
  return *this;
}

Communicator::~Communicator() {
  if (!context_ || context_->runtime().forked()) return;
  try {
    const auto lock = context_->runtime().lock();
    context_->abandon();
    if (!context_->closing()) context_->runtime().close(*context_, false);
  } catch (...) {  // Out of memory. The exit handler tries again.
  }
}

// With no copy out of line, an unoptimised build does not export it either.
[[gnu::always_inline]] inline Context& Communicator::context() const {
  if (!context_) fail(ErrorCode::invalid_argument, "the communicator is empty or closed");
  return *context_;
}

int Communicator::rank() const { return context().members().rank; }
int Communicator::size() const { return context().members().size; }

int Communicator::host_of(int rank) const {
  if (rank < 0 || rank >= size())
    fail(ErrorCode::invalid_argument, "{} is not one of the {} ranks", rank, size());
  return context().members().topology.host_of(rank);
}

Traffic Communicator::traffic() const {
  const auto lock = context().runtime().lock();
  return context().traffic();
}

Status Communicator::run_one_sized(const void* call, std::size_t size) {
  Context& self = context();
  const auto lock = self.runtime().lock();
  return self.runtime().run(self, *Current<Call>({call, size, 1}));
}

Status Communicator::run_sized(SizedInput calls) { return prepare_sized(calls).run(); }

Request Communicator::start_sized(SizedInput calls, Callback callback) {
  Runtime& runtime = context().runtime();
  std::shared_ptr<Batch> batch;  // If this fails, the callback is destroyed outside the lock.
  const auto lock = runtime.lock();
  batch = prepare_batch(context_, *CurrentSpan<Call>(calls));
  batch->callback = std::move(callback);
  runtime.start(batch);
  return Request(batch);
}

Persistent Communicator::prepare_sized(SizedInput calls) {
  const auto lock = context().runtime().lock();
  return Persistent(prepare_batch(context_, *CurrentSpan<Call>(calls)));
}

std::string_view Communicator::algorithm_for_sized(SizedInput call) {
  const auto lock = context().runtime().lock();
  return context_->algorithm_for(*Current<Call>(call)).name;
}

Communicator Communicator::split(int colour, int key) {
  const std::array mine = {colour, key};
  std::vector<std::array<int, 2>> all(size());
  run(all_gather(mine.data(), all.data(), mine.size(), DataType::i32));
  if (colour < 0) return {};
  std::vector<int> members;
  for (int rank = 0; rank < size(); ++rank) {
    if (all[rank][0] == colour) members.push_back(rank);
  }
  std::ranges::stable_sort(members, {}, [&](int rank) { return all[rank][1]; });
  const auto lock = context_->runtime().lock();
  return Communicator(context_->derive(members, 0, "split"));
}

Communicator Communicator::duplicate() {
  std::vector<int> members(size());
  std::iota(members.begin(), members.end(), 0);
  const auto lock = context_->runtime().lock();
  return Communicator(context_->derive(members, 1, "duplicate"));
}

Communicator Communicator::subset(std::span<const int> members, std::uint64_t tag) {
  const auto lock = context().runtime().lock();
  return Communicator(context_->derive(members, mix(2, tag), "subset"));
}

std::vector<int> Communicator::parent_ranks() const { return context().parent_ranks(); }

bool Communicator::agree(bool yes) {
  const auto lock = context().runtime().lock();
  return context_->agree(yes);
}

Communicator Communicator::shrink() {
  const auto lock = context().runtime().lock();
  return Communicator(context_->shrink());
}

void Communicator::abort(std::string_view reason) {
  const auto lock = context().runtime().lock();
  context_->abort(reason);
  context_->mark_reported();
  context_->runtime().publish();
}

void Communicator::close() {
  if (!context_) return;
  const auto context = std::move(context_);
  if (context->runtime().forked()) return;
  const auto lock = context->runtime().lock();
  if (!context->closing() || !context->ended()) context->runtime().close(*context, true);
  context->throw_unreported();
}

}  // namespace ringlet
