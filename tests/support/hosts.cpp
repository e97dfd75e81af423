#include "tests/support/hosts.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <system_error>

namespace ringlet::test {
namespace {

void use_own_mounts() {
  must(unshare(CLONE_NEWNS), "unshare");
  must(mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "mount");
}

}  // namespace

bool has_test_hosts() { return std::getenv("TESTNET_HOSTS") != nullptr; }

std::string address_of(int host) { return "10.77.0." + std::to_string(host + 1); }

void enter_host(int host) {
  std::string pid;
  std::ifstream("/run/testnet/hosts/host" + std::to_string(host) + "/pid") >> pid;
  must(unshare(CLONE_FS), "unshare");  // A sanitizer may have started a thread that shares it.
  for (const char* kind : {"net", "uts", "ipc", "mnt"}) {
    const auto path = std::filesystem::path("/proc") / pid / "ns" / kind;
    const int fd = must(open(path.c_str(), O_RDONLY), "open");
    must(setns(fd, 0), "setns");
    close(fd);
  }
}

void use_own_shm() {
  use_own_mounts();
  must(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64m"), "mount");
}

void use_own_hostname(const std::string& name) {
  must(unshare(CLONE_NEWUTS), "unshare");
  must(sethostname(name.data(), name.size()), "sethostname");
}

void use_own_hosts_file(const std::filesystem::path& file) {
  use_own_mounts();
  must(mount(file.c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr), "mount");
}

Change::Change(const std::string& command, std::string undo) : undo_(std::move(undo)) {
  if (!has_test_hosts() || std::system(command.c_str()) != 0) {
    throw std::runtime_error("could not run on a test host: " + command);
  }
}

Change::~Change() {
  if (std::system(undo_.c_str()) != 0) std::abort();  // Later tests would fail for no clear reason.
}

Change fresh_shm(const std::string& size) {
  return {"mount -t tmpfs -o size=" + size + " tmpfs /dev/shm", "umount --lazy /dev/shm"};
}

int must(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

}  // namespace ringlet::test
