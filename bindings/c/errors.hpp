// Turns exceptions into codes.
#pragma once

#include <ringlet/ringlet.h>
#include <ringlet/types.hpp>

namespace ringlet::c {

/// These set what ringlet_last_error reports on this thread.
ringlet_code remember(const Error& error) noexcept;
ringlet_code remember_current_exception() noexcept;

/// Every function of the C interface runs inside this.
template <class Body>
ringlet_code guarded(const Body& body) noexcept {
  try {
    body();
    return RINGLET_OK;
  } catch (...) {
    return remember_current_exception();
  }
}

}  // namespace ringlet::c
