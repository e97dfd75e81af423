#include "bindings/mpi/codec.hpp"

#include <ringlet/codec.hpp>

#include <cstdlib>

#include "base/text.hpp"

namespace ringlet::mpi {

std::string_view chosen_codec() {
  // Never destroyed, since a program may reduce while it exits.
  static const std::string* const chosen = [] {
    const char* setting = std::getenv("RINGLET_MPI_CODEC");
    const std::string text(setting == nullptr || is_off(setting) ? "" : trim(setting));
    try {
      if (!codec_named(text).traits().sparse) return new std::string(text);
    } catch (const Error& error) {
      throw Error(ErrorCode::startup, std::string("RINGLET_MPI_CODEC: ") + error.what());
    }
    throw Error(ErrorCode::startup,
                "RINGLET_MPI_CODEC: '" + text +
                    "' is sparse, so it needs each tensor's error feedback, and MPI's calls do not "
                    "identify the tensor; choose a quantising codec such as int8");
  }();
  return *chosen;
}

}  // namespace ringlet::mpi
