#include "compression/residual.hpp"

#include <array>

#include "base/error.hpp"
#include "compression/checksum.hpp"
#include "compression/convert.hpp"

namespace ringlet {
namespace {

/// A saved state is this, the floats, and the checksum of both, all little-endian.
struct SavedResidual {
  std::array<char, 12> magic{'r', 'i', 'n', 'g', 'l', 'e', 't', ' ', 'e', 'f', 'b', '\n'};
  std::uint32_t version = 1;
  std::uint64_t count = 0;
};

[[noreturn]] void refuse_saved(std::string_view why) {
  fail(ErrorCode::invalid_argument, "cannot restore error feedback: {}", why);
}

void expect_length(std::size_t length, std::size_t count) {
  if (length == 0 || length == count) return;
  fail(ErrorCode::invalid_argument,
       "the error feedback is for {} values, not {}; each tensor needs its own", length, count);
}

}  // namespace

const std::shared_ptr<Residual>& Residual::of(const ErrorFeedback& feedback) {
  if (!feedback.residual_) fail(ErrorCode::invalid_argument, "the error feedback was moved away");
  return feedback.residual_;
}

std::shared_ptr<const std::size_t> Residual::claim(std::size_t count) {
  const std::lock_guard lock(mutex_);
  auto held = claim_.lock();
  expect_length(values_.empty() && held ? *held : values_.size(), count);
  if (!held || *held != count) claim_ = held = std::make_shared<const std::size_t>(count);
  return held;
}

std::vector<float> Residual::begin(std::span<float> values) {
  const std::lock_guard lock(mutex_);
  expect_length(values_.size(), values.size());  // It may have been replaced since the claim.
  widen_add(reinterpret_cast<const std::byte*>(values_.data()), DataType::f32,
            values.first(values_.size()));
  can_undo_ = false;
  before_.assign(values.size(), 0);
  return std::move(before_);
}

void Residual::commit(std::vector<float> next, std::vector<float> state) {
  const std::lock_guard lock(mutex_);
  if (state.empty()) state = state_;
  before_ = std::exchange(values_, std::move(next));
  state_before_ = std::exchange(state_, std::move(state));
  can_undo_ = true;
}

std::vector<float> Residual::state() {
  const std::lock_guard lock(mutex_);
  return state_;
}

void Residual::set_state(std::vector<float> state) {
  const std::lock_guard lock(mutex_);
  state_ = std::move(state);
  can_undo_ = false;
}

void Residual::note_failure() {
  const std::lock_guard lock(mutex_);
  claim_.reset();
  can_undo_ = false;
}

ErrorFeedback::ErrorFeedback() : residual_(std::make_shared<Residual>()) {}

std::size_t ErrorFeedback::size() const {
  const std::lock_guard lock(Residual::of(*this)->mutex_);
  return residual_->values_.size();
}

std::vector<float> ErrorFeedback::residual() const {
  const std::lock_guard lock(Residual::of(*this)->mutex_);
  return residual_->values_;
}

void ErrorFeedback::set_residual(std::span<const float> values) {
  if (!all_finite(values)) fail(ErrorCode::invalid_argument, "a residual must be finite");
  const std::lock_guard lock(Residual::of(*this)->mutex_);
  residual_->values_.assign(values.begin(), values.end());
  residual_->can_undo_ = false;
  residual_->claim_.reset();
}

void ErrorFeedback::undo() {
  const std::lock_guard lock(Residual::of(*this)->mutex_);
  if (!std::exchange(residual_->can_undo_, false)) return;
  residual_->values_.swap(residual_->before_);
  residual_->state_.swap(residual_->state_before_);
  residual_->claim_.reset();
}

std::string ErrorFeedback::save() const {
  const std::lock_guard lock(Residual::of(*this)->mutex_);
  const std::span<const float> values = residual_->values_;
  const SavedResidual header{.count = values.size()};
  std::string bytes;
  bytes.reserve(sizeof header + values.size_bytes() + sizeof(std::uint64_t));
  bytes.append(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  const std::uint64_t checksum = checksum_of(bytes);
  bytes.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  return bytes;
}

void ErrorFeedback::restore(std::string_view bytes) {
  const SavedResidual ours;
  SavedResidual header;
  std::uint64_t checksum = 0;
  if (!bytes.starts_with(std::string_view(ours.magic.data(), ours.magic.size()))) {
    refuse_saved("these bytes did not come from save");
  }
  if (bytes.size() < sizeof header + sizeof checksum) refuse_saved("the state is cut short");
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.version != ours.version) {
    refuse_saved(
        fmt::format("its format is {}, and this Ringlet reads {}", header.version, ours.version));
  }
  bytes.remove_suffix(sizeof checksum);
  const std::string_view floats = bytes.substr(sizeof header);
  if (header.count > floats.size() / sizeof(float)) refuse_saved("the state is cut short");
  std::memcpy(&checksum, bytes.data() + bytes.size(), sizeof checksum);
  if (floats.size() != header.count * sizeof(float) || checksum != checksum_of(bytes)) {
    refuse_saved("the state is damaged");
  }
  std::vector<float> values(header.count);
  widen(reinterpret_cast<const std::byte*>(floats.data()), DataType::f32, values);
  set_residual(values);
}

}  // namespace ringlet
