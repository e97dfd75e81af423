// The Wait, Test and Start functions, for lists that hold requests of ours.
//
// MPI's own function still does the work, in the caller's language. During that call, each of our
// requests is replaced by a completed MPI request if it has ended, and otherwise by one that never
// completes.
#include "bindings/mpi/operation.hpp"

namespace ringlet::mpi {
namespace {

enum class Many : std::uint8_t { one, all, any, some };
enum class Manner : std::uint8_t { wait, test, peek };

struct Ours {
  int index;
  Operation* operation;
  int code = MPI_SUCCESS;
};

struct List {
  List(Invocation& in, Many many, bool is_by_value = false)
      : count(many == Many::one ? 1 : in.integer()),
        handles(is_by_value ? in.by_value<MPI_Request>() : in.handles<MPI_Request>()) {
    if (!handles) count = 0;
  }
  int count;
  Handles<MPI_Request> handles;
};

/// Calls Testany or Testsome in place of Waitany or Waitsome, and returns whether the wait is over.
/// The Wait could block forever on our endless request, and Open MPI's treats a request that is
/// listed twice as completed.
bool test_instead(const Invocation& in, Many many, int& code) {
  Words words = in.words;
  int found = 0;
  if (many == Many::any) words[4] = std::exchange(words[3], reinterpret_cast<Word>(&found));
  code = in.call(in.entry.testing, words, 5);
  if (many == Many::some) found = *reinterpret_cast<int*>(words[2]);
  return found != 0 || code != MPI_SUCCESS;
}

/// In C, a call that completes several requests puts their errors in their statuses.
int blame(const Invocation& in, Many many, int count, std::span<const Ours> ours, int code) {
  const auto failed = std::ranges::find_if(ours, &Ours::code);
  if (failed == ours.end()) return code;
  auto* const statuses = reinterpret_cast<MPI_Status*>(in.words[in.entry.arguments - 1]);
  if (in.entry.is_fortran || many == Many::one || many == Many::any ||
      statuses == MPI_STATUSES_IGNORE) {
    return failed->code;
  }
  if (many == Many::some) count = *reinterpret_cast<int*>(in.words[2]);
  for (int place = 0; place < count; ++place) {
    const int index = many == Many::some ? reinterpret_cast<int*>(in.words[3])[place] : place;
    const auto one = std::ranges::find(ours, index, &Ours::index);
    if (one != ours.end() || code == MPI_SUCCESS)
      statuses[place].MPI_ERROR = one != ours.end() ? one->code : MPI_SUCCESS;
  }
  return MPI_ERR_IN_STATUS;
}

int finish(Invocation& in, Many many, Manner manner) {
  const List list(in, many, many == Many::one && manner == Manner::peek);
  std::vector<Ours> ours;
  for (int index = 0; index < list.count; ++index) {
    Operation* const operation = Operation::find(list.handles[index]);
    if (operation != nullptr && operation->is_active) ours.push_back({index, operation});
  }
  if (ours.empty()) return in.pass_on();

  // Wait and Waitall need no stand-ins: we wait for our calls first, and MPI then sees inactive
  // requests.
  const bool waits_for_all = manner == Manner::wait && (many == Many::one || many == Many::all);
  int code = MPI_SUCCESS;
  for (bool is_over = false; !is_over;) {
    for (const auto& [index, operation, unused] : ours) {
      const bool has_ended = operation->poll(waits_for_all);
      if (!waits_for_all)
        list.handles.set(index, has_ended ? operation->stand_in() : endless_request());
    }
    const bool polls = manner == Manner::wait && !waits_for_all;
    is_over = !polls || test_instead(in, many, code);
    if (!polls) code = in.pass_on();
  }

  for (auto& [index, operation, result] : ours) {
    const bool was_taken = list.handles[index] == MPI_REQUEST_NULL;
    list.handles.set(index, operation->handle);
    if (!waits_for_all && !was_taken) continue;
    result = operation->complete(was_taken);
    if (operation->persistent) continue;
    operation->release();
    list.handles.set(index, MPI_REQUEST_NULL);
  }
  return in.reply(blame(in, many, list.count, ours, code));
}

template <Many kMany, Manner kManner>
int finish_requests(const Entry& entry, Words& words) {
  Invocation in(entry, words);
  return Operation::any_exists() ? finish(in, kMany, kManner) : in.pass_on();
}

template <Many kMany>
int start_requests(const Entry& entry, Words& words) {
  Invocation in(entry, words);
  const List list(in, kMany);
  if (!Operation::any_exists() || list.count <= 0) return in.pass_on();
  int code = MPI_SUCCESS;
  for (int index = 0; index < list.count && code == MPI_SUCCESS; ++index) {
    MPI_Request request = list.handles[index];
    Operation* const operation = Operation::find(request);
    if (operation == nullptr || !operation->state) {
      code = PMPI_Start(&request);
      list.handles.set(index, request);  // Open MPI may have replaced it.
      continue;
    }
    try {
      operation->start();
    } catch (const std::exception& error) {
      code = operation->state->raise(error);
    }
  }
  return in.reply(code);
}

/// MPI forbids freeing a collective's request while it is active. We wait for it.
int free_request(const Entry& entry, Words& words) {
  Invocation in(entry, words);
  const List list(in, Many::one);
  Operation* const operation = list.count == 1 ? Operation::find(list.handles[0]) : nullptr;
  if (operation == nullptr || !operation->state) return in.pass_on();
  const int code =
      operation->is_active && operation->poll(true) ? operation->complete(false) : MPI_SUCCESS;
  operation->release();
  list.handles.set(0, MPI_REQUEST_NULL);
  return in.reply(code);
}

}  // namespace

std::span<const Served> request_functions() {
  static constexpr Served kTable[] = {
      {"wait", 2, finish_requests<Many::one, Manner::wait>},
      {"waitall", 3, finish_requests<Many::all, Manner::wait>},
      {"waitany", 4, finish_requests<Many::any, Manner::wait>},
      {"waitsome", 5, finish_requests<Many::some, Manner::wait>},
      {"test", 3, finish_requests<Many::one, Manner::test>},
      {"testall", 4, finish_requests<Many::all, Manner::test>},
      {"testany", 5, finish_requests<Many::any, Manner::test>},
      {"testsome", 5, finish_requests<Many::some, Manner::test>},
      {"request_get_status", 3, finish_requests<Many::one, Manner::peek>},
      {"request_get_status_all", 4, finish_requests<Many::all, Manner::peek>},
      {"request_get_status_any", 5, finish_requests<Many::any, Manner::peek>},
      {"request_get_status_some", 5, finish_requests<Many::some, Manner::peek>},
      {"start", 1, start_requests<Many::one>},
      {"startall", 2, start_requests<Many::all>},
      {"request_free", 1, free_request},
  };
  return kTable;
}

}  // namespace ringlet::mpi
