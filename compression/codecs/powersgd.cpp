// PowerSGD (Vogels et al., 2019). A tensor is a matrix M, whose rows are its first axis.
//
//   P = MQ, summed over the ranks and made orthonormal;  Q = MᵀP, summed;  the result is PQᵀ.
//
// Q is the state, so each round is one more step of a power iteration. P and Q lie column by
// column.
#include <cmath>
#include <numeric>

#include "base/hash.hpp"
#include "compression/array_loops.hpp"
#include "compression/codecs/codecs.hpp"

namespace ringlet {
namespace {

double product_of(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

void divide(std::span<float> column, double divisor) {
  for (float& value : column) value = static_cast<float>(value / divisor);
}

/// A power of two. The product with a unit vector of this length, over it, is no larger than the
/// largest value. So P and Q overflow only where the matrix does.
float room_for_sums_of(std::size_t length) {
  return static_cast<float>(std::bit_ceil(static_cast<std::size_t>(std::sqrt(length)) + 1));
}

/// Gram-Schmidt, applied twice. A column that adds nothing but rounding errors becomes zero.
void make_orthonormal(std::span<float> columns, std::size_t length) {
  for (std::size_t at = 0; at < columns.size(); at += length) {
    const std::span<float> column = columns.subspan(at, length);
    for (const double least : {0.0, 1e-5, 0.5}) {
      for (std::size_t other = 0; other < at && least > 0; other += length) {
        const auto along = static_cast<float>(product_of(column, columns.subspan(other, length)));
        array_loops().add_multiple(column, -along, &columns[other]);
      }
      const double norm = std::sqrt(product_of(column, column));
      norm <= least ? void(std::ranges::fill(column, 0)) : divide(column, norm);
    }
  }
}

class PowerSgd final : public TensorCodec {
 public:
  explicit PowerSgd(std::size_t rank) : rank_(rank) {}

  /// A matrix is compressed only if that at least halves its bytes.
  Sizes sizes(std::span<const std::size_t> shape) const override {
    if (shape.size() < 2) return {};
    const std::size_t rows = shape[0];
    const std::size_t width =
        std::accumulate(shape.begin() + 1, shape.end(), std::size_t{1}, std::multiplies());
    if (2 * (rows + width) * rank_ >= rows * width) return {};
    return {
        .message = std::max(rows, width) * rank_, .state = width * rank_, .scratch = rows * rank_};
  }

  std::size_t advance(const TensorStage& tensor) const override {
    const std::size_t rows = tensor.shape[0], width = tensor.values.size() / rows;
    const std::span<float> p = tensor.scratch, q = tensor.state, message = tensor.message;
    const ArrayLoops& loops = array_loops();
    // Each row is read from memory once for all the columns.
    const auto for_rows = [&](std::span<float> matrix, const auto& work) {
      for (std::size_t i = 0; i < rows && !matrix.empty(); ++i) {
        for (std::size_t k = 0; k < rank_; ++k)
          work(matrix.subspan(i * width, width), k * rows + i, k * width);
      }
    };

    const float damping = 1 / room_for_sums_of(rows);

    if (tensor.stage == 0) {
      prepare(q, width, tensor.seed);
      for_rows(tensor.values,
               [&](auto row, auto in_p, auto in_q) { message[in_p] = loops.dot(row, &q[in_q]); });
      return p.size();
    }
    if (tensor.stage == 1) {
      std::ranges::copy(message.first(p.size()), p.begin());
      make_orthonormal(p, rows);
      std::ranges::fill(q, 0);
      for_rows(tensor.values, [&](auto row, auto in_p, auto in_q) {
        loops.add_multiple(q.subspan(in_q, width), p[in_p] * damping, row.data());
      });
      std::ranges::copy(q, message.begin());
      return q.size();
    }
    // A rank drops what its own Q misses. With the summed Q, the residuals would drift apart.
    for_rows(tensor.values, [&](auto row, auto in_p, auto in_q) {
      if (!tensor.dropped.empty()) {
        const auto dropped = tensor.dropped.subspan(row.data() - tensor.values.data(), width);
        if (in_q == 0) std::ranges::copy(row, dropped.begin());
        loops.add_multiple(dropped, -p[in_p] / damping, &q[in_q]);
      }
      if (in_q == 0) std::ranges::fill(row, 0);
      loops.add_multiple(row, p[in_p] / damping, &message[in_q]);
    });
    std::ranges::copy(message.first(q.size()), q.begin());
    return 0;
  }

 private:
  /// Each column gets a little noise, which at first is all that it has. Without it, exact zeros in
  /// Q would hide a gradient that appears in those places later.
  static void prepare(std::span<float> q, std::size_t width, std::uint64_t seed) {
    const float noise = 0x1p-25F / room_for_sums_of(width);
    for (std::size_t at = 0; at < q.size(); at += width) {
      const std::span<float> column = q.subspan(at, width);
      if (const double norm = std::sqrt(product_of(column, column)); norm > 0) divide(column, norm);
      for (std::size_t i = 0; i < width; ++i)
        column[i] +=
            noise * (static_cast<float>(static_cast<std::int16_t>(mix(seed, at + i))) + 0.5F);
      divide(column, std::sqrt(product_of(column, column)) * room_for_sums_of(width));
    }
  }

  std::size_t rank_;
};

}  // namespace

std::unique_ptr<TensorCodec> make_powersgd(CodecParameters& parameters) {
  return std::make_unique<PowerSgd>(whole_number(parameters, "rank", 4, 1, 1024));
}

}  // namespace ringlet
