// Trains on Fashion-MNIST with a gradient aggregator or with local steps, and goes on when a rank
// is lost. The defaults match examples/fashion_mnist: ten epochs in batches of 128.
#include <ringlet/aggregation.hpp>

#include <csignal>
#include <cstdio>

#include "flags.hpp"
#include "task.hpp"

namespace {

using Clock = std::chrono::steady_clock;
using ringlet::Balancer;

constexpr const char* kUsage = R"(usage: mpirun -n 4 local_steps [FLAG VALUE]...
  --method sgd|local_sgd|scaffold|diloco   --codec TEXT
  --model network|softmax   --split shuffled|sorted   --data FOLDER
  --steps 4690   --batch 128   --rate 0.1   --schedule linear|constant   --momentum 0.9
  --weight-decay 0.0001   --report STEPS (490)   --goal ACCURACY (stop there)
  With sgd: --balance static|dynamic|adaptive   --slow RANK (it computes everything three times)
  With the others: --local-steps 35   --victim RANK (it kills itself halfway), and either
    --fragments 1   --overlap 0, or
    --meet HOST:PORT (where the survivors wait for a new rank)   --replace SIZE (be that rank)
)";

struct Settings {
  Flags& flags;
  std::string method = flags.choice("--method", {"sgd", "local_sgd", "scaffold", "diloco"});
  // True for the methods with local steps. Only the flags that the method uses are read below, so
  // that expect_no_more() refuses the others.
  bool apart = method != "sgd";
  int local_steps = apart ? flags.number("--local-steps", 35, 1) : 1;
  std::string codec = flags.text("--codec");
  const Model& model =
      flags.choice("--model", {"network", "softmax"}) == "network" ? kNetwork : kSoftmax;
  bool sorted = flags.choice("--split", {"shuffled", "sorted"}) == "sorted";
  std::string data = flags.text("--data", "/usr/share/datasets/fashion-mnist");
  int steps = flags.number("--steps", 4690, 1);
  std::size_t batch = flags.number("--batch", 128, 1);  // Over all ranks.
  float rate = flags.number("--rate", 0.1F);
  bool falls = flags.choice("--schedule", {"linear", "constant"}) == "linear";
  float momentum = flags.number("--momentum", 0.9F);
  float weight_decay = flags.number("--weight-decay", 1e-4F);
  int report = flags.number("--report", 490, 1);
  double goal = flags.number("--goal", 0.0);
  std::string balance = apart ? "" : flags.choice("--balance", {"static", "dynamic", "adaptive"});
  int slow = apart ? -1 : flags.number("--slow", -1);
  int fragments = apart ? flags.number("--fragments", 1, 1) : 1;
  int overlap = apart ? flags.number("--overlap", 0) : 0;
  int victim = apart ? flags.number("--victim", -1) : -1;
  // A new rank works out its step from the number of rounds, so it must join at the end of a round.
  // That rules out fragments and overlap.
  std::string meet = apart && fragments == 1 && overlap == 0 ? flags.text("--meet") : "";
  int replace = meet.empty() ? 0 : flags.number("--replace", 0, 2);
};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Trainer {
 public:
  explicit Trainer(const Settings& settings) : s_(settings) { s_.model.initialise(parameters_); }

  void train_in_step() {
    const ringlet::Tensor gradient = as_tensor(gradient_);
    ringlet::Aggregator aggregator(world_, {&gradient, 1}, {.codec = s_.codec});
    Balancer balancer(world_, s_.batch,
                      s_.balance == "static"    ? Balancer::Policy::fixed
                      : s_.balance == "dynamic" ? Balancer::Policy::dynamic
                                                : Balancer::Policy::adaptive);
    start_ = Clock::now();
    for (int step = 0; step < s_.steps; ++step) {
      const Balancer::Share share = balancer.share();
      const Clock::time_point began = Clock::now();
      for (int i = world_.rank() == s_.slow ? 3 : 1; i > 0; --i) find_gradient(step, share);
      const double computed = seconds_since(began);
      aggregator.set_weight(static_cast<double>(share.count));
      aggregator.submit(gradient.name);
      aggregator.wait();
      balancer.update(computed);
      descend(step);
      if (report(step + 1, aggregator)) break;
    }
  }

  void train_apart() {
    ringlet::LocalOptions options = s_.method == "scaffold" ? ringlet::scaffold(s_.local_steps)
                                    : s_.method == "diloco" ? ringlet::diloco(s_.local_steps)
                                                            : ringlet::local_sgd(s_.local_steps);
    options.codec = s_.codec;
    options.fragments = s_.fragments;
    options.overlap = s_.overlap;
    const ringlet::Tensor parameters = as_tensor(parameters_);
    const ringlet::Tensor gradient = as_tensor(gradient_);
    ringlet::LocalSteps sync(world_, {&parameters, 1}, options);  // A new rank catches up here.
    const int first_rank = s_.replace == 0 ? world_.rank() : -2;

    start_ = Clock::now();
    for (int step = static_cast<int>(sync.rounds()) * s_.local_steps; step < s_.steps; ++step) {
      if (first_rank == s_.victim && step == s_.steps / 2) std::raise(SIGKILL);
      const std::size_t first = s_.batch * world_.rank() / world_.size();
      find_gradient(step, {first, s_.batch * (world_.rank() + 1) / world_.size() - first});
      sync.correct({&gradient, 1});
      descend(step);
      try {
        sync.step(rate_at(step));
        if (step + 1 == s_.steps && sync.state() != ringlet::LocalSteps::State::idle)
          sync.synchronise();
      } catch (const ringlet::Error& error) {
        if (error.code() != ringlet::ErrorCode::peer_lost) throw;
        if (world_.rank() == 0) std::printf("%s\n", error.what());
        world_ = world_.shrink();
        sync.join(world_);  // This repeats the round.
        if (!s_.meet.empty()) {
          world_ = ringlet::init(world_.rank(), world_.size() + 1, s_.meet);
          sync.join(world_);
        }
      }
      if (report(step + 1, sync)) break;
    }
  }

 private:
  static ringlet::Tensor as_tensor(std::vector<float>& values) {
    return {"weights", values.data(), ringlet::DataType::f32, {values.size()}};
  }

  float rate_at(int step) const {
    return s_.falls ? s_.rate * static_cast<float>(s_.steps - step) / s_.steps : s_.rate;
  }

  /// Computes the mean gradient over this rank's share of the step's batch.
  void find_gradient(int step, Balancer::Share share) {
    std::ranges::fill(gradient_, 0.0F);
    for (const std::size_t i :
         s_.sorted ? batches_.sorted(step, share.count, world_.rank(), world_.size())
                   : batches_.shuffled(step * s_.batch + share.first, share.count))
      s_.model.add_gradient(parameters_, training_[i], 1.0F / share.count, gradient_);
  }

  void descend(int step) {
    const float rate = rate_at(step);
    const float momentum = s_.momentum;
    const float decay = s_.weight_decay;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      velocity_[i] = momentum * velocity_[i] + gradient_[i] + decay * parameters_[i];
      parameters_[i] -= rate * velocity_[i];
    }
  }

  /// Prints progress when it is due. Returns true once the goal is reached.
  bool report(int steps, const ringlet::Synchroniser& sync) {
    if (steps % s_.report != 0 && steps != s_.steps) return false;
    double right = 0;
    if (world_.rank() == 0) {
      const double seconds = seconds_since(start_);
      const ringlet::Statistics statistics = sync.statistics();
      right = accuracy(s_.model, parameters_, test_);
      std::printf(
          "step %d  ranks %d  rounds %lu  seconds %.3f  waited %.3f  sent %lu  accuracy %.4f\n",
          steps, world_.size(), statistics.rounds, seconds, statistics.waited_seconds,
          statistics.bytes_sent, right);
      std::fflush(stdout);
    }
    if (s_.goal == 0) return false;
    world_.run(ringlet::broadcast(&right, &right, 1, ringlet::DataType::f64, 0));
    return right >= s_.goal;
  }

  const Settings& s_;
  const Dataset training_{s_.data, "train"};
  const Dataset test_{s_.data, "t10k"};
  Batches batches_{training_};
  std::vector<float> parameters_ = std::vector<float>(s_.model.parameters);
  std::vector<float> gradient_ = parameters_;
  std::vector<float> velocity_ = parameters_;
  ringlet::Communicator world_ =
      s_.replace == 0 ? ringlet::init() : ringlet::init(s_.replace - 1, s_.replace, s_.meet);
  Clock::time_point start_;
};

}  // namespace

int main(int argc, char** argv) try {
  Flags flags(argc, argv);
  const Settings settings{flags};
  flags.expect_no_more();
  Trainer trainer(settings);
  settings.apart ? trainer.train_apart() : trainer.train_in_step();
  return 0;
} catch (const std::invalid_argument& error) {
  std::fprintf(stderr, "local_steps: %s\n%s", error.what(), kUsage);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "local_steps: %s\n", error.what());
  return 1;
}
