// PMIx's server mistakes a rank that hangs up for a dead one, in two ways. It ends any open fence
// without that rank. And it answers a finalise before it has noted it, so if the rank is quick, no
// later fence waits for it. Either breaks the next program's start. So we finalise, but leave the
// connection open until the process ends.
#include "cli/leave_pmix.hpp"

#include <fcntl.h>
#include <pmix.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

thread_local bool keep_open = false;

}  // namespace

// This replaces libc's shutdown() in the whole `ringlet` command. PMIx calls it and then closes the
// socket. The duplicate descriptor keeps the connection open, even across an exec.
extern "C" int shutdown(int fd, int how) noexcept {
  if (!keep_open) return static_cast<int>(syscall(SYS_shutdown, fd, how));
  return fcntl(fd, F_DUPFD, 100) < 0 ? -1 : 0;  // 100 is above what shell scripts use.
}

void ringlet::leave_pmix() {
  if (PMIx_Initialized() == 0) return;
  keep_open = true;
  PMIx_Finalize(nullptr, 0);
  keep_open = false;
}
