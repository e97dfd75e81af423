// Ringlet: collective communication for multi-host training.
//
//   ringlet::Communicator world = ringlet::init();
//   world.run(ringlet::allreduce(x, x, n, ringlet::DataType::f32, ringlet::Op::average));
//
// Failures are thrown as ringlet::Error.
#pragma once

#include <ringlet/call.hpp>
#include <ringlet/types.hpp>

#include <chrono>
#include <functional>
#include <memory>

namespace ringlet {

class Context;
struct Batch;

/// What a receive matched. Of several calls started as one, the last receive's.
struct Status {
  int source = kNobody;
  std::int64_t tag = 0;
  std::size_t bytes = 0;
};

/// Bytes of payload, after any codec, without headers or control messages.
struct Traffic {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};

/// Runs once, on the progress thread, when a request ends. The error is null on success.
using Callback = std::function<void(const Error* error)>;

/// Calls under way. Their buffers belong to the library until the request has ended.
class RINGLET_EXPORT Request {
 public:
  Request() = default;
  Request(Request&& other) noexcept = default;
  Request& operator=(Request&& other) noexcept;
  /// Withdraws receives that have not matched, and waits for the rest. Errors are not reported.
  ~Request();

  /// Returns when the calls have ended and the callback has returned.
  Status wait();
  /// As wait, but false if the time runs out first. The calls then go on. Zero only tests.
  bool wait_for(std::chrono::nanoseconds time);
  /// Lets the calls run on without this handle, which becomes empty. Pair it with a callback.
  void detach();

 private:
  friend class Communicator;
  friend class Persistent;
  explicit Request(std::shared_ptr<Batch> batch) : batch_(std::move(batch)) {}
  std::shared_ptr<Batch> batch_;
};

/// Calls that are checked and planned once, and started many times on the same buffers.
class RINGLET_EXPORT Persistent {
 public:
  /// Each run or start is as if the calls were issued anew. One thread at a time may use it.
  Status run();
  [[nodiscard]] Request start(Callback callback = {});

 private:
  friend class Communicator;
  explicit Persistent(std::shared_ptr<Batch> batch) : batch_(std::move(batch)) {}
  std::shared_ptr<Batch> batch_;
};

/// A numbered set of processes. All of them issue its collectives in the same order, and they run
/// in that order. Any thread may call; communicators never block one another.
class RINGLET_EXPORT Communicator {
 public:
  /// An empty handle.
  Communicator() = default;
  explicit Communicator(std::shared_ptr<Context> context) : context_(std::move(context)) {}
  Communicator(Communicator&& other) noexcept = default;
  Communicator& operator=(Communicator&& other) noexcept;
  /// Closes in the background, and logs a mismatch as a warning. The process's exit waits for it.
  ~Communicator();
  explicit operator bool() const { return context_ != nullptr; }

  int rank() const;
  int size() const;
  /// Ranks with the same host number share memory. Hosts count from 0, by their lowest rank.
  int host_of(int rank) const;
  /// What this rank's calls on it have sent to other ranks and received from them so far.
  Traffic traffic() const;

  /// Blocks until this rank's part is done. Of several calls, all are checked before any begins,
  /// and sends and receives proceed side by side.
  Status run(const Call& call) { return run_one_sized(&call, sizeof call); }
  Status run(std::span<const Call> calls) { return run_sized(SizedInput::of(calls)); }

  /// Returns at once. A progress thread carries the calls on while the caller computes.
  [[nodiscard]] Request start(const Call& call, Callback callback = {}) {
    return start_sized(SizedInput::of(call), std::move(callback));
  }
  [[nodiscard]] Request start(std::span<const Call> calls, Callback callback = {}) {
    return start_sized(SizedInput::of(calls), std::move(callback));
  }

  /// Local: it sends nothing.
  Persistent prepare(const Call& call) { return prepare_sized(SizedInput::of(call)); }
  Persistent prepare(std::span<const Call> calls) { return prepare_sized(SizedInput::of(calls)); }

  /// The name of the algorithm that would run this call. Its buffers are not looked at.
  std::string_view algorithm_for(const Call& call) {
    return algorithm_for_sized(SizedInput::of(call));
  }

  /// Collective. Ranks of one colour form a communicator, ordered by key and then by rank.
  /// A negative colour gives an empty handle.
  Communicator split(int colour, int key = 0);
  /// Called by all ranks. It sends nothing.
  Communicator duplicate();
  /// Called by the members alone, with the same list; members[i] becomes rank i. It sends nothing.
  /// Communicators with equal lists pair up in the order made, separately for each tag.
  Communicator subset(std::span<const int> members, std::uint64_t tag = 0);
  /// The same, with a name for messages.
  Communicator subset(std::span<const int> members, std::uint64_t tag, std::string name);

  /// For each rank, its rank in the communicator that this one was made from, or else itself.
  std::vector<int> parent_ranks() const;

  /// Collective, also on a failed communicator. All ranks that go on get one verdict: whether each
  /// of them passed true. A rank that must not go on gets ErrorCode::outcome_unknown.
  bool agree(bool yes);
  /// As agree, but the ranks that go on get a new communicator of them all, in their old order.
  /// A rank that is lost at the last moment fails that one in turn.
  Communicator shrink();

  /// Local. The deadline of this rank's calls from now on, in place of Options::timeout.
  /// Communicators that are made from it later inherit that. Zero is no limit, and RINGLET_TIMEOUT
  /// wins if it is set.
  void set_timeout(std::chrono::milliseconds timeout);
  /// Fails the communicator on all ranks, and with it the calls under way. Any thread may call.
  void abort(std::string_view reason);
  /// Finishes the calls under way, and waits until the ranks that it talked to have finished them
  /// too. Throws a failure that no call has reported. The handle becomes empty.
  void close();

 private:
  friend class Cluster;
  friend class FailureScope;
  friend class Peers;
  /// The hot path takes no SizedInput, so that its arguments travel in registers.
  Status run_one_sized(const void* call, std::size_t size);
  Status run_sized(SizedInput calls);
  Request start_sized(SizedInput calls, Callback callback);
  Persistent prepare_sized(SizedInput calls);
  std::string_view algorithm_for_sized(SizedInput call);
  Context& context() const;
  std::shared_ptr<Context> context_;
};

inline namespace RINGLET_INPUTS {

/// What a program or a binding chooses. Communicators inherit their parent's.
struct Options {
  std::string name = "world";  ///< For messages.
  /// Defaults for RINGLET_TIMEOUT and RINGLET_PEER_TIMEOUT, which win if set. Zero is no limit.
  std::chrono::milliseconds timeout = std::chrono::minutes(30);
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(30);
  /// Called now and then by a thread that waits. If it throws, the communicator is aborted and the
  /// exception passes on to the caller.
  std::function<void()> while_waiting = {};
  /// The default for RINGLET_SUMS. An invariant sum depends only on the ranks' values.
  enum class Sums : std::uint64_t { fastest, invariant };
  Sums sums = Sums::fastest;
};

/// A key-value store that the ranks share. `get` waits for its key. Each init needs unused keys.
struct Store {
  std::function<void(const std::string& key, const std::string& value)> set;
  std::function<std::string(const std::string& key)> get;
};

}  // namespace RINGLET_INPUTS

/// Gathers `bytes` from every rank into `all`, in rank order, as MPI_Allgather does.
using AllGather = std::function<void(const void* mine, void* all, std::size_t bytes)>;

// What the inline functions named init call.
RINGLET_EXPORT Communicator init_sized(SizedInput options);
RINGLET_EXPORT Communicator init_sized(int rank, int size, std::string_view rendezvous,
                                       SizedInput options);
RINGLET_EXPORT Communicator init_sized(int rank, int size, const AllGather& all_gather,
                                       SizedInput options);
RINGLET_EXPORT Communicator init_sized(int rank, int size, SizedInput store, SizedInput options);

/// Joins the job: by RINGLET_RENDEZVOUS if set, else by the launcher, else alone as one rank.
inline Communicator init(const Options& options = {}) {
  return init_sized(SizedInput::of(options));
}

/// Joins those that name the same "host:port", where rank 0 listens. Like every init, it can be
/// called again: by survivors and a process that is new or was expelled, for one.
inline Communicator init(int rank, int size, std::string_view rendezvous,
                         const Options& options = {}) {
  return init_sized(rank, size, rendezvous, SizedInput::of(options));
}

/// Joins through an all-gather that the program already has.
inline Communicator init(int rank, int size, const AllGather& all_gather,
                         const Options& options = {}) {
  return init_sized(rank, size, all_gather, SizedInput::of(options));
}

/// Joins through a key-value store.
inline Communicator init(int rank, int size, const Store& store, const Options& options = {}) {
  return init_sized(rank, size, SizedInput::of(store), SizedInput::of(options));
}

/// Memory that ranks on the same host read in place, which saves large calls a copy. Ranks need not
/// agree on using it. It is aligned to 64 bytes, and is private memory where /dev/shm has no room.
/// The child of a fork may see its parent's later writes to it.
RINGLET_EXPORT void* allocate(std::size_t bytes);
RINGLET_EXPORT void deallocate(void* buffer) noexcept;

/// Gives back the staging and scratch memory that is idle, down to RINGLET_MEMORY's reserve.
/// Returns the bytes still held.
RINGLET_EXPORT std::size_t trim_memory();

/// The names that Call::algorithm and RINGLET_ALGORITHM accept for a collective.
RINGLET_EXPORT std::vector<std::string_view> algorithms(Collective collective);

RINGLET_EXPORT std::string_view version();

/// Replaces the sink of log lines, for the whole process. An empty one restores stderr.
/// A sink may be called from any thread, and must not call Ringlet.
RINGLET_EXPORT void set_log_sink(std::function<void(LogLevel, std::string_view line)> sink);

}  // namespace ringlet
