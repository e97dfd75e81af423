#include "shm/metrics/store_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/hash.hpp"
#include "shm/metrics/record.hpp"
#include "shm/segment.hpp"

namespace ringlet::metrics {
namespace {

constexpr std::string_view kStorePrefix = "/ringlet-metrics-";
constexpr time_t kKeptSeconds = 600;

struct stat status_of(const Descriptor& file) {
  struct stat status {};
  fstat(file.get(), &status);
  return status;
}

flock lock_on(std::size_t byte, short type) {
  flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(byte);
  lock.l_len = 1;
  return lock;
}

bool set_lock(const Descriptor& file, flock lock) {
  return fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

}  // namespace

void Unmap::operator()(std::byte* data) const { munmap(data, bytes); }

std::string StoreFile::name_for(std::string_view job) {
  return fmt::format("{}{:016x}", kStorePrefix,
                     mix(mix(digest_of(job), geteuid()), StoreLayout::kVersion));
}

std::vector<std::string> StoreFile::names() {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/dev/shm", error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = "/" + entry->path().filename().string();
    if (name.starts_with(kStorePrefix) && name.size() == kStorePrefix.size() + 16 &&
        name.find_first_not_of("0123456789abcdef", kStorePrefix.size()) == std::string::npos) {
      names.push_back(std::move(name));
    }
  }
  std::ranges::sort(names);
  return names;
}

void StoreFile::reclaim(const std::string& wanted) {
  for (const std::string& name : names()) {
    const StoreFile store(name, O_RDWR);
    if (!store || !store.is_mine()) continue;
    const bool named = store.size() >= sizeof(StoreLayout) &&
                       store.word_at(0) == StoreLayout::kMagic &&
                       static_cast<std::uint32_t>(store.word_at(offsetof(StoreLayout, named))) != 0;
    const bool fresh = time(nullptr) - status_of(store.file_).st_mtime < kKeptSeconds;
    if (named && (fresh || name == wanted)) continue;
    if (!store.lock(kMembership)) continue;
    if (!store.is_removed()) shm_unlink(name.c_str());
    store.unlock(kMembership);
  }
}

StoreFile::StoreFile(const std::string& name, int flags)
    : file_(shm_open(name.c_str(), flags | O_NONBLOCK, S_IRUSR | S_IWUSR)) {
  if (file_ && !S_ISREG(status_of(file_).st_mode)) file_ = {};
}

bool StoreFile::is_mine() const { return status_of(file_).st_uid == geteuid(); }
bool StoreFile::is_removed() const { return status_of(file_).st_nlink == 0; }
std::size_t StoreFile::size() const { return status_of(file_).st_size; }

std::uint64_t StoreFile::word_at(std::size_t offset) const {
  std::uint64_t word = 0;
  return pread(file_.get(), &word, sizeof word, static_cast<off_t>(offset)) == sizeof word ? word
                                                                                           : 0;
}

bool StoreFile::lock(std::size_t byte, bool shared) const {
  return set_lock(file_, lock_on(byte, shared ? F_RDLCK : F_WRLCK));
}

void StoreFile::unlock(std::size_t byte) const { set_lock(file_, lock_on(byte, F_UNLCK)); }

bool StoreFile::is_locked(std::size_t byte) const {
  flock lock = lock_on(byte, F_WRLCK);
  return fcntl(file_.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

bool StoreFile::reserve(std::size_t offset, std::size_t bytes) const {
  constexpr std::size_t kPlenty = std::size_t{16} << 20;
  if (Segment::room() < bytes + std::min(Segment::capacity() / 4, kPlenty)) return false;
  int error = EINTR;
  while (error == EINTR)
    error = posix_fallocate(file_.get(), static_cast<off_t>(offset), static_cast<off_t>(bytes));
  return error == 0;
}

Mapping StoreFile::map(std::size_t offset, std::size_t bytes, int protection) const {
  void* data =
      mmap(nullptr, bytes, protection, MAP_SHARED, file_.get(), static_cast<off_t>(offset));
  if (data == MAP_FAILED) return {nullptr, {0}};
  // A core dump would otherwise fill in the parts that were never reserved.
  madvise(data, bytes, MADV_DONTDUMP);
  return {static_cast<std::byte*>(data), {bytes}};
}

void StoreFile::touch() const { futimens(file_.get(), nullptr); }

}  // namespace ringlet::metrics
