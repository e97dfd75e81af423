// The docstrings that help() shows for the extension module. The stubs in ringlet/_core have the
// types, with short summaries for editors.
#pragma once

namespace ringlet::python::doc {

inline constexpr const char* kInit =
    R"(Joins a job, and returns the communicator of all its ranks.

- With no arguments, joins the processes that have the same RINGLET_RENDEZVOUS, or else the
  launcher's job. With neither, this process is the only rank.
- With `rank`, `size` and `rendezvous="host:port"`, joins the processes that name that address. Rank
  0 listens there.
- With `rank`, `size` and `store`, joins the processes that share the store. It needs `set(key,
  bytes)` and a `get(key)` that waits. Each init needs unused keys, as from a new
  torch.distributed.PrefixStore.

`name` appears in messages. `timeout` is the deadline of each call, and `peer_timeout` the silence
after which a rank is lost, both in seconds. With sums="invariant", a sum depends only on the ranks'
values, and lossy codecs are refused. RINGLET_TIMEOUT, RINGLET_PEER_TIMEOUT and RINGLET_SUMS
override these three.)";

inline constexpr const char* kAlgorithms =
    R"(The names that `algorithm=` accepts for a collective, such as "allreduce".)";
inline constexpr const char* kAllocate =
    R"(Returns an uncleared NumPy array of bytes, in memory that the host's other ranks read in
place.

This saves large calls a copy. For n floats, use `allocate(4 * n).view(np.float32)`.)";

inline constexpr const char* kTrimMemory =
    R"(Frees the library's idle buffers, and returns the number of bytes that it still holds.)";
inline constexpr const char* kCommunicator =
    R"(A fixed set of ranks, which all make the same collectives in the same order.

An array is anything in host memory with the buffer protocol or DLPack: NumPy, torch, JAX, bytes or
array.array. Its elements may be booleans, integers of 8 to 64 bits, f16, bf16 (in NumPy, from
ml_dtypes), f32, f64, c64 or c128.

- An array counts as flat, in row-major order. Only its type and its number of elements matter.
- A contiguous array is used in place. A strided or misaligned one goes through a copy, and its gaps
  are not touched.
- A read-only array, and so any JAX array, can be an input but not an output.
- Pass a torch tensor that requires a gradient as `x.detach()`.

The collectives share these arguments:

- `op`: sum, product, min, max, avg, scaled_sum (the sum times `scale`), logical_and, logical_or,
  logical_xor, bit_and, bit_or or bit_xor.
- `counts`: the number of elements in each rank's block. Without it, blocks are equal.
- `algorithm`: one of `ringlet.algorithms(collective)`. By default Ringlet chooses.
- `codec` and `seed`: the same on all ranks. A codec is a text such as "int8" or "topk:ratio=0.01".
- `feedback`: an ErrorFeedback, which keeps what the codec drops for the next call.

Waits release the GIL, and run signal handlers within about 50 ms. If a handler raises, as Ctrl-C's
does, the communicator is aborted and the other ranks get Aborted.

A `with` block closes the communicator. If the block raised anything but sys.exit(0), it aborts the
communicator first, so that no other rank waits in vain. Prefer that to a `finally` clause, where
close() would wait for the calls under way.)";

inline constexpr const char* kCalls =
    R"(The collectives and messages of a Communicator, whose help describes their arguments.)";
inline constexpr const char* kStart =
    R"(The same calls, returning a Request at once: `request = comm.start.allreduce(x)`.)";
inline constexpr const char* kPrepare =
    R"(The same calls, checked and planned once for many runs. Each returns a Persistent.)";
inline constexpr const char* kHostOf =
    R"(The number of a rank's host. Ranks with the same number share memory.)";
inline constexpr const char* kSplit =
    R"(Collective. Ranks of one colour form a communicator, ordered by key and then by rank.

A rank that passes the colour None gets None.)";

inline constexpr const char* kDuplicate =
    R"(Collective. Returns a new communicator with the same ranks.)";
inline constexpr const char* kSubset =
    R"(Returns a communicator in which members[i] is rank i. It sends nothing.

Only the members call it, all with the same list and tag.)";

inline constexpr const char* kParentRanks =
    R"(For each rank, its rank in the communicator that this one was made from.)";
inline constexpr const char* kAgree =
    R"(Collective, also after a failure. Returns whether all ranks that go on passed a true value.
)";

inline constexpr const char* kShrink =
    R"(Collective, also after a failure. Returns a communicator of the survivors, in their old
order.)";

inline constexpr const char* kAbort =
    R"(Fails the communicator on all ranks, which raise Aborted with this reason.)";
inline constexpr const char* kClose =
    R"(Finishes the calls under way, and raises any failure that no call has reported.)";
inline constexpr const char* kBarrier = R"(Returns once all ranks have made the call.)";
inline constexpr const char* kAllreduce =
    R"(Combines all ranks' `x` by `op`. The result replaces `x`, unless there is an `out`.)";
inline constexpr const char* kReduce = R"(Like allreduce, but only the root gets the result.)";
inline constexpr const char* kReduceScatter =
    R"(Combines block r of all ranks' `x` into rank r's `out`.)";
inline constexpr const char* kBroadcast =
    R"(Copies the root's `x` into every other rank's. A codec rounds the root's own values too.)";
inline constexpr const char* kAllGather = R"(Rank r's `x` becomes block r of every rank's `out`.)";
inline constexpr const char* kAllToAll =
    R"(Block s of rank r becomes block r of rank s, in place unless there is an `out`.

For unequal blocks, pass both `send_counts` and `receive_counts`.)";

inline constexpr const char* kGather =
    R"(Rank r's `x` becomes block r of the root's `out`. Other ranks may pass None as `out`.)";
inline constexpr const char* kScatter =
    R"(Block r of the root's `x` becomes rank r's `out`. Other ranks may pass None as `x`.)";
inline constexpr const char* kPermute =
    R"(Sends rank r's `x` to rank destinations[r], or nowhere if that is None.

The result replaces `x`, unless there is an `out`. A rank that nobody sends to gets zeros.)";

inline constexpr const char* kSend =
    R"(Sends `x` to one rank. The call may wait for the matching receive.)";
inline constexpr const char* kReceive =
    R"(Receives one message, which may be shorter than `out`, and returns its Status.

None matches any source or tag.)";

inline constexpr const char* kStatus =
    R"(The `source`, `tag` and size in `bytes` of a received message.)";
inline constexpr const char* kPersistent =
    R"(A call from `comm.prepare`, which is checked and planned once.

`run()` makes the call with what its arrays hold at that time. `start()` does the same in the
background, and returns a Request. The arrays must be contiguous and aligned.)";

inline constexpr const char* kRequest =
    R"(A call from `comm.start`, which goes on in the background.

Leave its arrays alone until `wait()` has returned, or `wait_for()` has returned True. A request
keeps its arrays alive, so dropping it waits for the call, or withdraws an unmatched receive.

If the program ends first, unmatched receives are withdrawn. What happens to other calls, and to an
Aggregator's, depends on how it ends:

- At its last line, or by sys.exit(0): the calls are finished before the process ends.
- By sys.exit with another status: the other ranks get PeerLost when the process ends.
- By an uncaught exception, such as Ctrl-C's: the other ranks get Aborted at once, before threads
  are joined and atexit functions run. Communicators without such calls stay usable. An Aggregator's
  peers get PeerLost when the process ends.

A daemon thread that is inside a call never returns from it, and does not change the exit status.
)";

inline constexpr const char* kWait =
    R"(Waits for the call, and raises its error if it failed. Returns the Status of a receive.)";
inline constexpr const char* kWaitFor =
    R"(Returns True once the call has ended, or False if the time runs out first.

After False, the call goes on. Pass 0 to test without waiting.)";

inline constexpr const char* kErrorFeedback =
    R"(The residual of one tensor on this rank: what codecs have dropped, to be sent later.

Pass it as `feedback=` to each allreduce or reduce_scatter of that tensor. A call that fails, or
whose result is not finite, leaves it unchanged. Its `size` is 0 until the first call.

- `residual()` returns a flat copy, and `set_residual()` takes finite f32 values.
- `undo()` goes back to the state before the latest call, so that a step can be repeated.
- `save()` returns bytes for `restore()`, which changes nothing if it refuses them. Pickling works
  too.)";

inline constexpr const char* kCounter =
    R"(A total. What a process has added still counts after the process ends.

`add` raises InvalidArgument if the amount is negative or not finite.)";

inline constexpr const char* kGauge =
    R"(A level. The host's value is the sum over the living processes.)";
inline constexpr const char* kHistogram =
    R"(Counts each value under the first of up to 62 rising `bounds` that it does not exceed.)";
inline constexpr const char* kSetJob =
    R"(Names the job, whose processes are added up. The default is the first communicator's id.)";
inline constexpr const char* kJob = R"(The name of this process's job.)";
inline constexpr const char* kText =
    R"(The metrics of all this user's jobs on the host, in Prometheus's text format.)";
inline constexpr const char* kEstimate =
    R"(The predicted `seconds` of a call by one `algorithm`.

The parts of that time overlap, so they do not add up to it: `path_seconds` is the chain of messages
that data waits for, `cpu_seconds` the busiest CPU, and `wire_seconds` the busiest link.)";

inline constexpr const char* kCluster =
    R"(Predicts the time of calls, in seconds, on a communicator's cluster or on an imagined one.

In an imagined cluster, ranks fill the hosts in order, and hosts fill the slices. `hosts` counts
those of all slices. `pod` is a slice's shape in chips, such as "4x4". `topology` and `profile` are
paths of files, and `machine` describes a host in hwloc's synthetic notation.

- `estimate()` lists a call's algorithms, quickest first. If the call has a block for each rank,
  `count` is the length of one block.
- `lower_bound()` is the time that no algorithm can beat.
- `exchange_time()` takes transfers (from, to, bytes) that all start together.
- `copy_time()` is for a local copy of bytes that lie in contiguous runs of `run_bytes`.
- `subset()` is the cluster of some ranks. With `alongside`, the other ranks make similar calls at
  the same time, and take their share of the links.)";

inline constexpr const char* kMesh =
    R"(A grid of distinct device ids, row-major over `shape`. With a communicator, the ids are
ranks.

`groups(axes)` lists the sets of devices that differ only along those axes. `communicator(comm,
axes)` returns this rank's group, or None outside the mesh, and sends nothing.)";

inline constexpr const char* kHybridMesh =
    R"(Returns a mesh whose axis k spans dcn[k] slices, and ici[k] devices within each slice.

The order is PyTorch/XLA's. `devices` is a Communicator, a Cluster, or a list of (id, slice, (x, y,
z)).)";

inline constexpr const char* kSharding =
    R"(How a tensor is split over a mesh.

`spec` has an entry for each dimension: None, an axis, or a list of axes. Unused axes replicate the
tensor. Along the `partial` axes, devices hold terms whose sum is the tensor. `uneven` is "xla" or
"dtensor", and says whose rule cuts a length that does not divide evenly.

- `slices(shape)` gives each device's start and stop in each dimension.
- `local_shape(shape, device)` is the shape of one shard, or (0,) outside the mesh.
- `replication_groups()` lists the sets of devices that hold the same data. `replicas(comm)` is the
  communicator of this rank's set, over which its shard's gradient is reduced.
- `hlo()` and `shardy()` give XLA's and Shardy's text, and `from_hlo()` reads either. Its numbers
  are positions in the mesh, as in JAX, or device ids with `ids=True`. Text without tiles needs
  `ndim`. If no spec on `mesh` fits the text, the result has a mesh of its own.)";

inline constexpr const char* kNormaliseHlo =
    R"(Checks any of XLA's sharding texts, including tuples, and returns its normal form.)";
inline constexpr const char* kMove =
    R"(One step of a Reshard: its `kind`, mesh `axes`, `result` sharding and predicted `seconds`.

The kinds are slice, all_gather, all_to_all, reduce_scatter, allreduce, permute and exchange.)";

inline constexpr const char* kReshard =
    R"(A change of sharding, planned once and run many times. All of `comm`'s ranks take part.

`shape` is the whole tensor's. `dtype` is a name such as "f32", or an array of that type. `run(x,
out)` takes this rank's shards, of `input_shape` and `output_shape`. A rank outside a mesh passes an
empty array.)";

inline constexpr const char* kPlanReshard =
    R"(Returns the moves that a Reshard would make. It sends nothing, and also takes a Cluster.)";
inline constexpr const char* kParallelism =
    R"(A `mesh` with the axes "data", "pipeline" and "model", as chosen by parallelize.

`seconds` is the predicted time of a step, and `memory_bytes` the predicted use of one device.)";

inline constexpr const char* kParallelize =
    R"(Divides the ranks of a Communicator or Cluster among data, pipeline and model parallelism.

`data`, `pipeline` and `model` are the sizes of those axes, and 0 leaves one open. The schemes:

- "data", "model" or "pipeline": that axis has all the ranks.
- "hybrid": the given sizes. Left open, "model" is a host and "data" takes the rest.
- "adaptive": the open sizes are those of the quickest step that fits `memory_limit`.

The other arguments describe a training step. `activation_bytes` is what one layer hands to the
next, and `saved_bytes` what it keeps for the backward pass. `compute_seconds` and `memory_limit`
are for one device. The axis with the most traffic gets the fastest links.)";

}  // namespace ringlet::python::doc
