// Codecs and error feedback for C. It mirrors <ringlet/codec.hpp>, which gives the contracts.
#pragma once

#include <ringlet/ringlet.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ringlet_codec_parameters ringlet_codec_parameters;

/// A codec with its parameters chosen. `state` must last as long as the process, and is passed to
/// each function. Functions that return an int return 0 on success. The last five fields are those
/// of ringlet::CodecTraits; a number that is left zero gets its default.
typedef struct ringlet_codec {
  void* state;
  size_t (*max_bytes)(void* state, size_t count);
  int (*encode)(void* state, const float* values, size_t count, void* payload, size_t* bytes,
                uint64_t seed);
  int (*decode)(void* state, const void* payload, size_t bytes, float* values, size_t count,
                uint64_t seed);
  /// May be null.
  int (*decode_add)(void* state, const void* payload, size_t bytes, float* values, size_t count,
                    uint64_t seed);
  bool sparse;
  double ratio;
  uint32_t encode_picoseconds;
  uint32_t decode_picoseconds;
  size_t block;
} ringlet_codec;

/// Fills in `codec`, which arrives zeroed. Returns 0 on success.
typedef int (*ringlet_codec_factory)(void* user, ringlet_codec_parameters* parameters,
                                     ringlet_codec* codec);

// ringlet_codec may grow at its end. C programs use the inline function that follows.
RINGLET_EXPORT ringlet_code ringlet_register_codec_sized(const char* name,
                                                         ringlet_codec_factory factory, void* user,
                                                         size_t codec_size);

static inline ringlet_code ringlet_register_codec(const char* name, ringlet_codec_factory factory,
                                                  void* user) {
  return ringlet_register_codec_sized(name, factory, user, sizeof(ringlet_codec));
}

/// `values` and `dropped` have the tensor's length. The other arrays have the lengths that
/// ringlet_tensor_codec's `sizes` gave.
typedef struct ringlet_tensor_stage {
  int stage;
  size_t ndim;
  const size_t* shape;
  uint64_t seed;
  float* values;
  float* dropped;  ///< Null without error feedback.
  float* state;
  float* message;
  float* scratch;
} ringlet_tensor_stage;

/// A codec with shapes and state. The three sizes arrive as zeros. `advance` returns 0 on success.
typedef struct ringlet_tensor_codec {
  void* user;
  void (*sizes)(void* user, const size_t* shape, size_t ndim, size_t* message, size_t* state,
                size_t* scratch);
  int (*advance)(void* user, const ringlet_tensor_stage* tensor, size_t* values_to_sum);
} ringlet_tensor_codec;

typedef int (*ringlet_tensor_codec_factory)(void* user, ringlet_codec_parameters* parameters,
                                            ringlet_tensor_codec* codec);

RINGLET_EXPORT ringlet_code ringlet_register_tensor_codec_sized(
    const char* name, ringlet_tensor_codec_factory factory, void* user, size_t codec_size);

static inline ringlet_code ringlet_register_tensor_codec(const char* name,
                                                         ringlet_tensor_codec_factory factory,
                                                         void* user) {
  return ringlet_register_tensor_codec_sized(name, factory, user, sizeof(ringlet_tensor_codec));
}

/// These two read a parameter, inside a factory. If either fails, the call that named the codec
/// fails with the same message.
RINGLET_EXPORT ringlet_code ringlet_codec_number(ringlet_codec_parameters* parameters,
                                                 const char* key, double fallback, double least,
                                                 double most, double* number);
RINGLET_EXPORT ringlet_code ringlet_codec_choice(ringlet_codec_parameters* parameters,
                                                 const char* key, const char* const* choices,
                                                 size_t count, size_t* index);

RINGLET_EXPORT ringlet_code ringlet_feedback_create(ringlet_feedback** feedback);
RINGLET_EXPORT void ringlet_feedback_free(ringlet_feedback* feedback);
RINGLET_EXPORT ringlet_code ringlet_feedback_undo(ringlet_feedback* feedback);

/// These two set `*count` or `*bytes` to the length needed, and fill the buffer unless it is null.
/// A buffer with too little `room` is an error.
RINGLET_EXPORT ringlet_code ringlet_feedback_residual(const ringlet_feedback* feedback,
                                                      float* values, size_t room, size_t* count);
RINGLET_EXPORT ringlet_code ringlet_feedback_save(const ringlet_feedback* feedback, void* saved,
                                                  size_t room, size_t* bytes);

RINGLET_EXPORT ringlet_code ringlet_feedback_set_residual(ringlet_feedback* feedback,
                                                          const float* values, size_t count);
RINGLET_EXPORT ringlet_code ringlet_feedback_restore(ringlet_feedback* feedback, const void* saved,
                                                     size_t bytes);

#ifdef __cplusplus
}  // extern "C"
#endif
