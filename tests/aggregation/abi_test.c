// The C interface, on two ranks.
#include <ringlet/aggregation.h>
#include <ringlet/codec.h>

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
#define REFUSED(call) CHECK((call) == RINGLET_ERROR_INVALID_ARGUMENT)

static const size_t one = 1;

static void aggregates(ringlet_communicator* world, int rank) {
  float a = (float)(4 * rank), b = 1, elsewhere = 2;
  ringlet_tensor tensors[] = {{.name = "a", .data = &a, .type = RINGLET_F32},
                              {.name = "b", .data = &b, .type = RINGLET_F32}};
  ringlet_sync* sync = NULL;
  const ringlet_aggregator_options unknown = {.mode = 256};
  REFUSED(ringlet_aggregator_create(world, tensors, 2, &unknown, &sync));
  REFUSED(ringlet_aggregator_create(world, NULL, 2, NULL, &sync));
  OK(ringlet_aggregator_create(world, tensors, 2, NULL, &sync));
  REFUSED(ringlet_local_steps_synchronise(sync));

  OK(ringlet_aggregator_set_weight(sync, 1 + 2 * rank));
  OK(ringlet_aggregator_submit(sync, "a"));
  int id = -1, fill = -1, rounds = -1;
  size_t bytes = 0;
  OK(ringlet_aggregator_bucket_of(sync, "b", &id, &bytes, &fill));
  CHECK(id == 0 && bytes == 8 && fill == RINGLET_BUCKET_PARTIAL);
  tensors[1].data = &elsewhere;
  OK(ringlet_aggregator_submit_tensor(sync, &tensors[1]));
  OK(ringlet_aggregator_wait_for(sync, "a"));
  OK(ringlet_aggregator_wait(sync, &rounds));
  CHECK(rounds == 1 && a == 3 && b == 1 && elsewhere == 2);
  OK(ringlet_aggregator_rebuild(sync));
  OK(ringlet_aggregator_staleness(sync, &rounds));
  CHECK(rounds == 0);
  OK(ringlet_aggregator_drain(sync, NULL));

  ringlet_statistics statistics;
  OK(ringlet_sync_statistics(sync, &statistics));
  CHECK(statistics.state == RINGLET_SYNC_IDLE && statistics.rounds == 1);
  CHECK(statistics.gradients == 2 && statistics.bytes_sent > 0);
  ringlet_sync_free(sync);
}

typedef struct {
  size_t count;
  ringlet_tensor arrays[8];
  char names[8][32];
  size_t lengths[8];
  double data[8][8];
} state_copy;

static void copy_array(void* user, const ringlet_tensor* array) {
  state_copy* state = user;
  const size_t i = state->count++;
  const size_t bytes = array->shape[0] * (array->type == RINGLET_F64 ? 8 : 1);
  CHECK(i < 8 && bytes <= sizeof state->data[i]);
  snprintf(state->names[i], sizeof state->names[i], "%s", array->name);
  state->lengths[i] = array->shape[0];
  memcpy(state->data[i], array->data, bytes);
  state->arrays[i] = (ringlet_tensor){.name = state->names[i],
                                      .data = state->data[i],
                                      .type = array->type,
                                      .ndim = 1,
                                      .shape = &state->lengths[i]};
}

static void gives_scaffolds_known_answer(ringlet_communicator* world, int rank) {
  double x = 0, g = 0;
  const ringlet_tensor parameter = {"x", &x, RINGLET_F64, 1, &one, NULL, NULL};
  const ringlet_tensor gradient = {"x", &g, RINGLET_F64, 1, &one, NULL, NULL};
  const ringlet_local_options options = {
      .local_steps = 10, .controls = RINGLET_CONTROLS_OPTION_2, .max_rounds = 2};
  ringlet_sync* sync = NULL;
  OK(ringlet_local_steps_create(world, &parameter, 1, &options, &sync));
  REFUSED(ringlet_local_steps_set_control(sync, &gradient, 1));
  REFUSED(ringlet_sync_load(sync, "/dev/null"));
  REFUSED(ringlet_sync_save(sync, NULL));
  state_copy start = {0};
  OK(ringlet_sync_arrays(sync, copy_array, &start));

  for (int run = 0; run < 2; ++run) {
    uint64_t rounds = 0;
    for (bool finished = false; !finished;) {
      g = rank == 0 ? x : 4 * (x - 1);
      OK(ringlet_local_steps_correct(sync, &gradient, 1));
      x -= 0.05 * g;
      OK(ringlet_local_steps_step(sync, 0.05, NULL));
      OK(ringlet_local_steps_progress(sync, &rounds, NULL, &finished));
    }
    CHECK(rounds == 2 && x > 0.6833774397 && x < 0.6833774417);
    OK(ringlet_sync_join(sync, world));
    OK(ringlet_sync_restore(sync, start.arrays, start.count));
    CHECK(x == 0);
  }
  ringlet_sync_free(sync);
}

static void balances(ringlet_communicator* world, int rank) {
  ringlet_balancer* balancer = NULL;
  size_t first = 0, count = 0;
  OK(ringlet_balancer_create(world, 42, RINGLET_POLICY_DYNAMIC, &balancer));
  OK(ringlet_balancer_update(balancer, 1 + 2 * rank));
  OK(ringlet_balancer_share(balancer, &first, &count));
  CHECK(rank == 0 ? first == 0 && count == 31 : first == 31 && count == 11);
  ringlet_balancer_free(balancer);
}

static void size_counting(void* user, const size_t* shape, size_t ndim, size_t* message,
                          size_t* state, size_t* scratch) {
  (void)user, (void)shape, (void)ndim;
  *message = *state = 1;
  *scratch = 0;
}

// A codec whose state counts the rounds. It sends the value plus that count.
static int advance_counting(void* user, const ringlet_tensor_stage* tensor, size_t* values_to_sum) {
  (void)user;
  if (tensor->stage == 0) tensor->message[0] = tensor->values[0] + ++tensor->state[0];
  if (tensor->stage == 1) tensor->values[0] = tensor->message[0];
  *values_to_sum = tensor->stage == 0 ? 1 : 0;
  return 0;
}

static int make_counting(void* user, ringlet_codec_parameters* parameters,
                         ringlet_tensor_codec* codec) {
  (void)parameters;
  *codec = (ringlet_tensor_codec){user, size_counting, advance_counting};
  return 0;
}

static void compresses(ringlet_communicator* world, int rank) {
  float x = 0;
  const ringlet_tensor tensor = {.name = "x", .data = &x, .type = RINGLET_F32};
  ringlet_sync* sync = NULL;
  OK(ringlet_register_tensor_codec("counting", make_counting, NULL));
  const ringlet_aggregator_options counting = {.codec = "counting:links=all"};
  OK(ringlet_aggregator_create(world, &tensor, 1, &counting, &sync));
  for (int round = 0; round < 2; ++round) {
    OK(ringlet_aggregator_submit(sync, "x"));
    OK(ringlet_aggregator_wait(sync, NULL));
  }
  CHECK(x == 3);
  ringlet_sync_free(sync);

  const ringlet_local_options methods[] = {{.keep = 64}, {.codec = "auto"}};
  for (int method = 0; method < 2; ++method) {
    x = 0;
    OK(ringlet_local_steps_create(world, &tensor, 1, &methods[method], &sync));
    x = rank == 0 ? 257 : 0;  // SparseLoCo's levels have eight bits.
    OK(ringlet_local_steps_step(sync, 0, NULL));
    CHECK(x == (method == 0 ? 129 : 128.5));
    ringlet_statistics statistics;
    OK(ringlet_sync_statistics(sync, &statistics));
    CHECK(strcmp(statistics.codec, method == 0 ? "" : "none") == 0);
    ringlet_sync_free(sync);
  }
}

int main(void) {
  ringlet_communicator* world = NULL;
  int rank = 0;
  OK(ringlet_init(NULL, &world));
  OK(ringlet_rank(world, &rank));
  aggregates(world, rank);
  gives_scaffolds_known_answer(world, rank);
  balances(world, rank);
  compresses(world, rank);
  OK(ringlet_close(world));
  return 0;
}
