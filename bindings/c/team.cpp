// The C interface: teams. Their synchronisers are in aggregation.cpp.
#include "bindings/c/team.hpp"

#include "bindings/c/arguments.hpp"
#include "bindings/c/errors.hpp"

namespace ringlet::c {
namespace {

TeamOptions team_options_from(const ringlet_team_options* given, std::size_t size) {
  if (given == nullptr) return {};
  const auto from = read_sized(given, size);
  TeamOptions options;
  set_unless_zero(options.addresses, from.addresses);
  set_unless_zero(options.name, from.name);
  set_unless_zero(options.min_size,
                  static_cast<int>(std::clamp<std::int64_t>(from.min_size, -1, INT32_MAX)));
  set_unless_zero(options.checkpoints, from.checkpoints);
  options.checkpoint_interval = std::chrono::milliseconds(from.checkpoint_interval_ms);
  options.round_deadline = std::chrono::milliseconds(from.round_deadline_ms);
  set_limit(options.timeout, from.timeout_ms, "timeout_ms");
  set_limit(options.peer_timeout, from.peer_timeout_ms, "peer_timeout_ms");
  if (from.slice != nullptr) options.slice = &from.slice->value;
  if (from.while_waiting != nullptr)
    options.while_waiting = [from] {
      check_hook(from.while_waiting(from.user), ErrorCode::aborted, "while_waiting");
    };
  if (from.on_change == nullptr) return options;
  options.on_change = [from](const TeamChange& change) {
    std::vector<const char*> names(change.members.size());
    std::ranges::transform(change.members, names.begin(), &std::string::c_str);
    from.on_change(from.user, names.data(), names.size());
  };
  return options;
}

}  // namespace
}  // namespace ringlet::c

using namespace ringlet::c;

ringlet_code ringlet_join_sized(const ringlet_team_options* options, size_t options_size,
                                ringlet_team** team) {
  return guarded([&] {
    hand_out(team, [&] { return ringlet::join(team_options_from(options, options_size)); });
  });
}

ringlet_code ringlet_team_member(const ringlet_team* team, const char** name, int* rank,
                                 int* size) {
  return guarded([&] {
    give(name, required(team, "team")->name.c_str());
    give(rank, team->value.rank());
    give(size, team->value.size());
  });
}

ringlet_code ringlet_team_register(ringlet_team* team, const char* name, void* memory,
                                   size_t bytes) {
  return guarded([&] {
    required(team, "team")
        ->value.register_state(required(name, "name"),
                               {static_cast<std::byte*>(required(memory, "memory")), bytes});
  });
}

ringlet_code ringlet_team_require(ringlet_team* team, const char* name, const char* value) {
  return guarded([&] {
    required(team, "team")->value.require(required(name, "name"), required(value, "value"));
  });
}

ringlet_code ringlet_team_leave(ringlet_team* team) {
  return guarded([&] { required(team, "team")->value.leave(); });
}

void ringlet_team_free(ringlet_team* team) { delete team; }
