#include "cli/placement.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/wire.hpp"
#include "cli/leave_pmix.hpp"
#include "transport/connect/bootstrap/launchers.hpp"
#include "transport/connect/devices.hpp"

namespace ringlet {
namespace {

struct Card {
  NetworkStack stack;
  std::string wanted_devices;
  std::array<int, 2> ports{};
  static void fields(auto& self, auto& visit) {
    visit(self.stack, self.wanted_devices, self.ports);
  }
};

/// The kernel picks the ports. Nothing listens on them, and both are bound at once so that they
/// differ.
std::array<int, 2> free_ports() {
  std::array<Descriptor, 2> held;
  std::array<int, 2> ports{};
  for (std::size_t i = 0; i < ports.size(); ++i) {
    held[i] = Descriptor(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in any{};
    any.sin_family = AF_INET;
    auto* const address = reinterpret_cast<sockaddr*>(&any);
    socklen_t length = sizeof any;
    if (bind(held[i].get(), address, length) != 0 ||
        getsockname(held[i].get(), address, &length) != 0) {
      fail(ErrorCode::system, "cannot find a free port: {}", errno_text());
    }
    ports[i] = ntohs(any.sin_port);
  }
  return ports;
}

/// An IP address, because the host's name may map to loopback or be unknown elsewhere.
std::string address_of(const Card& card, std::span<const NetworkStack> all) {
  if (std::ranges::count(all, card.stack.id, &NetworkStack::id) == std::ssize(all)) {
    return "127.0.0.1";
  }
  const std::vector<Interface> interfaces = likeliest_first(card.wanted_devices, card.stack, all);
  if (!interfaces.empty()) return interfaces[0].address.host();
  fail(ErrorCode::startup,
       "no network device of rank 0 reaches the other hosts; set RINGLET_INTERFACE");
}

/// Where the launcher has set PyTorch's variables, the ranks need not meet.
Placement placement_from(const LaunchVariables& given) {
  return {.rank = given.rank,
          .size = given.size.value_or(1),
          .local_rank = std::max(std::atoi(environment("LOCAL_RANK").value_or("0").c_str()), 0),
          .address = given.host,
          .torch_port = given.port(1),
          .jax_port = given.port(2),
          .supervisors_port = given.port(3)};
}

}  // namespace

std::optional<Placement> agree_on_placement() {
  if (const auto given = has_launch_server() ? std::nullopt : torch_variables())
    return placement_from(*given);
  const bool under_pmix = environment("PMIX_NAMESPACE") && environment("PMIX_RANK");
  const Settings settings = Settings::read();
  const auto bootstrap = bootstrap_from_launcher(settings, "ringlet.exec");
  if (!bootstrap && !has_launch_server()) return std::nullopt;
  if (!bootstrap) {
    fail(ErrorCode::startup, "{} server answers; start with mpirun, mpiexec, srun or torchrun",
         under_pmix ? "PMIX_NAMESPACE is set, but no PMIx"
                    : "PMI_FD or PMI_PORT is set, but no PMI");
  }
  Card mine{this_network_stack(), settings.interface};
  if (bootstrap->rank == 0) mine.ports = free_ports();
  const std::vector<std::string> cards = bootstrap->exchange(pack(mine));
  leave_pmix();  // An exec runs no exit handler.

  std::vector<NetworkStack> stacks(cards.size());
  std::ranges::transform(cards, stacks.begin(),
                         [](const std::string& card) { return unpack<Card>(card).stack; });
  const auto here_among_first = [&](int ranks) {
    return static_cast<int>(
        std::ranges::count(std::span(stacks).first(ranks), mine.stack.id, &NetworkStack::id));
  };
  const Card first = unpack<Card>(cards[0]);
  return Placement{.rank = bootstrap->rank,
                   .size = bootstrap->size,
                   .local_rank = here_among_first(bootstrap->rank),
                   .local_size = here_among_first(bootstrap->size),
                   .address = address_of(first, stacks),
                   .torch_port = first.ports[0],
                   .jax_port = first.ports[1],
                   .supervisors_port = first.ports[0]};
}

}  // namespace ringlet
