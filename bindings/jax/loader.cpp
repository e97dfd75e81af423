// libringlet_jax.so: an MPI library in MPItrampoline's binary interface, with only the functions
// that XLA calls. `ringlet exec` names it in MPITRAMPOLINE_LIB.
//
// jaxlib opens this library with RTLD_DEEPBIND, which makes `environ` null here and in all that we
// link. So we link nothing, and open libringlet_jax_calls.so, which does the work, with an ordinary
// dlopen.
#include <dlfcn.h>
#include <ringlet/types.hpp>

#include <cstdio>
#include <cstring>

#include "bindings/jax/abi.hpp"

namespace ringlet::jax {
namespace {

const Calls* calls = nullptr;  // Set before XLA has threads that use it.

// Runs in MPI's init, not at load time, so a process that only imports jax pays nothing.
void open_calls() {
  void* const library = dlopen("$ORIGIN/libringlet_jax_calls.so", RTLD_NOW);
  if (library != nullptr) calls = static_cast<const Calls*>(dlsym(library, "ringlet_jax_calls"));
  if (calls == nullptr) std::fprintf(stderr, "ringlet: JAX cannot use Ringlet: %s\n", dlerror());
}

}  // namespace

extern "C" {

int mpiabi_version_major = 2;
int mpiabi_version_minor = 9;
int mpiabi_version_patch = 0;
int mpiwrapper_version_major = 0;
int mpiwrapper_version_minor = 0;
int mpiwrapper_version_patch = 0;
void mpiwrapper_export_fortran_constants_() {}

// The names in unused_symbols.txt are aliases of these two.
Handle ringlet_unused_constant = 0;
int ringlet_unused_function() { return kFailure; }

int MPIABI_SUCCESS = kSuccess;
Handle MPIABI_COMM_WORLD = kWorld;
Handle MPIABI_BYTE = handle_of(DataType::byte);
Handle MPIABI_INT8_T = handle_of(DataType::i8);
Handle MPIABI_UINT8_T = handle_of(DataType::u8);
Handle MPIABI_INT16_T = handle_of(DataType::i16);
Handle MPIABI_UINT16_T = handle_of(DataType::u16);
Handle MPIABI_INT32_T = handle_of(DataType::i32);
Handle MPIABI_UINT32_T = handle_of(DataType::u32);
Handle MPIABI_INT64_T = handle_of(DataType::i64);
Handle MPIABI_UINT64_T = handle_of(DataType::u64);
Handle MPIABI_FLOAT = handle_of(DataType::f32);
Handle MPIABI_DOUBLE = handle_of(DataType::f64);
Handle MPIABI_C_COMPLEX = handle_of(DataType::c64);
Handle MPIABI_C_DOUBLE_COMPLEX = handle_of(DataType::c128);
Handle MPIABI_SUM = handle_of(Op::sum);
Handle MPIABI_PROD = handle_of(Op::product);
Handle MPIABI_MIN = handle_of(Op::min);
Handle MPIABI_MAX = handle_of(Op::max);

int MPIABI_Init_thread(int*, char***, int required, int* provided) {
  *provided = required;
  open_calls();
  if (calls == nullptr) return kFailure;
  calls->init();
  return kSuccess;
}

int MPIABI_Finalize() {
  if (calls != nullptr) calls->finalize();
  return kSuccess;
}

// XLA calls this from its pool's threads before it makes a communicator, and fails unless we say
// yes.
int MPIABI_Is_thread_main(int* yes) {
  *yes = calls != nullptr ? 1 : 0;
  return kSuccess;
}

int MPIABI_Error_string(int, char* text, int* length) {
  std::snprintf(text, kMaxErrorBytes, "%s", calls->last_error());
  *length = static_cast<int>(std::strlen(text));
  return kSuccess;
}

int MPIABI_Comm_rank(Handle communicator, int* rank) {
  *rank = calls != nullptr ? calls->rank(communicator) : 0;
  return kSuccess;
}

int MPIABI_Comm_size(Handle communicator, int* size) {
  *size = calls != nullptr ? calls->size(communicator) : 1;
  return kSuccess;
}

int MPIABI_Comm_split(Handle /*world*/, int colour, int key, Handle* communicator) {
  *communicator = calls->split(colour, key);
  return kSuccess;
}

int MPIABI_Comm_free(Handle* communicator) {
  calls->free(std::exchange(*communicator, 0));
  return kSuccess;
}

int MPIABI_Allreduce(const void* input, void* output, int count, Handle type, Handle op,
                     Handle communicator) {
  return calls->allreduce(input, output, count, type, op, communicator);
}

int MPIABI_Allgather(const void* input, int count, Handle type, void* output, int, Handle,
                     Handle communicator) {
  return calls->all_gather(input, output, count, type, communicator);
}

// XLA's counts are all equal.
int MPIABI_Reduce_scatter(const void* input, void* output, const int* counts, Handle type,
                          Handle op, Handle communicator) {
  return calls->reduce_scatter(input, output, counts[0], type, op, communicator);
}

int MPIABI_Isend(const void* input, int count, Handle type, int to, int tag, Handle communicator,
                 Handle* /*request*/) {
  return calls->send(input, count, type, to, tag, communicator);
}

int MPIABI_Irecv(void* output, int count, Handle type, int from, int tag, Handle communicator,
                 Handle* /*request*/) {
  return calls->receive(output, count, type, from, tag, communicator);
}

int MPIABI_Wait(Handle* /*request*/, void* /*status*/) { return calls->wait(); }

int MPIABI_Sendrecv(const void* input, int sent, Handle sent_type, int to, int sent_tag,
                    void* output, int received, Handle received_type, int from, int received_tag,
                    Handle communicator, void* /*status*/) {
  const bool noted = calls->receive(output, received, received_type, from, received_tag,
                                    communicator) == kSuccess &&
                     calls->send(input, sent, sent_type, to, sent_tag, communicator) == kSuccess;
  return noted ? calls->wait() : kFailure;
}

}  // extern "C"

}  // namespace ringlet::jax
