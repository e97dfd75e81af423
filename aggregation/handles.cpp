// The public handles. Each passes on to its core.
#include "aggregation/buckets/aggregator.hpp"
#include "aggregation/inputs.hpp"
#include "aggregation/local/local_steps.hpp"
#include "aggregation/state_file.hpp"

namespace ringlet {
namespace {

auto& as_aggregator(aggregation::Core& core) {
  return dynamic_cast<aggregation::AggregatorCalls&>(core);
}
auto& as_local(aggregation::Core& core) { return dynamic_cast<aggregation::LocalCalls&>(core); }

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
std::string_view Synchroniser::chosen_codec() const { return core().choice().latest(); }
void Synchroniser::join(Communicator& communicator) { core().join(communicator); }

void Synchroniser::arrays_sized(std::size_t size,
                                const std::function<void(const void* array)>& take) {
  check_input_size(size, sizeof(Tensor));
  for (const Tensor& array : core().arrays()) take(&array);
}

void Synchroniser::restore_sized(SizedInput arrays) {
  const CurrentSpan<Tensor> current(arrays);
  core().restore([&] { return *current; });
}

void Synchroniser::save(const std::string& path) { aggregation::write_state_file(path, arrays()); }

void Synchroniser::load(const std::string& path) {
  std::optional<aggregation::StateFile> file;
  core().restore([&]() -> std::span<const Tensor> {
    if (path.empty()) return {};
    return file.emplace(path).arrays();
  });
}

Aggregator::Aggregator(SizedInput gradients, SizedInput options, Communicator& communicator)
    : Synchroniser(std::make_unique<aggregation::AggregatorCore>(
          communicator, *CurrentSpan<Tensor>(gradients), *Current<AggregatorOptions>(options))) {}

void Aggregator::set_weight(double weight) { as_aggregator(core()).set_weight(weight); }
void Aggregator::submit(std::string_view name) { as_aggregator(core()).submit(name, nullptr); }
void Aggregator::submit_sized(SizedInput gradient) {
  const Current<Tensor> current(gradient);
  const Tensor& tensor = *current;
  as_aggregator(core()).submit(tensor.name, &tensor);
}
int Aggregator::wait() { return as_aggregator(core()).wait(); }
void Aggregator::wait_for(std::string_view name) { as_aggregator(core()).wait(name); }
int Aggregator::drain() { return as_aggregator(core()).drain(); }
void Aggregator::undo() { as_aggregator(core()).undo(); }
void Aggregator::rebuild() { as_aggregator(core()).rebuild(); }
std::vector<Bucket> Aggregator::buckets() const { return as_aggregator(core()).buckets(); }
int Aggregator::staleness() const { return as_aggregator(core()).staleness(); }
std::uint64_t Aggregator::rounds() const { return as_aggregator(core()).rounds(); }

LocalSteps::LocalSteps(SizedInput parameters, SizedInput options, Communicator& communicator)
    : Synchroniser(std::make_unique<aggregation::LocalCore>(
          communicator, *CurrentSpan<Tensor>(parameters), *Current<LocalOptions>(options))) {}

void LocalSteps::correct_sized(SizedInput gradients) {
  as_local(core()).correct(*CurrentSpan<Tensor>(gradients));
}
void LocalSteps::set_control_sized(SizedInput gradients) {
  as_local(core()).set_control(*CurrentSpan<Tensor>(gradients));
}
bool LocalSteps::step(double lr) { return as_local(core()).step(lr, std::nullopt); }
bool LocalSteps::step(double lr, double weight) { return as_local(core()).step(lr, weight); }
void LocalSteps::synchronise() { as_local(core()).synchronise(); }
bool LocalSteps::takes_part() const { return as_local(core()).takes_part(); }
std::uint64_t LocalSteps::rounds() const { return as_local(core()).rounds(); }
bool LocalSteps::finished() const { return as_local(core()).finished(); }

}  // namespace ringlet
