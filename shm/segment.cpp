#include "shm/segment.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <filesystem>

namespace ringlet {
namespace {

constexpr const char* kFolder = "/dev/shm";
constexpr std::string_view kPrefix = "ringlet-";
constexpr std::size_t kIdDigits = 16;

std::string name_for(std::uint64_t id) { return fmt::format("/{}{:016x}", kPrefix, id); }

Descriptor open_file(const std::string& name, int flags = 0) {
  return Descriptor(shm_open(name.c_str(), O_RDWR | flags, S_IRUSR | S_IWUSR));
}

flock whole_file() {
  flock lock{};
  lock.l_type = F_WRLCK;
  return lock;
}

bool try_lock(const Descriptor& file) {
  flock lock = whole_file();
  return fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

struct stat status_of(const Descriptor& file) {
  struct stat status {};
  fstat(file.get(), &status);
  return status;
}

std::size_t bytes_in(fsblkcnt_t statvfs::*blocks) {
  struct statvfs status {};
  if (statvfs(kFolder, &status) != 0) return 0;
  return status.f_blocks == 0 ? SIZE_MAX : status.*blocks * status.f_frsize;  // 0 is unlimited.
}

}  // namespace

std::unique_ptr<Segment> Segment::create(std::uint64_t id, std::size_t bytes) {
  const std::string name = name_for(id);
  // Another process may reclaim the file between its creation and its lock.
  for (int attempt = 0; attempt < 1000; ++attempt) {
    Descriptor lock = open_file(name, O_CREAT);
    if (!lock) return nullptr;
    if (!try_lock(lock) || status_of(lock).st_nlink == 0) {
      usleep(1000);
      continue;
    }
    auto segment =
        ftruncate(lock.get(), static_cast<off_t>(bytes)) == 0 ? open(id, bytes) : nullptr;
    if (!segment) break;
    segment->lock_ = std::move(lock);
    return segment;
  }
  shm_unlink(name.c_str());
  return nullptr;
}

std::unique_ptr<Segment> Segment::open(std::uint64_t id, std::size_t bytes) {
  std::string name = name_for(id);
  Descriptor file = open_file(name);
  if (!file || status_of(file).st_size != static_cast<off_t>(bytes)) return nullptr;
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) return nullptr;
  // A core dump would otherwise fill in the parts that were never reserved.
  madvise(data, bytes, MADV_DONTDUMP);
  return std::unique_ptr<Segment>(
      new Segment(std::move(name), std::move(file), static_cast<std::byte*>(data), bytes));
}

void Segment::reclaim() {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(kFolder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string base = entry->path().filename();
    if (!base.starts_with(kPrefix) || base.size() != kPrefix.size() + kIdDigits ||
        base.find_first_not_of("0123456789abcdef", kPrefix.size()) != std::string::npos) {
      continue;
    }
    const std::string name = "/" + base;
    const Descriptor file = open_file(name, O_NONBLOCK);
    if (file && status_of(file).st_uid == geteuid() && try_lock(file) &&
        status_of(file).st_nlink > 0) {
      shm_unlink(name.c_str());
    }
  }
}

std::size_t Segment::capacity() { return bytes_in(&statvfs::f_blocks); }
std::size_t Segment::room() { return bytes_in(&statvfs::f_bavail); }

Segment::~Segment() {
  if (lock_) unlink();
  munmap(data_, bytes_);
}

bool Segment::reserve(const void* start, std::size_t bytes) {
  const off_t offset = static_cast<const std::byte*>(start) - data_;
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(file_.get(), offset, static_cast<off_t>(bytes));
  return error == 0;
}

bool Segment::owner_lives() const {
  flock lock = whole_file();
  return fcntl(file_.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void Segment::make_private() {
  const int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
  if (mmap(data_, bytes_, PROT_READ | PROT_WRITE, flags, file_.get(), 0) != MAP_FAILED)
    madvise(data_, bytes_, MADV_DONTDUMP);
}

void Segment::unlink() const { shm_unlink(name_.c_str()); }

}  // namespace ringlet
