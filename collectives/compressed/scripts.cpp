#include "collectives/compressed/scripts.hpp"

namespace ringlet {

Script script_for(const Call& /*call*/, const Compression& /*compression*/,
                  const Surroundings& /*surroundings*/) {
  return {};
}

}  // namespace ringlet
