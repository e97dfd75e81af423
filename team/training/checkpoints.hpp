// A folder of state files, which members may share. A name such as 000000000120-0-5f3a9c1e.state
// has the turn, the process's index in its slice, and a digest of the member's name.
#pragma once

#include <ringlet/aggregation.hpp>

#include <filesystem>

namespace ringlet::team {

/// Any thread may use it.
class Checkpoints {
 public:
  struct File {
    std::uint64_t turn;
    bool is_own;
    std::filesystem::path path;
  };

  /// Makes the folder, or throws.
  Checkpoints(const std::string& folder, std::string_view member, int index);

  /// The checkpoints for this index, newest first, and this member's own before others'.
  std::vector<File> list() const;
  /// Keeps the previous checkpoint too, since another process of the slice may not get to write
  /// this one.
  void write(std::uint64_t turn, std::span<const Tensor> arrays) const;

 private:
  std::filesystem::path folder_;
  std::string index_;  // Such as "-0-".
  std::string own_;    // What follows the turn.
};

}  // namespace ringlet::team
