// libringlet links no Python, so the interpreter's functions are looked up by name.
#include "collectives/observe/python_stack.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <thread>

#include "base/descriptor.hpp"

namespace ringlet::observe {
namespace {

template <class Result, class... Arguments>
Result call_python(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr ? function(arguments...) : Result();
}

// Without the GIL, frames could be freed while they are read.
std::string read_stacks() {
  const Descriptor file(memfd_create("ringlet-stack", MFD_CLOEXEC));
  if (!file) return "";
  const int state = call_python<int>("PyGILState_Ensure");
  call_python<int>(
      "PyRun_SimpleString",
      fmt::format("__import__('faulthandler').dump_traceback({})", file.get()).c_str());
  call_python<void>("PyGILState_Release", state);
  std::string text(16 << 10, '\0');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), 0), 0));
  // Leave out this reading thread's own stack.
  const std::size_t own = text.find("Current thread");
  return own == text.npos ? text : text.erase(own, text.find("Thread 0x", own) - own);
}

}  // namespace

std::optional<std::string> PythonStack::poll(double now) {
  constexpr double kTimeForGil = 0.4;
  if (call_python<int>("Py_IsInitialized") == 0) return "";
  const bool is_ready =
      reading_.valid() && reading_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  if (is_ready && now - since_ < 2 * kTimeForGil) return reading_.get();
  if (is_ready || !reading_.valid()) {
    // A promise, since Python may end the thread by unwinding it.
    std::promise<std::string> stack;
    reading_ = stack.get_future();
    since_ = now;
    std::thread([stack = std::move(stack)]() mutable { stack.set_value(read_stacks()); }).detach();
  }
  if (now - since_ < kTimeForGil) return std::nullopt;
  return "It cannot be read, since a thread keeps the GIL. Try py-spy dump.";
}

}  // namespace ringlet::observe
