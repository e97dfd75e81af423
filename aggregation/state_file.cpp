#include "aggregation/state_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <bit>

#include "aggregation/tensor.hpp"
#include "base/descriptor.hpp"
#include "base/hash.hpp"
#include "base/wire.hpp"

namespace ringlet::aggregation {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t kWord = sizeof(std::uint64_t);

struct FileHeader {
  std::array<char, 8> magic = {'R', 'I', 'N', 'G', 'L', 'E', 'T', 'S'};
  std::uint32_t version = 1;
  std::uint32_t index_bytes = 0;
};

struct IndexEntry {
  std::string name;
  DataType type;
  std::vector<std::size_t> shape;
  static void fields(auto& self, auto& visit) { visit(self.name, self.type, self.shape); }
};

constexpr std::size_t padded(std::size_t bytes) { return (bytes + kWord - 1) / kWord * kWord; }

std::uint64_t fold(std::uint64_t digest, std::string_view words) {
  for (std::size_t at = 0; at < words.size(); at += kWord) {
    std::uint64_t word = 0;
    std::memcpy(&word, words.data() + at, kWord);
    digest = mix(digest, word);
  }
  return digest;
}

/// Hands over an array's elements, packed and padded, a bounded piece at a time.
void for_each_piece(const Tensor& array, const std::function<void(std::string_view)>& take) {
  constexpr std::size_t kPiece = 1 << 16;
  const std::size_t count = array.count();
  std::string piece;
  for (std::size_t first = 0; first < count; first += kPiece) {
    const std::size_t run = std::min(kPiece, count - first);
    piece.assign(padded(run * size_of(array.type)), 0);
    read_elements(array, first, run, piece.data());
    take(piece);
  }
}

/// Throws why it failed.
void write_new_file(const std::string& path, std::span<const Tensor> arrays) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  const auto check = [](bool ok) {
    if (!ok) throw std::system_error(errno, std::generic_category());
  };
  check(static_cast<bool>(file));
  std::uint64_t checksum = 0;
  const auto append = [&](std::string_view bytes) {
    checksum = fold(checksum, bytes);
    while (!bytes.empty()) {
      const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
      check(written >= 0 || errno == EINTR);
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
  };

  std::vector<IndexEntry> entries;
  entries.reserve(arrays.size());
  for (const Tensor& array : arrays) entries.push_back({array.name, array.type, array.shape});
  std::string index = pack(entries);
  index.resize(padded(index.size()));
  append(pack(FileHeader{.index_bytes = static_cast<std::uint32_t>(index.size())}) + index);
  for (const Tensor& array : arrays) for_each_piece(array, append);
  append(pack(checksum));
  check(::fsync(file.get()) == 0);
}

/// Makes a rename durable, where the file system can.
void sync_folder_of(const std::string& path) {
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (const Descriptor file(::open(folder.c_str(), O_RDONLY | O_CLOEXEC)); file)
    ::fsync(file.get());
}

/// `body` is the index and the arrays. Nothing if they do not fit together.
std::optional<std::vector<Tensor>> parse_arrays(std::string_view body, std::size_t at) try {
  std::vector<Tensor> arrays;
  for (IndexEntry& entry : unpack<std::vector<IndexEntry>>(body.substr(0, at))) {
    if (at > body.size()) return std::nullopt;
    void* const data = const_cast<char*>(body.data() + at);
    arrays.push_back({std::move(entry.name), data, entry.type, std::move(entry.shape)});
    check_view(arrays.back());
    at += padded(arrays.back().count() * size_of(entry.type));
  }
  return at == body.size() ? std::optional(arrays) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

std::uint64_t digest_of(const Tensor& array) {
  std::uint64_t digest = 0;
  for_each_piece(array, [&](std::string_view piece) { digest = fold(digest, piece); });
  return digest;
}

void write_state_file(const std::string& path, std::span<const Tensor> arrays) {
  const std::string draft = fmt::format("{}.{:016x}.tmp", path, random_id());
  try {
    write_new_file(draft, arrays);
    if (::rename(draft.c_str(), path.c_str()) != 0)
      throw std::system_error(errno, std::generic_category());
  } catch (const std::exception& error) {
    ::unlink(draft.c_str());
    fail(ErrorCode::invalid_argument, "cannot write {}: {}", path, error.what());
  }
  sync_folder_of(path);
}

StateFile::StateFile(const std::string& path) {
  const auto refuse = [&](std::string_view why) {
    fail(ErrorCode::invalid_argument, "cannot load {}: {}", path, why);
  };
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) refuse(errno_text());
  if (!S_ISREG(status.st_mode)) refuse("it is not a file");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size < sizeof(FileHeader) + kWord) refuse("it is too short for a state file");
  void* const memory = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (memory == MAP_FAILED) refuse(errno_text());
  mapping_.reset(memory, [size](void* mapped) { ::munmap(mapped, size); });

  const std::string_view bytes(static_cast<const char*>(memory), size);
  const std::string_view summed = bytes.substr(0, size - kWord);
  const auto header = unpack<FileHeader>(bytes);
  const FileHeader ours;
  if (header.magic != ours.magic) refuse("it is not one of Ringlet's state files");
  if (header.version != ours.version)
    refuse(fmt::format("its format is version {}, and we read {}", header.version, ours.version));
  if (size % kWord != 0 || fold(0, summed) != unpack<std::uint64_t>(bytes.substr(summed.size())))
    refuse("it is cut short or damaged");
  auto arrays = parse_arrays(summed.substr(sizeof header), header.index_bytes);
  if (!arrays) refuse("its index is damaged");
  arrays_ = std::move(*arrays);
}

}  // namespace ringlet::aggregation
