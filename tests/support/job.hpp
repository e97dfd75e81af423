// Small jobs that a test starts for itself. The test process never calls the library, so it has
// one thread and can fork. A rank's failed expectations become its exit status.
#pragma once

#include <sys/mman.h>
#include <sys/types.h>

#include <atomic>
#include <filesystem>
#include <map>

#include "tests/support/trial.hpp"

namespace ringlet::test {

using Environment = std::map<std::string, std::string>;

/// What a rank does. Its environment leads init() to the others.
using Program = std::function<void(int rank)>;

struct JobShape {
  int size = 2;
  Environment environment = {};
  std::vector<int> hosts = {};  ///< Each rank's test host. Empty is the test's own.
};

class Job {
 public:
  Job(const JobShape& shape, const Program& program);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  /// Kills the ranks that are left.
  ~Job();

  void signal(int rank, int number) const;
  /// Waits for the ranks, other than the victims, and expects each to succeed before the deadline.
  void finish(const std::vector<int>& victims = {});

 private:
  std::vector<pid_t> pids_;  ///< Zero once reaped.
};

void run_job(const JobShape& shape, const Program& program);

/// Lets processes wait for each other without the library. Make it before the job.
class Latch {
 public:
  explicit Latch(int count = 1);
  Latch(const Latch&) = delete;
  Latch& operator=(const Latch&) = delete;
  ~Latch();

  void arrive() const { --*missing_; }
  bool is_open() const { return *missing_ <= 0; }
  void wait() const;
  void arrive_and_wait() const;

 private:
  std::atomic<int>* missing_;  ///< In shared memory. Every arriving process writes it.
};

void* map_shared(std::size_t bytes);

/// A value that a test shares with its ranks. Make it before the job.
template <class T>
std::shared_ptr<T> make_shared_by_processes() {
  return {new (map_shared(sizeof(T))) T(), [](T* value) { munmap(value, sizeof(T)); }};
}

/// An empty directory, removed with its contents.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

enum class Link { shm, ucx };
void PrintTo(Link link, std::ostream* out);

/// A test that runs once over shared memory and once over UCX.
class LinkTest : public testing::TestWithParam<Link> {
 protected:
  static JobShape ranks(int size, Environment environment = {});
};

#define OVER_BOTH_LINKS(Suite)                                             \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Link::shm, Link::ucx), \
                           testing::PrintToStringParamName())

/// The settings that force UCX over loopback, added to others.
Environment over_ucx(Environment environment = {});
/// A TCP port that nothing on this host listens on.
int free_port();
void set_variable(const std::string& name, const std::string& value);

}  // namespace ringlet::test
