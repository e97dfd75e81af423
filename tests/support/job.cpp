#include "tests/support/job.hpp"

#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "tests/support/hosts.hpp"

namespace ringlet::test {
namespace {

// Well under the default peer timeout, so that a loss noticed only by silence fails a test.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr auto kDeadline = 100s;  // Only the build without sanitizers checks that.
#else
constexpr auto kDeadline = 25s;
#endif

[[noreturn]] void become_rank(int rank, const JobShape& shape, int port, const Program& program) {
  SCOPED_TRACE("rank " + std::to_string(rank));
  try {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!shape.hosts.empty()) enter_host(shape.hosts[rank]);
    const std::string meeting = shape.hosts.empty() ? "127.0.0.1" : address_of(shape.hosts[0]);
    set_variable("RINGLET_RENDEZVOUS", meeting + ":" + std::to_string(port));
    set_variable("RINGLET_RANK", std::to_string(rank));
    set_variable("RINGLET_SIZE", std::to_string(shape.size));
    if (!has_test_hosts()) set_variable("RINGLET_INTERFACE", "lo");
    for (const auto& [name, value] : shape.environment) set_variable(name, value);
    program(rank);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "uncaught: " << error.what();
  }
  std::exit(testing::Test::HasFailure() ? 1 : 0);  // Not _exit: the library has work to do at exit.
}

}  // namespace

Job::Job(const JobShape& shape, const Program& program) {
  const int port = free_port();
  std::fflush(nullptr);
  for (int rank = 0; rank < shape.size; ++rank) {
    const pid_t pid = must(fork(), "fork");
    if (pid == 0) become_rank(rank, shape, port, program);
    pids_.push_back(pid);
  }
}

Job::~Job() {
  for (const pid_t pid : pids_) {
    if (pid != 0 && kill(pid, SIGKILL) == 0) waitpid(pid, nullptr, 0);
  }
}

void Job::signal(int rank, int number) const {
  if (pids_[rank] != 0) kill(pids_[rank], number);
}

void Job::finish(const std::vector<int>& victims) {
  const auto deadline =
      Clock::now() + std::chrono::seconds(knob("TEST_DEADLINE", kDeadline.count()));
  for (int rank = 0; rank < std::ssize(pids_); ++rank) {
    if (std::ranges::count(victims, rank) != 0) continue;
    int status = 0;
    while (waitpid(pids_[rank], &status, WNOHANG) == 0) {
      ASSERT_TRUE(Clock::now() < deadline) << "rank " << rank << " hangs";
      sleep_for(2ms);
    }
    pids_[rank] = 0;
    if (WIFSIGNALED(status)) {
      ADD_FAILURE() << "rank " << rank << " died of signal " << WTERMSIG(status);
    } else if (WEXITSTATUS(status) != 0) {
      ADD_FAILURE() << "rank " << rank << " exited with status " << WEXITSTATUS(status);
    }
  }
}

void run_job(const JobShape& shape, const Program& program) { Job(shape, program).finish(); }

void* map_shared(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return memory;
}

Latch::Latch(int count) : missing_(new (map_shared(sizeof *missing_)) std::atomic<int>(count)) {}

Latch::~Latch() { munmap(missing_, sizeof *missing_); }

void Latch::wait() const {
  if (!eventually([&] { return is_open(); })) throw std::runtime_error("a process never arrived");
}

void Latch::arrive_and_wait() const {
  arrive();
  wait();
}

ScratchDirectory::ScratchDirectory() {
  std::string name = std::filesystem::temp_directory_path() / "job-test-XXXXXX";
  must(mkdtemp(name.data()) != nullptr ? 0 : -1, "mkdtemp");
  path_ = name;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void PrintTo(Link link, std::ostream* out) { *out << (link == Link::shm ? "shm" : "ucx"); }

JobShape LinkTest::ranks(int size, Environment environment) {
  return {size,
          GetParam() == Link::ucx ? over_ucx(std::move(environment)) : std::move(environment)};
}

Environment over_ucx(Environment environment) {
  environment.insert({{"RINGLET_SHM", "off"}, {"RINGLET_INTERFACE", "lo"}});
  return environment;
}

int free_port() {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t length = sizeof address;
  must(bind(fd, reinterpret_cast<sockaddr*>(&address), length), "bind");
  must(getsockname(fd, reinterpret_cast<sockaddr*>(&address), &length), "getsockname");
  close(fd);
  return ntohs(address.sin_port);
}

void set_variable(const std::string& name, const std::string& value) {
  must(setenv(name.c_str(), value.c_str(), 1), "setenv");
}

}  // namespace ringlet::test
