// `ringlet metrics` and `ringlet top`.
#include <ringlet/metrics.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/serve.hpp"
#include "cli/top.hpp"

namespace ringlet {
namespace {

void add_metrics_command(CLI::App& app) {
  CLI::App* command = app.add_subcommand("metrics", "Print the host's metrics for Prometheus");
  CLI::Option* port = command->add_option("--serve", "Serve them over HTTP; 0 takes a free port")
                          ->type_name("PORT");
  CLI::Option* address = command->add_option("--bind", "The address to serve on")
                             ->type_name("ADDRESS")
                             ->default_str("127.0.0.1")
                             ->needs(port);
  command->callback([=] {
    if (*port)
      return serve_metrics(address->as<std::string>(),
                           parse_int(port->as<std::string>(), 0, 65535));
    fmt::print("{}", metrics::text());
  });
}

void add_top_command(CLI::App& app) {
  CLI::App* command = app.add_subcommand("top", "Show what a job's ranks do, and who is slow");
  const auto options = std::make_shared<TopOptions>();
  command
      ->add_option("job-at", options->visit.address,
                   "A rank's host:port. The default is this host's jobs")
      ->type_name("PLACE");
  add_visit_options(*command, options->visit);
  CLI::Option* once = command->add_flag("--once")->description("Print one table and end");
  CLI::Option* interval = command->add_option("--interval", "The time that rates are taken over")
                              ->type_name("TIME")
                              ->default_str("1s");
  command->callback([=] {
    const auto time = parse_duration(interval->as<std::string>());
    if (time < std::chrono::milliseconds(100))
      fail(ErrorCode::invalid_argument, "--interval must be 100ms or more");
    run_top({options->visit, time, bool(*once)});
  });
}

}  // namespace

void add_metrics_commands(CLI::App& app) {
  add_metrics_command(app);
  add_top_command(app);
}

}  // namespace ringlet
