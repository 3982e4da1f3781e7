#include "stiefel/small_product.h"

#include "stiefel/transpose.h"
#include "support/vectorize.h"

#include <array>
#include <cstring>

namespace liestack::detail::fused {
namespace {

// A block of the result is eight vectors, which stay in registers: 4 or 8 rows of 16 columns.
constexpr int64_t kBlockVectors = 8;
constexpr int64_t kBlockColumns = 16;
constexpr int64_t kFewestBlockRows = 4;
constexpr int64_t kLongestSide = 128;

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

// 16 columns of one result, from the same columns of the right factor, whose rows are contiguous.
template <int64_t Rows>
void multiply_panel(float* out, const float* left, const Strided& left_steps, const float* right,
                    int64_t right_step, const Shape shape) {
  constexpr int64_t kPerRow = kBlockVectors / Rows;
  constexpr int64_t kLanes = kBlockColumns / kPerRow;
  using Lanes [[gnu::vector_size(kLanes * sizeof(float))]] = float;
  for (int64_t top = 0; top < shape.rows; top += Rows) {
    Lanes sums[Rows][kPerRow] = {};
    for (int64_t k = 0; k < shape.inner; ++k) {
      Lanes row[kPerRow];
      for (int64_t part = 0; part < kPerRow; ++part) {
        std::memcpy(&row[part], right + (k * right_step) + (part * kLanes), sizeof(Lanes));
      }
#pragma GCC unroll 8
      for (int64_t i = 0; i < Rows; ++i) {
        const float factor = left[((top + i) * left_steps.row_step) + (k * left_steps.column_step)];
        for (int64_t part = 0; part < kPerRow; ++part) {
          sums[i][part] += factor * row[part];
        }
      }
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < Rows; ++i) {
      for (int64_t part = 0; part < kPerRow; ++part) {
        float* entries = out + ((top + i) * shape.columns) + (part * kLanes);
        Lanes result = shape.weight * sums[i][part];
        if (shape.keep != 0) {
          Lanes kept;
          std::memcpy(&kept, entries, sizeof(Lanes));
          result += shape.keep * kept;
        }
        std::memcpy(entries, &result, sizeof(Lanes));
      }
    }
  }
}

} // namespace

bool are_small_products(const at::Tensor& out, const Product& product) {
  return out.is_cpu() && out.scalar_type() == at::kFloat && out.size(1) % kFewestBlockRows == 0 &&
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
  const bool whole_row_vectors = has_avx512() && shape.rows % kBlockVectors == 0;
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
      float* result = results + (matrix * shape.rows * shape.columns) + j;
      if (whole_row_vectors) {
        multiply_panel<kBlockVectors>(result, left.at(matrix, 0, 0), left, panel, panel_step,
                                      shape);
      } else {
        multiply_panel<kFewestBlockRows>(result, left.at(matrix, 0, 0), left, panel, panel_step,
                                         shape);
      }
    }
  });
}

} // namespace liestack::detail::fused
