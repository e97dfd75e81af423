// ringlet.ErrorFeedback.
#include <ringlet/codec.hpp>

#include "bindings/python/module.hpp"

namespace ringlet::python {
namespace {

nb::ndarray<nb::numpy, float> residual_of(const ErrorFeedback& feedback) {
  using Floats = std::vector<float>;
  auto copy = std::make_unique<Floats>(feedback.residual());
  const nb::capsule owner(copy.get(),
                          [](void* kept) noexcept { delete static_cast<Floats*>(kept); });
  Floats* values = copy.release();
  return {values->data(), {values->size()}, owner};
}

void set_residual_of(ErrorFeedback& feedback, nb::handle array) {
  const Array values(array, Array::read);
  if (values.type() != DataType::f32) {
    refuse("a residual is f32, not " + std::string(name_of(values.type())));
  }
  feedback.set_residual({static_cast<const float*>(values.data()), values.count()});
}

nb::bytes save_feedback(const ErrorFeedback& feedback) {
  const std::string saved = feedback.save();
  return nb::bytes(saved.data(), saved.size());
}

void restore_feedback(ErrorFeedback& feedback, nb::handle saved) {
  const Array bytes(saved, Array::read);
  feedback.restore({static_cast<const char*>(bytes.data()), bytes.count() * size_of(bytes.type())});
}

}  // namespace

void define_compression(nb::module_& module) {
  using namespace nb::literals;
  const auto unpickle = [](ErrorFeedback& place, nb::handle saved) {
    ErrorFeedback feedback;
    restore_feedback(feedback, saved);
    new (&place) ErrorFeedback(std::move(feedback));
  };
  nb::class_<ErrorFeedback>(module, "ErrorFeedback", doc::kErrorFeedback)
      .def(nb::init())
      .def_prop_ro("size", &ErrorFeedback::size)
      .def("residual", residual_of)
      .def("set_residual", set_residual_of, "values"_a)
      .def("undo", &ErrorFeedback::undo)
      .def("save", save_feedback)
      .def("restore", restore_feedback, "saved"_a)
      .def("__getstate__", save_feedback)
      .def("__setstate__", unpickle);
}

}  // namespace ringlet::python
