// Trains a stack of residual MLP blocks with data, tensor and pipeline parallelism, and checks that
// every weight comes out as in a serial run.
//
//   mpirun -n 8 parallel_training [data | model | pipeline | hybrid | adaptive]...
#include <cstdio>
#include <random>

#include "matrix.hpp"

namespace {

using ringlet::Communicator;
using ringlet::Sharding;

constexpr int kLayers = 8;
constexpr std::size_t kWidth = 16;
constexpr std::size_t kHidden = 32;
constexpr int kBatch = 32;
constexpr int kMicrobatches = 2;
constexpr int kSteps = 20;
constexpr double kRate = 0.02;
constexpr auto kType = ringlet::DataType::f64;

/// A seed gives the same matrix on every rank.
Matrix random_matrix(std::size_t rows, std::size_t columns, unsigned seed, double scale) {
  std::mt19937 random(seed);
  Matrix matrix(rows, columns);
  for (double& value : matrix.values) value = std::normal_distribution(0.0, scale)(random);
  return matrix;
}

Matrix summed(Communicator& group, Matrix m) {
  group.run(ringlet::allreduce(m.values.data(), m.values.data(), m.values.size(), kType));
  return m;
}

/// y = x + tanh(x * up) * down. With `up` split by columns and `down` by rows, the forward and the
/// backward pass each need one allreduce.
struct Block {
  Matrix up;
  Matrix down;
  Matrix up_gradient = {up.rows, up.columns};
  Matrix down_gradient = {down.rows, down.columns};
  std::vector<std::pair<Matrix, Matrix>> saved = {};  // The input and hidden values of each pass.

  void forward(Matrix& x, Communicator& model) {
    Matrix hidden = x * up;
    for (double& value : hidden.values) value = std::tanh(value);
    saved.emplace_back(x, hidden);
    x.add(summed(model, hidden * down));
  }

  /// Backpropagates through the latest forward pass, and frees what that pass saved.
  void backward(Matrix& gradient, Communicator& model) {
    const auto& [x, hidden] = saved.back();
    Matrix inner = gradient * down.transposed();
    for (std::size_t i = 0; i < inner.values.size(); ++i) {
      inner.values[i] *= 1 - hidden.values[i] * hidden.values[i];
    }
    down_gradient.add(hidden.transposed() * gradient);
    up_gradient.add(x.transposed() * inner);
    gradient.add(summed(model, inner * up.transposed()));
    saved.pop_back();
  }

  void update(Communicator& data) {
    up.add(summed(data, std::exchange(up_gradient, {up.rows, up.columns})), -kRate);
    down.add(summed(data, std::exchange(down_gradient, {down.rows, down.columns})), -kRate);
  }
};

/// One rank's part of the model and of the batch.
class Trainer {
 public:
  Trainer(Communicator& world, const ringlet::Mesh& mesh)
      : mesh_(mesh),
        rank_(world.rank()),
        data_(mesh.communicator(world, {"data"})),
        stages_(mesh.communicator(world, {"pipeline"})),
        model_(mesh.communicator(world, {"model"})),
        layers_(Sharding(mesh, {{"pipeline"}}).slice({kLayers}, rank_)[0]) {
    for (unsigned layer = layers_.start; layer < layers_.stop; ++layer) {
      blocks_.push_back(share_of({random_matrix(kWidth, kHidden, 2 * layer, 0.2),
                                  random_matrix(kHidden, kWidth, 2 * layer + 1, 0.1)}));
    }
  }

  /// Runs all microbatches forward, then all backward, and updates the weights. Returns the loss.
  double step() {
    const int stage = stages_.rank();
    const bool last = stage + 1 == stages_.size();
    Matrix loss(1, 1);
    std::vector<Matrix> gradients;
    for (unsigned microbatch = 0; microbatch < kMicrobatches; ++microbatch) {
      Matrix x = samples(100 + microbatch);
      if (stage > 0)
        stages_.run(ringlet::receive(x.values.data(), x.values.size(), kType, stage - 1));
      for (Block& block : blocks_) block.forward(x, model_);
      if (!last) stages_.run(ringlet::send(x.values.data(), x.values.size(), kType, stage + 1));
      x.add(samples(200 + microbatch), -1);
      for (double& error : x.values) {
        loss.values[0] += error * error / 2 / kBatch;
        error /= kBatch;
      }
      gradients.push_back(x);
    }
    for (; !gradients.empty(); gradients.pop_back()) {
      std::vector<double>& g = gradients.back().values;
      if (!last) stages_.run(ringlet::receive(g.data(), g.size(), kType, stage + 1));
      for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
        block->backward(gradients.back(), model_);
      }
      if (stage > 0) stages_.run(ringlet::send(g.data(), g.size(), kType, stage - 1));
    }
    for (Block& block : blocks_) block.update(data_);
    return summed(stages_, last ? summed(data_, loss) : Matrix(1, 1)).values[0];
  }

  /// Sums the absolute differences between this rank's weights and the same weights in `serial`.
  double distance_from(const Trainer& serial) const {
    double distance = 0;
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      Block block = share_of(serial.blocks_[layers_.start + i]);
      block.up.add(blocks_[i].up, -1);
      block.down.add(blocks_[i].down, -1);
      for (const double value : block.up.values) distance += std::abs(value);
      for (const double value : block.down.values) distance += std::abs(value);
    }
    return distance;
  }

 private:
  Matrix shard(const Matrix& whole, const ringlet::PartitionSpec& spec) const {
    return whole.part(Sharding(mesh_, spec).slice({whole.rows, whole.columns}, rank_));
  }
  Block share_of(const Block& whole) const {
    return {shard(whole.up, {{}, {"model"}}), shard(whole.down, {{"model"}, {}})};
  }
  Matrix samples(unsigned seed) const {
    return shard(random_matrix(kBatch / kMicrobatches, kWidth, seed, 1), {{"data"}, {}});
  }

  ringlet::Mesh mesh_;
  int rank_;
  Communicator data_;
  Communicator stages_;
  Communicator model_;
  ringlet::Interval layers_;
  std::vector<Block> blocks_;
};

bool matches_serial_run(Communicator& world, std::string_view scheme) {
  constexpr std::size_t kModelBytes = kLayers * 2 * kWidth * kHidden * sizeof(double);
  const ringlet::TrainingStep step{.parameter_bytes = kModelBytes,
                                   .activation_bytes = kBatch * kWidth * sizeof(double),
                                   .layers = kLayers,
                                   .batch = kBatch,
                                   .microbatches = kMicrobatches,
                                   .allreduces_per_layer = 2};
  const auto degrees = scheme == "hybrid" ? ringlet::Degrees{0, 2, 2} : ringlet::Degrees{};
  const ringlet::Mesh mesh = parallelize(ringlet::Cluster(world), scheme, step, degrees).mesh;

  Trainer parallel(world, mesh);
  Trainer serial(world, ringlet::Mesh({1, 1, 1}, mesh.axis_names(), {world.rank()}));
  std::vector<double> losses(kSteps);
  double serial_loss = 0;
  for (double& loss : losses) {
    loss = parallel.step();
    serial_loss = serial.step();
  }
  Matrix distance(1, 1);
  distance.values[0] = parallel.distance_from(serial);
  const double total = summed(world, distance).values[0];
  if (world.rank() == 0) {
    std::printf(
        "%s: data %d x pipeline %d x model %d, loss %.6f -> %.6f (serial %.6f), weights "
        "differ by %.1e in all\n",
        scheme.data(), mesh.shape()[0], mesh.shape()[1], mesh.shape()[2], losses.front(),
        losses.back(), serial_loss, total);
  }
  return total < 1e-9 && losses.back() < losses.front() / 2;
}

}  // namespace

int main(int argc, char** argv) try {
  Communicator world = ringlet::init();
  bool matches = argc > 1 || matches_serial_run(world, "hybrid");
  for (int i = 1; i < argc; ++i) matches = matches_serial_run(world, argv[i]) && matches;
  world.close();
  return matches ? 0 : 1;
} catch (const ringlet::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
