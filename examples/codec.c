// Adds a custom codec, with no change to Ringlet: mpirun -n 4 ./codec_c
//
// The codec sends the sign of each value as one bit, and one mean magnitude for each block. That is
// crude, but error feedback sends the lost part in later calls.
#include <ringlet/codec.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(ringlet_code code) {
  if (code == RINGLET_OK) return;
  fprintf(stderr, "%s\n", ringlet_last_error());
  exit(1);
}

// `state` points to the number of values in a block. A payload holds all the sign bits, and then
// all the magnitudes.

static size_t sign_bytes(size_t count) { return (count + 7) / 8; }

static size_t max_bytes(void* state, size_t count) {
  const size_t block = *(size_t*)state;
  return sign_bytes(count) + (count + block - 1) / block * sizeof(float);
}

static int encode(void* state, const float* values, size_t count, void* payload, size_t* bytes,
                  uint64_t seed) {
  (void)seed;
  const size_t block = *(size_t*)state;
  unsigned char* signs = payload;
  unsigned char* means = signs + sign_bytes(count);
  memset(signs, 0, sign_bytes(count));
  for (size_t first = 0; first < count; first += block, means += sizeof(float)) {
    const size_t length = count - first < block ? count - first : block;
    float mean = 0;  // A NaN or an infinity carries into the mean: a codec must not hide one.
    for (size_t i = first; i < first + length; ++i) {
      mean += fabsf(values[i]) / (float)length;
      signs[i / 8] |= (values[i] < 0) << i % 8;
    }
    memcpy(means, &mean, sizeof mean);
  }
  *bytes = max_bytes(state, count);
  return 0;
}

static int decode(void* state, const void* payload, size_t bytes, float* values, size_t count,
                  uint64_t seed) {
  (void)seed;
  if (bytes != max_bytes(state, count)) return 1;
  const size_t block = *(size_t*)state;
  const unsigned char* signs = payload;
  for (size_t i = 0; i < count; ++i) {
    float mean;
    memcpy(&mean, signs + sign_bytes(count) + i / block * sizeof mean, sizeof mean);
    values[i] = signs[i / 8] >> i % 8 & 1 ? -mean : mean;
  }
  return 0;
}

static int make_sign_codec(void* user, ringlet_codec_parameters* parameters, ringlet_codec* codec) {
  (void)user;
  double number;
  if (ringlet_codec_number(parameters, "block", 256, 1, 65536, &number) != RINGLET_OK) return 1;
  size_t* block = malloc(sizeof *block);
  if (block == NULL) return 1;
  *block = (size_t)number;
  *codec = (ringlet_codec){.state = block,
                           .max_bytes = max_bytes,
                           .encode = encode,
                           .decode = decode,
                           .ratio = 1.0 / 32 + 1 / number,
                           .block = *block};
  return 0;
}

enum { kCount = 1000, kSteps = 200 };

int main(void) {
  ringlet_communicator* world;
  ringlet_feedback* feedback;
  int rank, size;
  check(ringlet_register_codec("sign", make_sign_codec, NULL));
  check(ringlet_init(NULL, &world));
  check(ringlet_rank(world, &rank));
  check(ringlet_size(world, &size));
  check(ringlet_feedback_create(&feedback));

  float input[kCount], output[kCount], mean[kCount] = {0};
  for (int i = 0; i < kCount; ++i) input[i] = (float)(rank + i % 5);
  const ringlet_call call = {.collective = RINGLET_ALLREDUCE,
                             .input = input,
                             .output = output,
                             .count = kCount,
                             .type = RINGLET_F32,
                             .op = RINGLET_AVERAGE,
                             .codec = "sign:block=16,links=all",
                             .feedback = feedback};
  float first = 0;
  for (int step = 0; step < kSteps; ++step) {
    check(ringlet_run(world, &call, 1, NULL));
    if (step == 0) first = output[0];
    for (int i = 0; i < kCount; ++i) mean[i] += output[i] / kSteps;
  }
  printf("rank %d of %d: %.1f is first sent as %.1f, and on average as %.1f\n", rank, size,
         (size - 1) / 2.0, first, mean[0]);
  ringlet_feedback_free(feedback);
  check(ringlet_close(world));
}
