// Reads "name:key=value,key=value" for a codec's factory.
#pragma once

#include <ringlet/codec.hpp>

#include <map>

namespace ringlet {

class ParsedParameters final : public CodecParameters {
 public:
  explicit ParsedParameters(std::string_view text);

  const std::string& name() const { return name_; }
  double number(std::string_view key, double fallback, double least, double most) override;
  std::size_t choice(std::string_view key, std::span<const std::string_view> choices) override;

  /// The text with keys in order and defaults left out. Throws if a key was not asked for.
  std::string canonical() const;

 private:
  using Pairs = std::map<std::string, std::string, std::less<>>;
  const std::string* ask(std::string_view key);

  std::string name_;
  Pairs given_;
  Pairs chosen_;  ///< Every key asked for. The value is empty for a default.
};

}  // namespace ringlet
