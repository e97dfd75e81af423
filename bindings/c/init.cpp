// The C interface: joining a job, and what belongs to the whole process.
#include "bindings/c/arguments.hpp"
#include "bindings/c/enumerations.hpp"
#include "bindings/c/errors.hpp"

using namespace ringlet;
using namespace ringlet::c;

namespace {

Options to_options(const ringlet_options* pointer, std::size_t size) {
  Options options;
  if (pointer == nullptr) return options;
  const ringlet_options given = read_sized(pointer, size);
  if (given.name != nullptr) options.name = given.name;
  set_limit(options.timeout, given.timeout_ms, "timeout_ms");
  set_limit(options.peer_timeout, given.peer_timeout_ms, "peer_timeout_ms");
  options.sums = enumerator(given.sums, Options::Sums::invariant, "kind of sums");
  if (given.while_waiting != nullptr) {
    options.while_waiting = [given] {
      check_hook(given.while_waiting(given.user), ErrorCode::aborted, "while_waiting");
    };
  }
  return options;
}

AllGather to_all_gather(ringlet_all_gather_hook hook, void* user) {
  required(hook, "all-gather callback");
  return [=](const void* mine, void* all, std::size_t bytes) {
    check_hook(hook(user, mine, all, bytes), ErrorCode::startup, "all-gather");
  };
}

Store to_store(ringlet_set_hook set, ringlet_get_hook get, void* user) {
  required(set, "set callback");
  required(get, "get callback");
  Store store;
  store.set = [=](const std::string& key, const std::string& value) {
    check_hook(set(user, key.c_str(), value.data(), value.size()), ErrorCode::startup, "set");
  };
  store.get = [=](const std::string& key) -> std::string {
    const void* value = nullptr;
    std::size_t bytes = 0;
    check_hook(get(user, key.c_str(), &value, &bytes), ErrorCode::startup, "get");
    if (bytes == 0) return {};
    return {static_cast<const char*>(required(value, "value from the get callback")), bytes};
  };
  return store;
}

}  // namespace

ringlet_code ringlet_init_sized(const ringlet_options* options, size_t options_size,
                                ringlet_communicator** world) {
  return guarded([&] { hand_out(world, [&] { return init(to_options(options, options_size)); }); });
}

ringlet_code ringlet_init_rendezvous_sized(int rank, int size, const char* rendezvous,
                                           const ringlet_options* options, size_t options_size,
                                           ringlet_communicator** world) {
  return guarded([&] {
    hand_out(world, [&] {
      return init(rank, size, required(rendezvous, "rendezvous"),
                  to_options(options, options_size));
    });
  });
}

ringlet_code ringlet_init_all_gather_sized(int rank, int size, ringlet_all_gather_hook all_gather,
                                           void* user, const ringlet_options* options,
                                           size_t options_size, ringlet_communicator** world) {
  return guarded([&] {
    hand_out(world, [&] {
      return init(rank, size, to_all_gather(all_gather, user), to_options(options, options_size));
    });
  });
}

ringlet_code ringlet_init_store_sized(int rank, int size, ringlet_set_hook set,
                                      ringlet_get_hook get, void* user,
                                      const ringlet_options* options, size_t options_size,
                                      ringlet_communicator** world) {
  return guarded([&] {
    hand_out(world, [&] {
      return init(rank, size, to_store(set, get, user), to_options(options, options_size));
    });
  });
}

ringlet_code ringlet_allocate(size_t bytes, void** buffer) {
  return guarded([&] {
    *required(buffer, "place for the buffer") = nullptr;
    *buffer = allocate(bytes);
  });
}

void ringlet_deallocate(void* buffer) { deallocate(buffer); }

const char* ringlet_version() { return RINGLET_VERSION; }

ringlet_code ringlet_set_log_sink(ringlet_log_sink sink, void* user) {
  return guarded([&] {
    if (sink == nullptr) return set_log_sink({});
    set_log_sink([=](LogLevel level, std::string_view line) {
      sink(user, static_cast<int>(level), std::string(line).c_str());
    });
  });
}

ringlet_code ringlet_trim_memory(size_t* held) {
  return guarded([&] {
    const std::size_t bytes = ringlet::trim_memory();
    if (held != nullptr) *held = bytes;
  });
}
