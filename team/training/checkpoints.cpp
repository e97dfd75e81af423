#include "team/training/checkpoints.hpp"

#include <unistd.h>

#include <charconv>

#include "aggregation/state_file.hpp"
#include "aggregation/tensor.hpp"
#include "base/error.hpp"
#include "compression/checksum.hpp"

namespace ringlet::team {

namespace fs = std::filesystem;

Checkpoints::Checkpoints(const std::string& folder, std::string_view member, int index)
    : folder_(fs::absolute(folder)),
      index_(fmt::format("-{}-", index)),
      own_(fmt::format("{}{:08x}.state", index_, checksum_of(member) >> 32)) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error || access(folder_.c_str(), R_OK | W_OK | X_OK) != 0) {
    fail(ErrorCode::invalid_argument, "cannot keep checkpoints in {}: {}", folder,
         error ? error.message() : errno_text());
  }
}

std::vector<Checkpoints::File> Checkpoints::list() const {
  std::vector<File> files;
  for (const fs::path& path : fs::directory_iterator(folder_)) {
    const std::string name = path.filename();
    std::uint64_t turn = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), turn);
    const std::string_view rest(end);
    if (error == std::errc() && rest.size() == own_.size() && rest.starts_with(index_) &&
        rest.ends_with(".state"))
      files.push_back({turn, rest == own_, path});
  }
  std::ranges::sort(files, std::greater(),
                    [](const File& file) { return std::pair(file.turn, file.is_own); });
  return files;
}

void Checkpoints::write(std::uint64_t turn, std::span<const Tensor> arrays) const {
  for (const Tensor& array : arrays) {
    if (array.name.starts_with("shared/model/") &&
        !aggregation::are_finite(array.type, array.data, array.count()))
      fail(ErrorCode::invalid_argument, "\"{}\" is not finite, so the earlier ones are kept",
           array.name);
  }
  std::error_code ignored;  // Another member may have removed the same file.
  for (const fs::path& path : fs::directory_iterator(folder_)) {
    if (path.extension() == ".tmp" && path.stem().stem().string().ends_with(own_))
      fs::remove(path, ignored);
  }
  aggregation::write_state_file(folder_ / fmt::format("{:012}{}", turn, own_), arrays);
  std::optional<std::uint64_t> before;
  for (const File& file : list()) {
    if (!before && file.turn < turn) before = file.turn;
    if (file.turn < before) fs::remove(file.path, ignored);
  }
}

}  // namespace ringlet::team
