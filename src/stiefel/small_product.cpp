#include "stiefel/small_product.h"

#include "stiefel/transpose.h"
#include "support/vectorize.h"

#include <array>

namespace liestack::detail::fused {
namespace {

// A block of the result is kBlockRows rows of two vectors each, which stay in registers.
constexpr int64_t kBlockRows = 4;
constexpr int64_t kLanes = 8;
constexpr int64_t kBlockColumns = 2 * kLanes;
constexpr int64_t kLongestSide = 128;

using Lanes = float __attribute__((vector_size(kLanes * sizeof(float)), aligned(4), may_alias));

struct Strided {
  explicit Strided(const at::Tensor& batch)
      : data(batch.const_data_ptr<float>()), matrix_step(batch.stride(0)),
        row_step(batch.stride(1)), column_step(batch.stride(2)) {}

  [[nodiscard]] const float* at(int64_t matrix, int64_t row, int64_t column) const {
    return data + (matrix * matrix_step) + (row * row_step) + (column * column_step);
  }

  const float* data;
  int64_t matrix_step, row_step, column_step;
};

struct Shape {
  int64_t rows, columns, inner;
  float weight, keep;
};

void multiply_block(float* out, const float* left, const Strided& left_steps, const float* right,
                    int64_t right_step, const Shape& shape) {
  Lanes sums[kBlockRows][2] = {};
  for (int64_t k = 0; k < shape.inner; ++k) {
    const auto* row = reinterpret_cast<const Lanes*>(right + (k * right_step));
    for (int64_t i = 0; i < kBlockRows; ++i) {
      const float factor = left[(i * left_steps.row_step) + (k * left_steps.column_step)];
      sums[i][0] += factor * row[0];
      sums[i][1] += factor * row[1];
    }
  }
  for (int64_t i = 0; i < kBlockRows; ++i) {
    auto* row = reinterpret_cast<Lanes*>(out + (i * shape.columns));
    for (int64_t half = 0; half < 2; ++half) {
      const Lanes scaled = shape.weight * sums[i][half];
      row[half] = shape.keep == 0 ? scaled : scaled + (shape.keep * row[half]);
    }
  }
}

} // namespace

bool are_small_products(const at::Tensor& out, const Product& product) {
  return out.is_cpu() && out.scalar_type() == at::kFloat && out.size(1) % kBlockRows == 0 &&
         out.size(2) % kBlockColumns == 0 &&
         (product.right.stride(1) == 1 || product.right.stride(2) == 1) &&
         std::max({out.size(1), out.size(2), product.left.size(2)}) <= kLongestSide &&
         std::min({out.size(1), out.size(2), product.left.size(2)}) <= 2 * kBlockColumns;
}

void add_small_products(const at::Tensor& out, const Product& product, double keep) {
  const Shape shape{out.size(1), out.size(2), product.left.size(2),
                    static_cast<float>(product.weight), static_cast<float>(keep)};
  const Strided left(product.left);
  const Strided right(product.right);
  auto* results = out.data_ptr<float>();
  for_each_item(out.size(0), shape.rows * shape.columns * shape.inner / 8, [&](int64_t matrix) {
    std::array<float, kLongestSide * kBlockColumns> packed;
    for (int64_t j = 0; j < shape.columns; j += kBlockColumns) {
      const float* panel = right.at(matrix, 0, j);
      int64_t panel_step = right.row_step;
      if (right.column_step != 1) {
        transpose_panel(packed.data(), kBlockColumns, panel, right.column_step, kBlockColumns,
                        shape.inner);
        panel = packed.data();
        panel_step = kBlockColumns;
      }
      for (int64_t i = 0; i < shape.rows; i += kBlockRows) {
        multiply_block(results + (((matrix * shape.rows) + i) * shape.columns) + j,
                       left.at(matrix, i, 0), left, panel, panel_step, shape);
      }
    }
  });
}

} // namespace liestack::detail::fused
