// Ringlet: collective communication for multi-host training.
//
//   ringlet::Communicator world = ringlet::init();
//   world.run(ringlet::allreduce(x, x, n, ringlet::DataType::f32, ringlet::Op::average));
//
// Failures are thrown as ringlet::Error.
//
// Ringlet installs no signal handler, and never exits or aborts. The child of a fork cannot use its
// parent's communicators, and does not disturb them.
//
// Exit closes the communicators, and waits until the other ranks have this rank's data. With status
// 0 it first finishes the collectives and sends that were started, so their buffers must still
// exist. With another status those calls fail on all ranks at once. So do the calls of a
// communicator on which another thread is in a blocking collective or send.
//
// A name that the headers only declare, such as Context, is not public.
#pragma once

#include <ringlet/call.hpp>
#include <ringlet/types.hpp>

#include <chrono>
#include <functional>
#include <memory>

namespace ringlet {

class Context;
struct Batch;

/// The message that a receive matched. For a list of calls, it describes the last receive.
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

/// A handle to non-blocking calls. Their buffers belong to the library until the request has ended.
class RINGLET_EXPORT Request {
 public:
  Request() = default;
  Request(Request&& other) noexcept = default;
  Request& operator=(Request&& other) noexcept;
  /// Withdraws receives that have not matched, and waits for the rest. Errors are not reported.
  ~Request();

  /// Returns when the calls have ended and the callback has returned.
  Status wait();
  /// As wait, but returns false if the time runs out first; the calls then go on. A time of zero
  /// polls without blocking.
  bool wait_for(std::chrono::nanoseconds time);
  /// Lets the calls run on without this handle, which becomes empty. Use a callback to learn when
  /// the buffers are free again.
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
  /// Each run or start counts as issuing the calls again. Only one thread at a time may use a
  /// Persistent.
  Status run();
  [[nodiscard]] Request start(Callback callback = {});

 private:
  friend class Communicator;
  explicit Persistent(std::shared_ptr<Batch> batch) : batch_(std::move(batch)) {}
  std::shared_ptr<Batch> batch_;
};

/// A fixed set of ranks. All of them must issue the same collectives in the same order, and the
/// collectives run in that order. Any thread may call.
///
/// Communicators do not block one another, with one exception: a stopped process may hold a
/// neighbour's staging memory, and so stall that neighbour's other communicators.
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
  /// The bytes that this rank has sent to and received from other ranks on this communicator so
  /// far. They are counted even with RINGLET_METRICS=off.
  Traffic traffic() const;

  /// Blocks until this rank's part is done. Given a list, it checks all calls before any begins,
  /// and the sends and receives proceed concurrently.
  Status run(const Call& call) { return run_one_sized(&call, sizeof call); }
  Status run(std::span<const Call> calls) { return run_sized(SizedInput::of(calls)); }

  /// Returns at once. A progress thread carries the calls on while the caller computes.
  [[nodiscard]] Request start(const Call& call, Callback callback = {}) {
    return start_sized(SizedInput::of(call), std::move(callback));
  }
  [[nodiscard]] Request start(std::span<const Call> calls, Callback callback = {}) {
    return start_sized(SizedInput::of(calls), std::move(callback));
  }

  /// Checks and plans calls for repeated use, without communicating.
  Persistent prepare(const Call& call) { return prepare_sized(SizedInput::of(call)); }
  Persistent prepare(std::span<const Call> calls) { return prepare_sized(SizedInput::of(calls)); }

  /// The name of the algorithm that would run this call. Its buffers are not looked at.
  std::string_view algorithm_for(const Call& call) {
    return algorithm_for_sized(SizedInput::of(call));
  }

  /// Collective. Ranks of one colour form a communicator, ordered by key and then by rank.
  /// A negative colour gives an empty handle.
  Communicator split(int colour, int key = 0);
  /// Makes another communicator of the same ranks. All ranks must call it, but it sends nothing.
  Communicator duplicate();
  /// Makes a communicator in which members[i] becomes rank i. Only the members call it, all with
  /// the same list, and it sends nothing. If one list is used several times with one tag, the
  /// communicators are matched across ranks in the order that they were made.
  Communicator subset(std::span<const int> members, std::uint64_t tag = 0);
  /// The same, with a name for error messages and logs.
  Communicator subset(std::span<const int> members, std::uint64_t tag, std::string name);

  /// Maps each rank to its rank in the communicator that this one was made from. Without such a
  /// parent, each rank maps to itself.
  std::vector<int> parent_ranks() const;

  /// A collective vote, which also works on a failed communicator. All ranks that go on get the
  /// same result: true if each of them passed true. A rank that must not go on gets
  /// ErrorCode::outcome_unknown.
  bool agree(bool yes);
  /// As agree, but the ranks that go on get a new communicator of them all, in their old order. If
  /// another rank is lost at the last moment, the new communicator fails too; shrink it again.
  Communicator shrink();

  /// Sets the deadline of this rank's later calls, in place of Options::timeout, without
  /// communicating. Communicators made from this one afterwards inherit the deadline. Zero is no
  /// limit, and RINGLET_TIMEOUT wins if it is set.
  void set_timeout(std::chrono::milliseconds timeout);
  /// Fails the communicator on all ranks, and with it the calls under way. Any thread may call.
  void abort(std::string_view reason);
  /// Finishes the calls under way, and waits until the peers that this rank talked to have finished
  /// them too. Throws any failure that no call has reported yet. The handle becomes empty.
  ///
  /// Another thread may be using the communicator. That thread's collectives are finished, its
  /// receives are withdrawn, and its next call is refused.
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

/// The options of init. A communicator inherits those of its parent.
struct Options {
  std::string name = "world";  ///< Shown in error messages and logs.
  /// Defaults for RINGLET_TIMEOUT and RINGLET_PEER_TIMEOUT, which win if set. Zero is no limit.
  std::chrono::milliseconds timeout = std::chrono::minutes(30);
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(30);
  /// Called periodically by a thread that waits, for example to check for an interrupt. If the
  /// function throws, the communicator is aborted and the exception passes on to the caller.
  std::function<void()> while_waiting = {};
  /// The default for RINGLET_SUMS. An invariant sum depends only on the ranks' values: ranks 0 and
  /// 1 are added, ranks 2 and 3, then those pairs, and so on. Allreduce, reduce and reduce_scatter
  /// then agree, whatever the buffer's size or the ranks' placement. Only algorithms that keep this
  /// order run, whichever is asked for. Lossy codecs and SparseLoCo are refused, and the codec
  /// "auto" picks none.
  enum class Sums : std::uint64_t { fastest, invariant };
  Sums sums = Sums::fastest;
};

/// A key-value store that the ranks share. `get` must block until its key is set. Each init needs
/// unused keys, so give each its own prefix. Ringlet cannot interrupt `get`, so the store needs its
/// own timeout. If `get` throws on rank 0, the waiting ranks are told whose data was missing.
struct Store {
  std::function<void(const std::string& key, const std::string& value)> set;
  std::function<std::string(const std::string& key)> get;
};

}  // namespace RINGLET_INPUTS

/// Gathers `bytes` from every rank into `all`, in rank order, as MPI_Allgather does.
using AllGather = std::function<void(const void* mine, void* all, std::size_t bytes)>;

// Programs call the inline init functions below, which call these. See <ringlet/sized.hpp>.
RINGLET_EXPORT Communicator init_sized(SizedInput options);
RINGLET_EXPORT Communicator init_sized(int rank, int size, std::string_view rendezvous,
                                       SizedInput options);
RINGLET_EXPORT Communicator init_sized(int rank, int size, const AllGather& all_gather,
                                       SizedInput options);
RINGLET_EXPORT Communicator init_sized(int rank, int size, SizedInput store, SizedInput options);

/// Joins the job, and returns the communicator of all its ranks. The ranks meet at
/// RINGLET_RENDEZVOUS if it is set, or else through the innermost launcher. With neither, the
/// process is a job of one rank. A launcher that cannot be reached is an error. MPI_Init is not
/// needed, and does no harm.
///
/// A process may call any form of init many times, with any members. Its communicators share their
/// connections and shared memory.
inline Communicator init(const Options& options = {}) {
  return init_sized(SizedInput::of(options));
}

/// Joins the ranks that name the same "host:port", where rank 0 listens. After a loss, the
/// survivors can call it again together with a new or expelled process. If start-up fails before
/// all ranks have arrived, rank 0 stays for up to 5 s to tell them the cause.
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

/// Allocates memory that ranks on the same host read in place, which saves large calls a copy.
/// Ranks need not agree on using it. The buffer is aligned to 64 bytes. The child of a fork may see
/// its parent's later writes to the buffer.
///
/// These buffers leave a quarter of /dev/shm free, or 64 MB if that is less. Beyond that, allocate
/// returns ordinary private memory.
RINGLET_EXPORT void* allocate(std::size_t bytes);
RINGLET_EXPORT void deallocate(void* buffer) noexcept;

/// Frees the staging and scratch memory that is idle, down to RINGLET_MEMORY's reserve. Returns the
/// bytes still held. Plans, a sparse allreduce's lists of entries, and the state of aggregation and
/// resharding come from the C++ heap, so neither this function nor RINGLET_MEMORY governs them.
RINGLET_EXPORT std::size_t trim_memory();

/// The names that Call::algorithm and RINGLET_ALGORITHM accept for a collective.
RINGLET_EXPORT std::vector<std::string_view> algorithms(Collective collective);

RINGLET_EXPORT std::string_view version();

/// Replaces the sink of log lines, for the whole process. An empty one restores stderr.
/// A sink may be called from any thread, and must not call Ringlet.
RINGLET_EXPORT void set_log_sink(std::function<void(LogLevel, std::string_view line)> sink);

}  // namespace ringlet
