#include "cli/placement.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/wire.hpp"
#include "cli/leave_pmix.hpp"
#include "transport/connect/bootstrap/pmix.hpp"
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

/// The kernel picks them. Nothing listens, and both are held at once so that they differ.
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

/// Not the host's name, which may map to loopback or be unknown elsewhere.
std::string address_of(const Card& card, std::span<const NetworkStack> all) {
  if (std::ranges::count(all, card.stack.id, &NetworkStack::id) == std::ssize(all)) {
    return "127.0.0.1";
  }
  const std::vector<Interface> interfaces = likeliest_first(card.wanted_devices, card.stack, all);
  if (!interfaces.empty()) return interfaces[0].address.host();
  fail(ErrorCode::startup,
       "no network device of rank 0 reaches the other hosts; set RINGLET_INTERFACE");
}

}  // namespace

std::optional<Placement> agree_on_placement() {
  if (!environment("PMIX_NAMESPACE") || !environment("PMIX_RANK")) return std::nullopt;
  const Settings settings = Settings::read();
  const auto bootstrap = bootstrap_from_pmix(settings, "ringlet.exec");
  if (!bootstrap) {
    fail(ErrorCode::startup,
         "PMIX_NAMESPACE is set, but no PMIx server answers; start with Open MPI's mpirun");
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
                   .jax_port = first.ports[1]};
}

}  // namespace ringlet
