// The state that a program has registered, and its form in a capture. Checkpoints hold that form:
//
//   the version (u32), whether it was taken inside a step (u8), and an error's text, mostly empty
//   for each name: the name, then each part's length (u64) and bytes, and then the length 2^64 - 1
//
// A text is its length (u32) and its bytes. Numbers are little-endian.
#pragma once

#include <ringlet/team.hpp>

#include <map>

#include "team/rounds/method.hpp"

namespace ringlet::team {

/// For the program's thread.
class Registered {
 public:
  void add(const std::string& name, Team::Save save, Team::Load load) {
    entries_[name] = {std::move(save), std::move(load)};
  }
  bool empty() const { return entries_.empty(); }

  /// If saving throws an Error, the capture holds that, for whoever loads it.
  std::shared_ptr<const Capture> capture(std::uint64_t turn, bool is_in_step,
                                         bool brief = false) const;
  /// Inside a step both sides have registered all that they will, so they must have the same names.
  enum class Occasion : std::uint8_t { before_steps, in_step, brief };
  void load(std::string_view capture, Occasion occasion) const;
  static bool is_of_step(std::string_view capture);
  static bool has_failed(std::string_view capture);

 private:
  std::map<std::string, std::pair<Team::Save, Team::Load>> entries_;
};

}  // namespace ringlet::team
