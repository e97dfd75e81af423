// The C interface: asking about communicators, making them and ending them.
#include <algorithm>

#include "bindings/c/arguments.hpp"
#include "bindings/c/errors.hpp"

using namespace ringlet::c;

ringlet_code ringlet_rank(const ringlet_communicator* communicator, int* rank) {
  return guarded([&] { *required(rank, "place for the rank") = unwrap(communicator).rank(); });
}

ringlet_code ringlet_size(const ringlet_communicator* communicator, int* size) {
  return guarded([&] { *required(size, "place for the size") = unwrap(communicator).size(); });
}

ringlet_code ringlet_host_of(const ringlet_communicator* communicator, int rank, int* host) {
  return guarded(
      [&] { *required(host, "place for the host") = unwrap(communicator).host_of(rank); });
}

ringlet_code ringlet_split(ringlet_communicator* communicator, int colour, int key,
                           ringlet_communicator** part) {
  return guarded([&] {
    hand_out(part, [&] { return unwrap(communicator).split(colour, key); });
    if (!(*part)->value) delete std::exchange(*part, nullptr);
  });
}

ringlet_code ringlet_duplicate(ringlet_communicator* communicator, ringlet_communicator** copy) {
  return guarded([&] { hand_out(copy, [&] { return unwrap(communicator).duplicate(); }); });
}

ringlet_code ringlet_subset(ringlet_communicator* communicator, const int* members, size_t count,
                            uint64_t tag, ringlet_communicator** part) {
  return guarded([&] {
    hand_out(part, [&] {
      return unwrap(communicator).subset({required(members, "list of members"), count}, tag);
    });
  });
}

ringlet_code ringlet_parent_ranks(const ringlet_communicator* communicator, int* ranks) {
  return guarded([&] {
    std::ranges::copy(unwrap(communicator).parent_ranks(), required(ranks, "place for the ranks"));
  });
}

ringlet_code ringlet_agree(ringlet_communicator* communicator, bool yes, bool* verdict) {
  return guarded([&] {
    *required(verdict, "place for the verdict") = false;
    *verdict = unwrap(communicator).agree(yes);
  });
}

ringlet_code ringlet_shrink(ringlet_communicator* communicator, ringlet_communicator** survivors) {
  return guarded([&] { hand_out(survivors, [&] { return unwrap(communicator).shrink(); }); });
}

ringlet_code ringlet_abort(ringlet_communicator* communicator, const char* reason) {
  return guarded([&] { unwrap(communicator).abort(required(reason, "reason")); });
}

ringlet_code ringlet_close(ringlet_communicator* communicator) {
  const std::unique_ptr<ringlet_communicator> owner(communicator);
  return guarded([&] { unwrap(communicator).close(); });
}

void ringlet_communicator_free(ringlet_communicator* communicator) { delete communicator; }
