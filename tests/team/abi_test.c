// The C interface of teams, on two members. The first leaves after a round.
#include <ringlet/team.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(bool holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d failed; the last error was: %s\n", line, ringlet_last_error());
  exit(1);
}
#define CHECK(condition) check(condition, __LINE__)
#define OK(call) CHECK((call) == RINGLET_OK)

static void note_change(void* user, const char* const* members, size_t count) {
  *(bool*)user = count == 1 && strcmp(members[0], "b") == 0;
}

static void has_weighted_rounds(ringlet_team_options options, int index) {
  bool is_alone = false, changed = false;
  options.on_change = note_change;
  options.user = &is_alone;
  ringlet_team* team = NULL;
  OK(ringlet_join(&options, &team));
  const char* name = NULL;
  int rank = 0, size = 0;
  OK(ringlet_team_member(team, &name, &rank, &size));
  CHECK(strcmp(name, options.name) == 0 && rank == index && size == 2);
  OK(ringlet_team_require(team, "data", "digits"));

  float w = 0;
  const ringlet_tensor tensor = {.name = "w", .data = &w, .type = RINGLET_F32};
  ringlet_sync* sync = NULL;
  OK(ringlet_team_local_steps_create(team, &tensor, 1, NULL, &sync));
  w = index == 0 ? 4 : 8;
  OK(ringlet_local_steps_weighted_step(sync, 0, index == 0 ? 3 : 1, &changed));
  CHECK(changed && w == 5);
  if (index == 0) OK(ringlet_team_leave(team));
  CHECK(ringlet_local_steps_step(sync, 0, NULL) ==
        (index == 0 ? RINGLET_ERROR_ABORTED : RINGLET_OK));
  CHECK(is_alone == (index == 1));
  ringlet_sync_free(sync);
  ringlet_team_free(team);
}

static void aggregates(const ringlet_team_options* options, int index) {
  ringlet_team* team = NULL;
  OK(ringlet_join(options, &team));
  float model = (float)(1 + index), gradient = (float)(2 * index);
  OK(ringlet_team_register(team, "model", &model, sizeof model));
  const ringlet_tensor tensor = {.name = "w", .data = &gradient, .type = RINGLET_F32};
  ringlet_sync* sync = NULL;
  uint64_t rounds = 0;
  OK(ringlet_team_aggregator_create(team, &tensor, 1, NULL, &sync));
  OK(ringlet_aggregator_submit(sync, "w"));
  OK(ringlet_aggregator_wait(sync, NULL));
  OK(ringlet_aggregator_rounds(sync, &rounds));
  CHECK(model == 1 && gradient == 1 && rounds == 1);
  ringlet_sync_free(sync);
  ringlet_team_free(team);
}

int main(void) {
  ringlet_communicator* world = NULL;
  int index = 0;
  OK(ringlet_init(NULL, &world));
  OK(ringlet_rank(world, &index));
  const ringlet_team_options options = {.addresses = "127.0.0.1:29711,127.0.0.1:29712",
                                        .name = index == 0 ? "a" : "b",
                                        .peer_timeout_ms = 1000};
  has_weighted_rounds(options, index);
  OK(ringlet_agree(world, true, &(bool){false}));
  aggregates(&options, index);
  OK(ringlet_close(world));
  return 0;
}
