// `ringlet witness`: a member of a team that only votes.
#include <csignal>

#include "cli/commands.hpp"
#include "team/join.hpp"

namespace ringlet {
namespace {

void run_witness(const TeamOptions& options) {
  sigset_t endings;
  sigemptyset(&endings);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&endings, number);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);

  const auto program = team::start_joining(options, true);
  fmt::print("{} is a witness, until it is interrupted\n", program->name());
  std::fflush(stdout);
  for (const timespec pause{0, 200'000'000}; sigtimedwait(&endings, nullptr, &pause) < 0;) {
    if (const auto failure = program->site.condition.read([&] { return program->site.failure; }))
      throw Error(*failure);
  }
}

}  // namespace

void add_witness_command(CLI::App& app) {
  CLI::App* command = app.add_subcommand(
      "witness", "Vote in a team without training, so that two members outlive the loss of either");
  const auto options = std::make_shared<TeamOptions>();
  command
      ->add_option("--addresses", options->addresses, "The team's, in place of RINGLET_RENDEZVOUS")
      ->type_name("HOST:PORT,...");
  command->add_option("--name", options->name, "Its name in the members' logs")->type_name("NAME");
  command->callback([=] { run_witness(*options); });
}

}  // namespace ringlet
