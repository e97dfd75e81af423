// Ranks meet through JAX's own key-value store. The launcher's world would not do: it may hold
// several JAX jobs, which XLA would then silently merge.
#include "bindings/jax/job.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "bindings/jax/python.hpp"

namespace ringlet::jax {
namespace {

// The same timeout as jax.distributed.initialize has. A process arrives when it first uses a
// device.
constexpr std::chrono::milliseconds kArrivalTime = std::chrono::minutes(5);

// The first line of a program's text has its number of devices. `_backends` makes no new backend.
constexpr const char* kSmallestMesh = R"py(min((
    int(devices[1])
    for re in [__import__("re")]
    for backend in [xla_bridge._backends.get("cpu")] if backend
    for text in (program.get_hlo_text() for program in backend.live_executables())
    if re.search(r" (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)\(", text)
    for devices in [re.match(r".* num_partitions=(\d+)", text)] if devices
), default=0))py";

std::string ask_job(const std::string& question) {
  return evaluate("jax._src.distributed", "distributed.global_state." + question);
}

std::string to_hex(std::string_view bytes) {
  const std::span unsigned_bytes(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  return fmt::format("{:02x}", fmt::join(unsigned_bytes, ""));
}

std::string from_hex(const std::string& hex) {
  std::string bytes(hex.size() / 2, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<char>(std::stoi(hex.substr(2 * i, 2), nullptr, 16));
  }
  return bytes;
}

Store job_store(int generation) {
  const auto set = [=](const std::string& key, const std::string& value) {
    ask_job(fmt::format("client.key_value_set('{}/{}', '{}')", key, generation, to_hex(value)));
  };
  const auto get = [=](const std::string& key) {
    return from_hex(ask_job(fmt::format("client.blocking_key_value_get('{}/{}', {})", key,
                                        generation, kArrivalTime.count())));
  };
  return {set, get};
}

/// Counts this process's CPU devices from JAX's settings, since the devices do not exist yet.
int local_devices() {
  const int configured = std::stoi(evaluate("jax", "jax.config.jax_num_cpu_devices"));
  if (configured >= 0) return configured;
  constexpr std::string_view kFlag = "--xla_force_host_platform_device_count=";
  const char* const variable = std::getenv("XLA_FLAGS");
  const std::string_view flags = variable != nullptr ? variable : "";
  const std::size_t at = flags.rfind(kFlag);
  return at == flags.npos ? 1 : std::atoi(flags.data() + at + kFlag.size());
}

/// The check is collective, so that all processes fail together and none is left waiting.
void require_one_device_each(Communicator& world) {
  std::int32_t most = local_devices();
  world.run(allreduce(&most, &most, 1, DataType::i32, Op::max));
  if (most <= 1) return;
  fail(ErrorCode::startup,
       "a process has {} CPU devices, but XLA's MPI collectives work with one; start a process for "
       "each device, or set JAX_CPU_COLLECTIVES_IMPLEMENTATION=gloo",
       most);
}

}  // namespace

Communicator join_job() {
  static int generation = 0;  // JAX starts again after its backends are cleared.
  Communicator world = init(std::stoi(ask_job("process_id")), std::stoi(ask_job("num_processes")),
                            job_store(generation++), {.name = "jax"});
  require_one_device_each(world);
  return world;
}

std::optional<int> smallest_mesh() {
  const int devices = std::stoi(evaluate("jax._src.xla_bridge", kSmallestMesh));
  return devices > 0 ? std::optional(devices) : std::nullopt;
}

}  // namespace ringlet::jax
