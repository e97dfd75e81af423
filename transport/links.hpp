// All that the run time needs of the world outside its process. A simulator can stand in for it.
#pragma once

#include "base/settings.hpp"
#include "shm/doorbell.hpp"
#include "transport/link.hpp"

namespace ringlet {

/// Carries control messages, as bytes in order. It never blocks, and the control lock guards it.
/// Within a host it goes both ways. Between hosts only the process that began it writes.
class Stream {
 public:
  enum class State : std::uint8_t {
    connecting,
    open,
    refused,  ///< Nobody is there.
    broken,   ///< This proves nothing. It is also what the other end sees when we destroy ours.
    ended,    ///< The writer's process has ended, and had vouched for the stream.
  };

  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  /// Returns how many bytes it took.
  virtual std::size_t write(std::string_view bytes) = 0;
  /// Appends what has arrived. Only a `thorough` read, a system call, finds that a neighbour ended.
  virtual State read(std::string& bytes, bool thorough) = 0;
  /// Marks whether the stream holds all that the reader must know if this process dies now. Only
  /// the end of a stream that is vouched for proves a death.
  virtual void vouch(bool is_complete) = 0;
  /// For an open stream between hosts: its round trip, and the extra time that it takes to make new
  /// streams in both directions.
  virtual std::chrono::microseconds round_trip() const { return {}; }
  virtual Duration time_to_set_up() const { return {}; }
};

/// Begins a stream to one process, which breaks if bytes go unacknowledged for `patience`. It
/// throws if this process is short of descriptors.
using Dial = std::function<std::unique_ptr<Stream>(Duration patience)>;

/// What a link sees of the run time's workers.
class WorkerPool {
 public:
  using Task = std::function<void(std::size_t index)>;

  virtual std::size_t size() const = 0;
  /// Runs the task for each index below `count`. It returns, or throws, once no task is running.
  virtual void run(std::size_t count, const Task& task) = 0;

 protected:
  ~WorkerPool() = default;
};

struct TcpCounts {
  double bytes = 0;  ///< That were acknowledged.
  double packets = 0;
  double resent = 0;
  double backlog = 0;  ///< Seconds with data on its way.
};

/// What the process's connections to one other host have done.
struct HostLink {
  ProcessId process = 0;  ///< Any on that host.
  TcpCounts counts = {};
  double round_trip = 0;  ///< In seconds.
};

class Links {
 public:
  Links() = default;
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;
  virtual ~Links() = default;

  /// Rung whenever there is news for a thread that waits for data.
  virtual Doorbell& bell() = 0;

  // These need the data lock.

  /// Moves the links between hosts. Unless `thorough`, it may skip idle ones. True if anything
  /// happened.
  virtual bool progress(bool thorough) = 0;
  /// Arranges for the bell to ring at the next event of a link between hosts. False if there is
  /// work to do first.
  virtual bool arm() = 0;
  /// Takes back all that a communicator has lent. The memory may then change.
  virtual void revoke_loans(std::uint64_t id) = 0;
  /// At exit. It ends the links between hosts.
  virtual void close() = 0;

  // These never touch the data lock.

  /// A stream that another host has begun, or null. It throws as Dial does.
  virtual std::unique_ptr<Stream> accept() = 0;
  /// For the control thread. Returns when a stream between hosts has news, or the time is up.
  virtual void wait(Duration time) = 0;
  /// A stream from `ringlet doctor`, which goes both ways, or null.
  virtual std::unique_ptr<Stream> accept_doctor() { return nullptr; }
  /// Where a doctor on another host can call, or empty.
  virtual std::string address() { return {}; }
  /// For the ticker: `sample` reads the TCP counters of the links to other hosts, and
  /// `take_samples` returns their sums since its last call.
  virtual void sample(double /*seconds_since_last*/) {}
  virtual std::vector<HostLink> take_samples() { return {}; }

  WorkerPool* workers = nullptr;
};

}  // namespace ringlet
