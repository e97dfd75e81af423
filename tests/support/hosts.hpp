// The hosts of scripts/testnet, and changes to them. Nothing here touches the real machine.
#pragma once

#include <filesystem>
#include <string>

namespace ringlet::test {

/// Whether this process runs inside scripts/testnet. Everything here but must() needs that.
bool has_test_hosts();

#define NEEDS_TEST_HOSTS() \
  if (!has_test_hosts()) GTEST_SKIP() << "needs namespaces: they are denied, or run it by launch"

std::string address_of(int host);

// These change the calling process alone.
void enter_host(int host);
void use_own_shm();
void use_own_hostname(const std::string& name);
void use_own_hosts_file(const std::filesystem::path& file);

/// Runs a shell command now, and another when it goes out of scope.
class Change {
 public:
  Change(const std::string& command, std::string undo);
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change();

 private:
  std::string undo_;
};

/// Gives this host an empty /dev/shm of a size such as "64m".
Change fresh_shm(const std::string& size);

/// Passes on a system call's result, or throws if it is negative.
int must(int result, const char* call);

}  // namespace ringlet::test
