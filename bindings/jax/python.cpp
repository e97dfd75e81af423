#include "bindings/jax/python.hpp"

#include <memory>

#include "base/error.hpp"

// The interpreter that runs JAX provides these. They are in its stable ABI, so one build serves
// every Python, and needs the headers of none.
extern "C" {
struct PyObject;
PyObject* PyImport_ImportModule(const char* name);
PyObject* PyObject_CallMethod(PyObject* object, const char* name, const char* format, ...);
PyObject* PyObject_Str(PyObject* object);
const char* PyUnicode_AsUTF8AndSize(PyObject* text, std::ptrdiff_t* size);
void PyErr_Fetch(PyObject** type, PyObject** value, PyObject** traceback);
void Py_DecRef(PyObject* object);
int PyGILState_Ensure();
void PyGILState_Release(int state);
}

namespace ringlet::jax {
namespace {

struct Gil {
  int state = PyGILState_Ensure();
  ~Gil() { PyGILState_Release(state); }
};

struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Object = std::unique_ptr<PyObject, Release>;

std::string text_of(const Object& object) {
  const Object text(PyObject_Str(object.get()));
  const char* const bytes = text ? PyUnicode_AsUTF8AndSize(text.get(), nullptr) : nullptr;
  return bytes != nullptr ? bytes : "";
}

/// Takes ownership of a Python call's result, or throws the exception that the call raised.
Object checked(PyObject* result) {
  if (result != nullptr) return Object(result);
  PyObject* parts[3] = {};
  PyErr_Fetch(&parts[0], &parts[1], &parts[2]);
  const Object type(parts[0]), value(parts[1]), traceback(parts[2]);
  fail(ErrorCode::startup, "JAX raised {}: {}", text_of(type), text_of(value));
}

}  // namespace

std::string evaluate(const std::string& module, const std::string& expression) {
  const Gil gil;
  const Object builtins = checked(PyImport_ImportModule("builtins"));
  const Object imported = checked(PyImport_ImportModule(module.c_str()));
  const std::string name = module.substr(module.rfind('.') + 1);
  return text_of(checked(PyObject_CallMethod(builtins.get(), "eval", "s{sO}", expression.c_str(),
                                             name.c_str(), imported.get())));
}

}  // namespace ringlet::jax
