// Reads the JSON files that users write. Whatever is wrong is an invalid_argument Error that names
// the file and the field, such as `pod.json: hosts[2].slice: expected a whole number from 0 to 9`.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ringlet {

/// A value in a document. It keeps the document alive.
class Json {
 public:
  static constexpr std::size_t kMostBytes = std::size_t{16} << 20;
  static constexpr std::size_t kMostDepth = 32;

  /// Takes UTF-8 and UTF-16, with or without a byte-order mark. A repeated key is an error.
  static Json read(const std::string& path);
  static Json parse(std::string_view text, const std::string& name);

  /// Refuses an object with any other field.
  void allow(std::span<const std::string_view> keys) const;
  void allow(std::initializer_list<std::string_view> keys) const { allow(std::span(keys)); }
  /// Refuses a document whose "version" is not from 1 to `latest`.
  int version(int latest) const;
  Json operator[](std::string_view key) const;
  std::optional<Json> find(std::string_view key) const;
  std::vector<std::pair<std::string, Json>> fields(std::size_t most) const;
  std::vector<Json> items(std::size_t least, std::size_t most) const;

  bool is_null() const;
  bool is_text() const;
  bool is_list() const;
  bool boolean() const;
  std::string text() const;
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
  double number(double least, double most) const;

  /// Equal for documents that differ only in how they were saved.
  std::uint64_t digest() const;
  [[noreturn]] void refuse(std::string_view why) const;

 private:
  struct Document;
  Json(std::shared_ptr<const Document> document, const nlohmann::json& value, std::string path)
      : document_(std::move(document)), value_(&value), path_(std::move(path)) {}
  void expect(bool holds, std::string_view kind) const;
  Json field(std::string_view key, const nlohmann::json& value) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string path_;
};

/// A text as JSON writes it, with its quotes. Bytes that are not UTF-8 are replaced.
std::string json_text(std::string_view text);

}  // namespace ringlet
