// Just enough linear algebra for the example.
#pragma once

#include <ringlet/sharding.hpp>

#include <cmath>

struct Matrix {
  Matrix(std::size_t height, std::size_t width)
      : rows(height), columns(width), values(height * width) {}

  double& at(std::size_t row, std::size_t column) { return values[row * columns + column]; }
  double at(std::size_t row, std::size_t column) const { return values[row * columns + column]; }

  void add(const Matrix& other, double factor = 1) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += factor * other.values[i];
  }

  Matrix part(const ringlet::Box& box) const {
    Matrix result(box[0].size(), box[1].size());
    for (std::size_t i = 0; i < result.rows; ++i) {
      for (std::size_t j = 0; j < result.columns; ++j) {
        result.at(i, j) = at(box[0].start + i, box[1].start + j);
      }
    }
    return result;
  }

  Matrix transposed() const {
    Matrix result(columns, rows);
    for (std::size_t i = 0; i < rows; ++i) {
      for (std::size_t j = 0; j < columns; ++j) result.at(j, i) = at(i, j);
    }
    return result;
  }

  std::size_t rows;
  std::size_t columns;
  std::vector<double> values;
};

inline Matrix operator*(const Matrix& a, const Matrix& b) {
  Matrix product(a.rows, b.columns);
  for (std::size_t i = 0; i < a.rows; ++i) {
    for (std::size_t k = 0; k < a.columns; ++k) {
      for (std::size_t j = 0; j < b.columns; ++j) product.at(i, j) += a.at(i, k) * b.at(k, j);
    }
  }
  return product;
}
