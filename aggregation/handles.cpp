// The public handles. Each passes on to its core.
#include "aggregation/aggregator.hpp"
#include "aggregation/local_steps.hpp"
#include "aggregation/state_file.hpp"

namespace ringlet {
namespace {

auto& as_aggregator(aggregation::Core& core) {
  return static_cast<aggregation::AggregatorCore&>(core);
}
auto& as_local(aggregation::Core& core) { return static_cast<aggregation::LocalCore&>(core); }

}  // namespace

Synchroniser::Synchroniser(std::unique_ptr<aggregation::Core> core) : core_(std::move(core)) {}
Synchroniser::Synchroniser(Synchroniser&& other) noexcept = default;
Synchroniser& Synchroniser::operator=(Synchroniser&& other) noexcept = default;
Synchroniser::~Synchroniser() = default;

aggregation::Core& Synchroniser::core() const {
  if (!core_) fail(ErrorCode::invalid_argument, "the handle is empty");
  return *core_;
}

Synchroniser::State Synchroniser::state() const { return core().meter().state(); }
Statistics Synchroniser::statistics() const { return core().meter().statistics(); }
void Synchroniser::join(Communicator& communicator) { core().join(communicator); }
std::vector<Tensor> Synchroniser::arrays() { return core().arrays(); }

void Synchroniser::restore(std::span<const Tensor> arrays) {
  core().restore([&] { return arrays; });
}

void Synchroniser::save(const std::string& path) { aggregation::write_state_file(path, arrays()); }

void Synchroniser::load(const std::string& path) {
  std::optional<aggregation::StateFile> file;
  core().restore([&]() -> std::span<const Tensor> {
    if (path.empty()) return {};
    return file.emplace(path).arrays();
  });
}

Aggregator::Aggregator(Communicator& communicator, std::span<const Tensor> gradients,
                       const AggregatorOptions& options)
    : Synchroniser(
          std::make_unique<aggregation::AggregatorCore>(communicator, gradients, options)) {}

void Aggregator::set_weight(double weight) { as_aggregator(core()).set_weight(weight); }
void Aggregator::submit(std::string_view name) { as_aggregator(core()).submit(name, nullptr); }
void Aggregator::submit(const Tensor& gradient) {
  as_aggregator(core()).submit(gradient.name, &gradient);
}
int Aggregator::wait() { return as_aggregator(core()).wait(); }
void Aggregator::wait_for(std::string_view name) { as_aggregator(core()).wait(name); }
int Aggregator::drain() { return as_aggregator(core()).drain(); }
void Aggregator::rebuild() { as_aggregator(core()).rebuild(); }
std::vector<Bucket> Aggregator::buckets() const { return as_aggregator(core()).buckets(); }
int Aggregator::staleness() const { return as_aggregator(core()).staleness(); }

LocalSteps::LocalSteps(Communicator& communicator, std::span<const Tensor> parameters,
                       const LocalOptions& options)
    : Synchroniser(std::make_unique<aggregation::LocalCore>(communicator, parameters, options)) {}

void LocalSteps::correct(std::span<const Tensor> gradients) { as_local(core()).correct(gradients); }
void LocalSteps::set_control(std::span<const Tensor> gradients) {
  as_local(core()).set_control(gradients);
}
bool LocalSteps::step(double lr) { return as_local(core()).step(lr); }
void LocalSteps::synchronise() { as_local(core()).synchronise(); }
bool LocalSteps::takes_part() const { return as_local(core()).takes_part(); }
std::uint64_t LocalSteps::rounds() const { return as_local(core()).rounds(); }
bool LocalSteps::finished() const { return as_local(core()).finished(); }

}  // namespace ringlet
