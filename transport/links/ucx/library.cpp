#include "transport/links/ucx/library.hpp"

#include <dlfcn.h>
#include <ucs/debug/log_def.h>

#include <array>
#include <csignal>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"

namespace ringlet {
namespace {

constexpr const char* kLibrary = "libucp.so.0";

/// Puts the signal dispositions back as they were. UCX takes several as it loads.
class SignalGuard {
 public:
  SignalGuard() {
    for (int signal = 1; signal < kSignals; ++signal) sigaction(signal, nullptr, &actions_[signal]);
    sigaltstack(nullptr, &stack_);
  }
  SignalGuard(const SignalGuard&) = delete;
  SignalGuard& operator=(const SignalGuard&) = delete;
  ~SignalGuard() {
    for (int signal = 1; signal < kSignals; ++signal) {
      struct sigaction now {};
      sigaction(signal, nullptr, &now);
      if (now.sa_handler != actions_[signal].sa_handler)
        sigaction(signal, &actions_[signal], nullptr);
    }
    sigaltstack(&stack_, nullptr);
  }

 private:
  static constexpr int kSignals = 32;
  std::array<struct sigaction, kSignals> actions_{};
  stack_t stack_{};
};

// UCX would write to stdout. Its errors mostly repeat ours, so they are warnings only on request.
ucs_log_func_rc_t forward_log(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                              ucs_log_level_t level, const ucs_log_component_config_t* /*config*/,
                              const char* format, va_list arguments) {
  std::array<char, 1024> text{};
  vsnprintf(text.data(), text.size(), format, arguments);
  const bool shown = level == UCS_LOG_LEVEL_FATAL || environment("UCX_LOG_LEVEL");
  log(shown ? LogLevel::warning : LogLevel::info, "UCX: {}", text.data());
  return UCS_LOG_FUNC_RC_STOP;
}

template <class Function>
void look_up(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) fail(ErrorCode::startup, "UCX lacks {}; install 1.13 or later", name);
}

Ucx load() {
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) {
    const SignalGuard guard;
    library = dlopen(kLibrary, RTLD_NOW | RTLD_NODELETE);
    if (library == nullptr)
      fail(ErrorCode::startup, "UCX (Debian's libucx0) cannot be loaded: {}", dlerror());
    decltype(&ucs_log_push_handler) push_log_handler = nullptr;
    look_up(library, "ucs_log_push_handler", push_log_handler);
    push_log_handler(forward_log);
  }
  Ucx functions;
#define RINGLET_LOOK_UP(name) look_up(library, #name, functions.name);
  RINGLET_UCX_FUNCTIONS(RINGLET_LOOK_UP)
#undef RINGLET_LOOK_UP
  return functions;
}

}  // namespace

bool ucx_is_before(unsigned minor) {
  std::array<unsigned, 3> version{};
  ucx().ucp_get_version(&version[0], &version[1], &version[2]);
  return version < std::array{1U, minor, 0U};
}

bool has_ucx() {
  static const bool is_usable = [] {
    try {
      ucx();
      return true;
    } catch (const Error& error) {
      log(LogLevel::warning, "using TCP without UCX, and so no RDMA. {}", error.what());
      return false;
    }
  }();
  return is_usable;
}

const Ucx& ucx() {
  static const Ucx functions = load();
  return functions;
}

}  // namespace ringlet
