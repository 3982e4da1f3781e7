#include "stiefel/matrices.h"

#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/linalg_vector_norm.h>

namespace liestack::detail {

MatrixForm::MatrixForm(const at::Tensor& weight, const Constraint& constraint) {
  const int64_t count = constraint.matrices;
  const bool is_sliced = constraint.arrangement == Arrangement::Slices && count > 1 &&
                         weight.dim() > 2 && weight.size(0) == count;
  if (constraint.arrangement == Arrangement::TransposedFilters) {
    taps = weight.numel() / (weight.size(0) * weight.size(1));
  }
  if (constraint.arrangement == Arrangement::Columns) {
    abreast = weight.dim() == 2 ? count : 1;
  }
  rows = abreast > 0             ? weight.size(-1) / abreast
         : is_sliced || taps > 0 ? weight.size(1)
                                 : weight.size(0) / count;
  columns = weight.numel() / (count * rows);
  // In a square matrix, only lengths tell the sides apart. They then belong to the outputs.
  rows_are_vectors = rows < columns || (rows == columns && constraint.has_lengths);
}

at::Tensor as_matrices(const at::Tensor& tensor, const MatrixForm& form) {
  const auto [rows, columns, rows_are_vectors, taps, abreast] = form;
  if (abreast > 0) {
    const at::Tensor stored =
        tensor.reshape({-1, columns, abreast, rows}).transpose(1, 2).reshape({-1, columns, rows});
    return rows_are_vectors ? stored : stored.mT();
  }
  const at::Tensor matrices =
      (taps == 0 ? tensor : tensor.reshape({-1, columns / taps, rows, taps}).transpose(1, 2))
          .reshape({-1, rows, columns});
  return rows_are_vectors ? matrices.mT() : matrices;
}

at::Tensor from_matrices(const at::Tensor& matrices, const MatrixForm& form,
                         at::IntArrayRef sizes) {
  const auto [rows, columns, rows_are_vectors, taps, abreast] = form;
  const at::Tensor seen = rows_are_vectors ? matrices.mT() : matrices;
  if (abreast > 0) {
    return seen.mT().reshape({-1, abreast, columns, rows}).transpose(1, 2).reshape(sizes);
  }
  return (taps == 0 ? seen : seen.reshape({-1, rows, columns / taps, taps}).transpose(1, 2))
      .reshape(sizes);
}

at::Tensor lengths_of(const at::Tensor& matrices) {
  return at::linalg_vector_norm(matrices, 2, -2, /*keepdim=*/true, double_type(matrices))
      .to(c10::toRealValueType(at::toOpMathType(matrices.scalar_type())));
}

} // namespace liestack::detail
