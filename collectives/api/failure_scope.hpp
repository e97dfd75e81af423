// Ties a communicator that an object derives for its own calls (the part) to the program's
// communicator (the whole). The part fails when the whole does, so the program's abort reaches it.
#pragma once

#include <ringlet/ringlet.hpp>

namespace ringlet {

class FailureScope {
 public:
  /// `part` was made from `whole`, and may be empty.
  static Communicator tie(Communicator part, const Communicator& whole);
  /// Fails `whole` with the error of a call on its part, and throws it in terms of whole's ranks.
  [[noreturn]] static void fail_whole(Communicator& whole, const Communicator& part,
                                      const Error& error);
};

}  // namespace ringlet
