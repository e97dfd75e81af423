// A named piece of POSIX shared memory: a file /dev/shm/ringlet-*, with mode 0600. Other processes
// can tell whether its owner lives. A killed owner's segment is removed by its neighbours, or by
// the next process to start.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "base/descriptor.hpp"

namespace ringlet {

/// The owner holds a lock on the file, which the kernel drops however the process ends.
/// Process ids play no part, since they are reused and differ between containers.
class Segment {
 public:
  /// Null on failure. No memory is reserved yet.
  static std::unique_ptr<Segment> create(std::uint64_t id, std::size_t bytes);
  /// Null if there is no such segment of that size here.
  static std::unique_ptr<Segment> open(std::uint64_t id, std::size_t bytes);
  /// Removes the segments of this user's dead processes.
  static void reclaim();
  /// The size of the file system that holds segments, and its free part.
  static std::size_t capacity();
  static std::size_t room();

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  std::byte* data() const { return data_; }
  /// Backs a range with memory. Touching a range that is not reserved can raise SIGBUS.
  [[nodiscard]] bool reserve(const void* start, std::size_t bytes);
  bool owner_lives() const;
  /// Removes the name. Mappings stay valid.
  void unlink() const;
  /// For the child of a fork, which must not make its parent look alive.
  void disown() { lock_ = {}; }
  /// From now on, this process's writes stay its own.
  void make_private();

 private:
  Segment(std::string name, Descriptor file, std::byte* data, std::size_t bytes)
      : name_(std::move(name)), file_(std::move(file)), data_(data), bytes_(bytes) {}

  std::string name_;
  Descriptor file_;
  Descriptor lock_;  // The owner's. Opened apart from file_, which a mapping keeps open.
  std::byte* data_;
  std::size_t bytes_;
};

}  // namespace ringlet
