// XLA's collectives on Ringlet's.
#include <ringlet/ringlet.hpp>

#include <atomic>
#include <mutex>

#include "base/error.hpp"
#include "bindings/jax/abi.hpp"
#include "bindings/jax/job.hpp"

namespace ringlet::jax {
namespace {

constexpr std::chrono::seconds kPatience{10};
constexpr std::string_view kWholeJob =
    "XLA makes each new group of devices with all processes of the job, so a mesh over only some "
    "of them cannot work; use a mesh over all, or set JAX_CPU_COLLECTIVES_IMPLEMENTATION=gloo";

void warn(std::string_view text) { fmt::print(stderr, "ringlet: {}\n", text); }

/// A communicator, or the reason why it could not be made. XLA ignores the status of the calls that
/// make one, so the first collective reports the error.
struct Group {
  Communicator communicator;
  std::string problem;

  static Group made_by(auto make) {
    try {
      return {make(), {}};
    } catch (const std::exception& error) {
      warn(error.what());
      return {{}, error.what()};
    }
  }

  Communicator& usable() {
    if (!communicator) throw Error(ErrorCode::startup, problem);
    return communicator;
  }
};

// Never destroyed, since XLA's threads may outlive the exit handlers.
Group& world = *new Group;
std::mutex world_mutex;
// Written by the interpreter's exit handler. It publishes nothing else.
std::atomic<bool> python_exits = false;

thread_local std::string last_error;
thread_local std::vector<Call> noted;
thread_local Handle noted_on = 0;

Group& group_of(Handle handle) {
  return handle == kWorld ? world : *reinterpret_cast<Group*>(handle);
}

/// A late process cannot be told from one that will never come. So a long wait only prints a
/// warning, and the call's deadline decides when to fail.
void wait_for_whole_job(Communicator& job) {
  try {
    Request arrival = job.start(barrier());
    if (arrival.wait_for(kPatience)) return;
    warn(fmt::format("process {} has waited {}s for the others to reach a collective. {}",
                     job.rank(), kPatience.count(), kWholeJob));
    arrival.wait();
  } catch (const Error& error) {
    fail(error.code(), "{}. {}", error.what(), kWholeJob);
  }
}

/// XLA does not tell us a group's size. If some processes ask for a group of their own while the
/// rest ask for the whole job, all would get the whole job, and wrong sums. So we look for a
/// partial mesh among the compiled programs that are still alive.
void refuse_part_of_job(Communicator& job, std::optional<int> mesh) {
  if (!mesh || *mesh >= job.size()) return;
  const std::string reason =
      fmt::format("a program runs on {} of the {} processes", *mesh, job.size());
  job.abort(reason);
  fail(ErrorCode::invalid_argument, "{}. {}", reason, kWholeJob);
}

Handle split(int colour, int key) {
  return reinterpret_cast<Handle>(new Group(Group::made_by([&] {
    const auto mesh = python_exits ? std::nullopt : smallest_mesh();  // Not under our lock.
    const std::lock_guard lock(world_mutex);
    refuse_part_of_job(world.usable(), mesh);
    wait_for_whole_job(world.usable());
    return world.communicator.split(colour, key);
  })));
}

std::size_t checked(int count) {
  if (count >= 0) return count;
  fail(ErrorCode::invalid_argument,
       "XLA counts in 32 bits on this route, and the count has overflowed; cut the array into "
       "pieces below 2 GiB a device");
}

int guarded(auto action) {
  try {
    action();
    return kSuccess;
  } catch (const std::exception& error) {
    last_error = fmt::format("ringlet: {}", error.what());
    noted.clear();  // XLA will not wait for them.
    return kFailure;
  }
}

int run(Handle group, auto make_call) {
  return guarded([&] { group_of(group).usable().run(make_call()); });
}

// XLA waits right after it has posted its messages, on the same thread. Starting each message at
// once would only wake the progress thread for nothing.
int note(Handle group, auto make_call) {
  noted_on = group;
  return guarded([&] { noted.push_back(make_call()); });
}

int run_noted() {
  return guarded([] {
    if (!noted.empty()) group_of(noted_on).usable().run(noted);
    noted.clear();
  });
}

void start() {
  Group joined = Group::made_by(join_job);
  const std::lock_guard lock(world_mutex);
  world = std::move(joined);
}

// Computations may still run, and XLA frees communicators later. Ringlet closes at the very end.
void finalize() { python_exits = true; }

int rank_in(Handle group) {
  const Communicator& communicator = group_of(group).communicator;
  return communicator ? communicator.rank() : -1;
}

int size_of_group(Handle group) {
  const Communicator& communicator = group_of(group).communicator;
  return communicator ? communicator.size() : 0;
}

void release(Handle group) { delete &group_of(group); }

int run_allreduce(const void* input, void* output, int count, Handle type, Handle op,
                  Handle group) {
  return run(group, [&] {
    return allreduce(input, output, checked(count), named_by<DataType>(type), named_by<Op>(op));
  });
}

int run_all_gather(const void* input, void* output, int count, Handle type, Handle group) {
  return run(group,
             [&] { return all_gather(input, output, checked(count), named_by<DataType>(type)); });
}

int run_reduce_scatter(const void* input, void* output, int count, Handle type, Handle op,
                       Handle group) {
  return run(group, [&] {
    return reduce_scatter(input, output, checked(count), named_by<DataType>(type),
                          named_by<Op>(op));
  });
}

int note_send(const void* input, int count, Handle type, int to, int tag, Handle group) {
  return note(group,
              [&] { return send(input, checked(count), named_by<DataType>(type), to, tag); });
}

int note_receive(void* output, int count, Handle type, int from, int tag, Handle group) {
  return note(group,
              [&] { return receive(output, checked(count), named_by<DataType>(type), from, tag); });
}

}  // namespace

extern "C" RINGLET_EXPORT const Calls ringlet_jax_calls = {
    .init = start,
    .finalize = finalize,
    .last_error = [] { return last_error.c_str(); },
    .rank = rank_in,
    .size = size_of_group,
    .split = split,
    .free = release,
    .allreduce = run_allreduce,
    .all_gather = run_all_gather,
    .reduce_scatter = run_reduce_scatter,
    .send = note_send,
    .receive = note_receive,
    .wait = run_noted,
};

}  // namespace ringlet::jax
