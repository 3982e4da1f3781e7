#include "stiefel/matrices.h"

#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/linalg_vector_norm.h>

namespace liestack::detail {

MatrixForm::MatrixForm(const at::Tensor& weight, const Constraint& constraint) {
  const int64_t count = constraint.matrices;
  const bool is_sliced = constraint.reading == Reading::Stack && count > 1 && weight.dim() > 2 &&
                         weight.size(0) == count;
  if (constraint.reading == Reading::TransposedFilters) {
    taps = weight.numel() / (weight.size(0) * weight.size(1));
  }
  rows = is_sliced || taps > 0 ? weight.size(1) : weight.size(0) / count;
  columns = weight.numel() / (count * rows);
  // In a square matrix, only lengths tell the sides apart. They then belong to the outputs.
  rows_are_vectors = rows < columns || (rows == columns && constraint.has_lengths);
}

at::Tensor as_matrices(const at::Tensor& tensor, const MatrixForm& form) {
  const auto [rows, columns, rows_are_vectors, taps] = form;
  const at::Tensor matrices =
      (taps == 0 ? tensor : tensor.reshape({-1, columns / taps, rows, taps}).transpose(1, 2))
          .reshape({-1, rows, columns});
  return rows_are_vectors ? matrices.mT() : matrices;
}

at::Tensor from_matrices(const at::Tensor& matrices, const MatrixForm& form,
                         at::IntArrayRef sizes) {
  const auto [rows, columns, rows_are_vectors, taps] = form;
  const at::Tensor seen = rows_are_vectors ? matrices.mT() : matrices;
  return (taps == 0 ? seen : seen.reshape({-1, rows, columns / taps, taps}).transpose(1, 2))
      .reshape(sizes);
}

at::Tensor lengths_of(const at::Tensor& matrices) {
  return at::linalg_vector_norm(matrices, 2, -2, /*keepdim=*/true, double_type(matrices))
      .to(c10::toRealValueType(at::toOpMathType(matrices.scalar_type())));
}

double max_drift(const at::Tensor& x, bool has_lengths) {
  at::Tensor exact = x.to(double_type(x));
  if (has_lengths) {
    exact = exact.div(lengths_of(exact));
  }
  const at::Tensor gram = exact.mH().matmul(exact);
  gram.diagonal(0, -2, -1).sub_(1);
  return gram.abs().max().item<double>();
}

bool drifts_at_most(const at::Tensor& x, double bound, bool has_lengths) {
  return max_drift(x.slice(2, 0, 2), has_lengths) <= bound && max_drift(x, has_lengths) <= bound;
}

double rounding_drift(at::ScalarType type) {
  const bool half_precision = epsilon(type) > epsilon(at::kFloat);
  return half_precision ? epsilon(type) : kRoundingEpsilons * epsilon(type);
}

void check_near_manifold(const at::Tensor& x, const std::string& weight, bool has_lengths) {
  const double drift = max_drift(x, has_lengths);
  const char* adjective = Constraint{.has_lengths = has_lengths}.adjective();
  TORCH_CHECK(drift <= kLargestRounding, weight, " is not ", adjective, " (error ", drift,
              "): call make_", adjective, " again after initialising or loading it");
}

} // namespace liestack::detail
