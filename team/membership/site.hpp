// What the threads of one member's process share, beneath its rounds.
#pragma once

#include "team/membership/lobby.hpp"

namespace ringlet::team {

/// Who this process is, and what it has been told to join.
struct Setup {
  Settings settings;
  std::vector<std::string> addresses;
  Card card;                            ///< Filled in as far as the options.
  std::vector<std::string> mates = {};  ///< The doors of its slice.
};

/// The condition's lock guards `lobby` and the fields after it.
struct Site {
  Site(std::unique_ptr<Platform> machine, Setup given)
      : platform(std::move(machine)), setup(std::move(given)) {}

  Time now() const { return condition.scheduler.now(); }
  /// This process leaves the team, and the program gets the error. It takes the lock.
  void give_up(const Error& error) {
    condition.change([&] { failure = failure.value_or(error); });
  }
  bool is_leaving() const {
    return condition.read([&] { return failure.has_value(); });
  }

  const std::unique_ptr<Platform> platform;
  const Setup setup;
  const Pace pace{setup.settings};
  Condition condition{platform->scheduler()};
  Lobby lobby{*platform, condition, setup.settings};
  std::optional<Error> failure;
  std::string obstacle;  ///< While the process is in no team, the reason.
};

std::uint64_t digest_of_address(std::string_view address);

}  // namespace ringlet::team
