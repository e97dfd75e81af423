#include "cli/serve.hpp"

#include <httplib.h>
#include <ringlet/metrics.hpp>

#include "base/error.hpp"

namespace ringlet {

void serve_metrics(const std::string& address, int port) {
  httplib::Server server;
  server.set_payload_max_length(0);
  // The default, SO_REUSEPORT, would quietly share the port with another server.
  server.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server.Get("/metrics", [](const httplib::Request&, httplib::Response& response) {
    response.set_content(metrics::text(), "text/plain; version=0.0.4; charset=utf-8");
  });
  server.Get("/", [](const httplib::Request&, httplib::Response& response) {
    response.set_redirect("/metrics");
  });

  if (address.empty()) fail(ErrorCode::invalid_argument, "--bind needs an address");
  errno = 0;
  const int bound = port == 0                            ? server.bind_to_any_port(address)
                    : server.bind_to_port(address, port) ? port
                                                         : -1;
  if (bound < 0) {
    fail(ErrorCode::system, "cannot listen on port {} of {}: {}", port, address,
         errno != 0 ? errno_text() : "no such address");
  }
  const bool ipv6 = address.find(':') != std::string::npos;
  fmt::print("Serving http://{}:{}/metrics\n", ipv6 ? '[' + address + ']' : address, bound);
  std::fflush(stdout);
  if (!server.listen_after_bind()) fail(ErrorCode::system, "the server failed: {}", errno_text());
}

}  // namespace ringlet
