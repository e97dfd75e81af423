#include "aggregation/core.hpp"

#include "aggregation/bundle.hpp"
#include "compression/registry.hpp"

namespace ringlet::aggregation {

Core::Core(std::string name, std::span<const Tensor> tensors, const std::string& codec,
           std::size_t call_bytes)
    : tensors_(tensors.begin(), tensors.end()), meter_(name), name_(std::move(name)) {
  if (tensors_.empty()) refuse("there are no tensors");
  std::ranges::sort(tensors_, {}, &Tensor::name);
  const auto twin = std::ranges::adjacent_find(tensors_, {}, &Tensor::name);
  if (twin != tensors_.end()) refuse("two tensors are named \"{}\"", twin->name);
  for (Tensor& tensor : tensors_) {
    check_tensor(tensor);
    if (tensor.codec.empty()) tensor.codec = codec;
    if (tensor.codec == "none") tensor.codec.clear();
    if (is_lossy(tensor.codec) && tensor.type == DataType::f64)
      refuse("the tensor \"{}\" is f64, which no codec but lossless takes; give it \"none\"",
             tensor.name);
  }
  choice_ = std::make_shared<CodecChoice>(tensors_, call_bytes);
}

void Core::check_tensor(const Tensor& tensor) const {
  check_view(tensor);
  if (tensor.type < DataType::f16 || tensor.type > DataType::f64)
    refuse("the tensor \"{}\" is {}, not f16, bf16, f32 or f64", tensor.name, name_of(tensor.type));
  for (std::size_t axis = 0; axis < tensor.strides.size(); ++axis) {
    if (tensor.strides[axis] == 0 && tensor.shape[axis] > 1 && tensor.count() > 0)
      refuse("the elements of the tensor \"{}\" share memory", tensor.name);
  }
}

std::size_t Core::index_of(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tensors_, name, {}, &Tensor::name);
  if (found == tensors_.end() || found->name != name) refuse("no tensor is named \"{}\"", name);
  return found - tensors_.begin();
}

void Core::check_place(std::size_t index, const Tensor& place) const {
  const Tensor& tensor = tensors_[index];
  check_data(place);
  check_tensor(place);
  if (place.type != tensor.type || place.shape != tensor.shape)
    refuse("the tensor \"{}\" is {}, not {}", tensor.name, form_of(tensor), form_of(place));
}

Terms Core::with_tensors(Terms terms) const {
  for (const Tensor& tensor : tensors_) {
    terms[fmt::format("the tensor \"{}\"", tensor.name)] =
        form_of(tensor) +
        (tensor.codec.empty() ? "" : " by " + compression_named(tensor.codec).text);
  }
  return terms;
}

std::vector<const Tensor*> pair_up(std::span<const Tensor> ours, std::span<const Tensor> saved) {
  const auto refuse = [](const std::string& name, std::string_view how) {
    fail(ErrorCode::invalid_argument,
         "the saved state does not fit this model and method: \"{}\" is {}", name, how);
  };
  std::map<std::string_view, const Tensor*> unused;
  for (const Tensor& array : saved) {
    if (array.name == kRegistered) continue;
    check_view(array);
    check_data(array);
    if (!unused.emplace(array.name, &array).second) refuse(array.name, "there twice");
  }
  std::vector<const Tensor*> sources;
  for (const Tensor& array : ours) {
    const auto found = unused.extract(array.name);
    if (!found) refuse(array.name, "missing");
    const Tensor& source = *sources.emplace_back(found.mapped());
    if (form_of(source) != form_of(array))
      refuse(array.name, fmt::format("{}, not {}", form_of(source), form_of(array)));
  }
  if (!unused.empty()) refuse(unused.begin()->second->name, "unknown");
  return sources;
}

}  // namespace ringlet::aggregation
