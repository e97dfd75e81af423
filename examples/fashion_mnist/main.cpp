// Data-parallel training: each rank takes a share of every batch, and Ringlet averages the
// gradients. All ranks get the same bits, so their copies of the network never drift apart.
#include <ringlet/codec.hpp>
#include <ringlet/ringlet.hpp>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>

#include "network.hpp"

namespace {

using ringlet::Communicator;
using ringlet::DataType;
using ringlet::Op;

constexpr int kEpochs = 10;
constexpr std::size_t kBatch = 128;  // Over all ranks.
constexpr float kFirstRate = 0.1F;   // The learning rate falls linearly from this to zero.
constexpr float kMomentum = 0.9F;
constexpr float kWeightDecay = 1e-4F;
constexpr double kGoal = 0.85;

struct Choices {
  std::string folder = "/usr/share/datasets/fashion-mnist";
  std::string codec = "none";
  bool feedback = false;  // Error feedback. It is always on with a sparse codec.
};

class Trainer {
 public:
  Trainer(Communicator& world, const Choices& choices) : world_(world), choices_(choices) {
    float* const weights = parameters_.data();
    if (world.rank() == 0) randomise(parameters_);
    world.run(ringlet::broadcast(weights, weights, kParameters, DataType::f32, 0));
  }

  /// Returns the mean loss.
  double run_epoch(const Dataset& data, int epoch) {
    std::vector<std::size_t> order(data.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937(epoch));  // The same on all ranks.
    double loss = 0;
    for (std::size_t first = 0; first < order.size(); first += kBatch) {
      const auto batch = std::span(order).subspan(first, std::min(kBatch, order.size() - first));
      loss += find_gradient(data, batch);
      const float epochs_done = static_cast<float>(epoch) + ratio(first, order.size());
      descend(kFirstRate * (1 - epochs_done / kEpochs));
    }
    return sum_over_ranks(loss) / static_cast<double>(data.size());
  }

  double accuracy(const Dataset& data) {
    double right = 0;
    for (std::size_t i = world_.rank(); i < data.size(); i += world_.size()) {
      if (classify(parameters_, data[i]) == data[i].label) ++right;
    }
    return sum_over_ranks(right) / static_cast<double>(data.size());
  }

  /// Each rank's FNV-1a hash of its parameters.
  std::vector<std::uint64_t> gather_hashes() {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const std::byte byte : std::as_bytes(std::span(parameters_))) {
      hash = (hash ^ static_cast<std::uint64_t>(byte)) * 0x100000001b3;
    }
    std::vector<std::uint64_t> hashes(world_.size());
    world_.run(ringlet::all_gather(&hash, hashes.data(), 1, DataType::u64));
    return hashes;
  }

 private:
  static float ratio(std::size_t a, std::size_t b) {
    return static_cast<float>(a) / static_cast<float>(b);
  }

  /// Computes the gradient of this rank's share of the batch, scaled so that the average over the
  /// ranks is the whole batch's gradient. Returns the share's total loss.
  double find_gradient(const Dataset& data, std::span<const std::size_t> batch) {
    std::ranges::fill(gradient_, 0.0F);
    const float weight = ratio(world_.size(), batch.size());  // Right for unequal shares too.
    double loss = 0;
    for (std::size_t i = world_.rank(); i < batch.size(); i += world_.size()) {
      loss += add_gradient(parameters_, data[batch[i]], weight, gradient_);
    }
    return loss;
  }

  /// Takes one SGD step. Momentum is linear, so the ranks can average either the gradients or the
  /// finished steps. With error feedback they average the steps, so that momentum does not amplify
  /// what the codec sends late.
  void descend(float rate) {
    if (!choices_.feedback) average(gradient_);
    for (std::size_t i = 0; i < kParameters; ++i) {
      velocity_[i] = kMomentum * velocity_[i] + gradient_[i] + kWeightDecay * parameters_[i];
      step_[i] = rate * velocity_[i];
    }
    if (choices_.feedback) average(step_);
    for (std::size_t i = 0; i < kParameters; ++i) parameters_[i] -= step_[i];
    const auto zeros = [&] { return static_cast<std::size_t>(std::ranges::count(step_, 0)); };
    if (choices_.feedback && zeros() > kParameters / 2) drop_stale_momentum();
  }

  /// Clears the momentum of the weights that have just moved. A sparse codec holds a weight's steps
  /// back and then delivers many at once. The momentum dates from before that jump, and would carry
  /// the weight too far (Lin et al. 2018, Deep Gradient Compression).
  void drop_stale_momentum() {
    for (std::size_t i = 0; i < kParameters; ++i) velocity_[i] = step_[i] == 0 ? velocity_[i] : 0;
  }

  void average(std::vector<float>& x) {
    auto call = ringlet::allreduce(x.data(), x.data(), x.size(), DataType::f32, Op::average);
    call.codec = choices_.codec;
    if (choices_.feedback) call.feedback = &feedback_;
    world_.run(call);
  }

  double sum_over_ranks(double value) {
    world_.run(ringlet::allreduce(&value, &value, 1, DataType::f64));
    return value;
  }

  Communicator& world_;
  const Choices& choices_;
  ringlet::ErrorFeedback feedback_;
  std::vector<float> parameters_ = std::vector<float>(kParameters);
  std::vector<float> gradient_ = std::vector<float>(kParameters);
  std::vector<float> velocity_ = std::vector<float>(kParameters);
  std::vector<float> step_ = std::vector<float>(kParameters);
};

int count_hosts(const Communicator& world) {
  int last = 0;
  for (int rank = 0; rank < world.size(); ++rank) last = std::max(last, world.host_of(rank));
  return last + 1;
}

bool train(Choices choices) {
  choices.feedback |= ringlet::codec_named(choices.codec).traits().sparse;
  const Dataset training(choices.folder, "train");
  const Dataset test(choices.folder, "t10k");
  Communicator world = ringlet::init();
  const auto say = [&](const char* format, auto... values) {
    if (world.rank() == 0) std::printf(format, values...);
    std::fflush(stdout);
  };
  say("Fashion-MNIST: %zu pictures, %zu parameters, %d rank(s) on %d host(s)\n", training.size(),
      kParameters, world.size(), count_hosts(world));
  if (choices.codec != "none") {
    const bool idle =
        count_hosts(world) == 1 && choices.codec.find("links=all") == std::string::npos;
    say("codec: %s%s%s\n", choices.codec.c_str(), choices.feedback ? ", with error feedback" : "",
        idle ? " (on one host, only links=all compresses anything)" : "");
  }

  Trainer trainer(world, choices);
  const auto start = std::chrono::steady_clock::now();
  double accuracy = 0;
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    const double loss = trainer.run_epoch(training, epoch);
    accuracy = trainer.accuracy(test);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    say("epoch %2d/%d  loss %.4f  test accuracy %.2f%%  %5.1f s\n", epoch + 1, kEpochs, loss,
        100 * accuracy, elapsed.count());
  }

  const std::vector<std::uint64_t> hashes = trainer.gather_hashes();
  for (int rank = 0; rank < world.size(); ++rank) {
    say("rank %d, host %d: weights hash to %016lx\n", rank, world.host_of(rank), hashes[rank]);
  }
  const bool identical = std::ranges::count(hashes, hashes[0]) == world.size();
  const bool passed = identical && accuracy >= kGoal;
  say("%s: test accuracy %.2f%% (goal %.0f%%), weights %s\n", passed ? "OK" : "FAILED",
      100 * accuracy, 100 * kGoal, identical ? "identical on all ranks" : "differ between ranks");
  world.close();
  return passed;
}

}  // namespace

int main(int argc, char** argv) {
  Choices choices;
  for (int i = 1; i < argc; ++i) {
    const std::string_view option = argv[i];
    if (option == "--feedback") {
      choices.feedback = true;
    } else if ((option == "--data" || option == "--codec") && i + 1 < argc) {
      (option == "--data" ? choices.folder : choices.codec) = argv[++i];
    } else {
      std::fputs("usage: mpirun -n 4 fashion_mnist [--data FOLDER] [--codec TEXT] [--feedback]\n",
                 stderr);
      return 2;
    }
  }
  try {
    return train(choices) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
    return 1;
  }
}
