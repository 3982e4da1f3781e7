#pragma once

#include <cstdint>

namespace liestack::detail {

/// A float32 matrix in memory. One of its steps is 1.
struct Operand {
  const float* data;
  int64_t row_step, column_step;

  [[nodiscard]] const float* at(int64_t row, int64_t column) const {
    return data + (row * row_step) + (column * column_step);
  }
};

/// out = keep · out + weight · left · right, where the rows of `out` are contiguous.
struct Gemm {
  float* out;
  int64_t out_step;
  Operand left, right;
  int64_t rows, columns, depth;
  float weight, keep;

  /// Then entries above the diagonal may be left with anything.
  bool only_lower_triangle = false;
};

/// Whether `run` is faster than LibTorch's BLAS for a product of these sizes on this CPU.
bool gemm_is_faster(int64_t rows, int64_t columns, int64_t depth, bool only_lower_triangle);

void run(const Gemm& gemm);

} // namespace liestack::detail
