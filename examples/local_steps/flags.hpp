// The command line: pairs such as `--rate 0.1`.
#pragma once

#include <algorithm>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

class Flags {
 public:
  Flags(int argc, char** argv) {
    for (int i = 1; i < argc; i += 2) {
      if (i + 1 == argc) throw std::invalid_argument(std::string(argv[i]) + " needs a value");
      given_[argv[i]] = argv[i + 1];
    }
  }

  std::string text(const std::string& flag, const std::string& fallback = "") {
    const auto found = given_.extract(flag);
    return found ? found.mapped() : fallback;
  }

  /// The first of the choices is the default.
  std::string choice(const std::string& flag, const std::vector<std::string>& choices) {
    std::string value = text(flag, choices.front());
    if (std::ranges::count(choices, value) == 0) refuse(flag, value);
    return value;
  }

  template <class T>
  T number(const std::string& flag, T fallback, T least = 0) {
    if (!given_.contains(flag)) return fallback;
    std::istringstream in(text(flag));
    T value{};
    if (!(in >> value) || !in.eof() || value < least) refuse(flag, in.str());
    return value;
  }

  void expect_no_more() const {
    if (!given_.empty())
      throw std::invalid_argument(given_.begin()->first + " is unknown, or has no use here");
  }

 private:
  [[noreturn]] static void refuse(const std::string& flag, const std::string& value) {
    throw std::invalid_argument(flag + " cannot be \"" + value + '"');
  }

  std::map<std::string, std::string> given_;
};
