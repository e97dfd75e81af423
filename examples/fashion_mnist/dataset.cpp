#include "dataset.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <stdexcept>

namespace {

using Bytes = std::vector<std::uint8_t>;

[[noreturn]] void damaged(const std::string& path, const std::string& how) {
  throw std::runtime_error(path + " is damaged: " + how);
}

Bytes decompress(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    throw std::runtime_error("cannot open " + path + ": " + std::strerror(errno) +
                             ". Install Debian's dataset-fashion-mnist, or pass --data FOLDER");
  }
  Bytes bytes;
  Bytes piece(1 << 20);
  for (int got = 0; (got = gzread(file.get(), piece.data(), piece.size())) > 0;) {
    bytes.insert(bytes.end(), piece.begin(), piece.begin() + got);
  }
  int error = Z_OK;
  gzerror(file.get(), &error);
  if (error != Z_OK) damaged(path, error == Z_BUF_ERROR ? "it ends early" : "it does not unpack");
  return bytes;
}

// An IDX file has a header of big-endian 32-bit words: the format, the number of items, and an
// item's shape. The items follow.
Bytes read_idx(const std::string& path, const std::vector<std::size_t>& item_shape) {
  Bytes bytes = decompress(path);
  std::size_t position = 0;
  const auto next_word = [&] {
    if (position + 4 > bytes.size()) damaged(path, "it has no header");
    std::size_t word = 0;
    for (int i = 0; i < 4; ++i) word = word << 8 | bytes[position++];
    return word;
  };
  if (next_word() != 0x801 + item_shape.size()) damaged(path, "it is not the expected IDX format");
  std::size_t expected = next_word();
  for (const std::size_t side : item_shape) {
    if (next_word() != side) damaged(path, "its pictures are not 28 x 28");
    expected *= side;
  }
  if (expected == 0) damaged(path, "it has no items");
  if (bytes.size() - position != expected) damaged(path, "its length does not match its header");
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(position));
  return bytes;
}

}  // namespace

Dataset::Dataset(const std::string& folder, const std::string& part) {
  const std::string labels = folder + "/" + part + "-labels-idx1-ubyte.gz";
  labels_ = read_idx(labels, {});
  pixels_ = read_idx(folder + "/" + part + "-images-idx3-ubyte.gz", {kSide, kSide});
  if (pixels_.size() != size() * kPixels)
    damaged(labels, "there is not one label for each picture");
  if (std::ranges::max(labels_) >= kClasses) damaged(labels, "a label is above 9");
}
