#include "stiefel/matrices.h"

#include "support/float_types.h"

namespace liestack::detail {

int64_t rows_per_matrix(const at::Tensor& weight, int64_t count) {
  const bool sliced = count > 1 && weight.dim() > 2 && weight.size(0) == count;
  return sliced ? weight.size(1) : weight.size(0) / count;
}

at::Tensor as_matrices(const at::Tensor& tensor, int64_t count, int64_t rows) {
  const at::Tensor matrices = tensor.reshape({count, rows, -1});
  return rows < matrices.size(2) ? matrices.mT() : matrices;
}

at::Tensor from_matrices(const at::Tensor& matrices, int64_t rows, at::IntArrayRef sizes) {
  return (matrices.size(1) == rows ? matrices : matrices.mT()).reshape(sizes);
}

double max_drift(const at::Tensor& x) {
  const at::Tensor exact = x.to(double_type(x));
  const at::Tensor gram = exact.mH().matmul(exact);
  gram.diagonal(0, -2, -1).sub_(1);
  return gram.abs().max().item<double>();
}

double rounding_drift(at::ScalarType type) {
  const bool half_precision = epsilon(type) > epsilon(at::kFloat);
  return half_precision ? epsilon(type) : kRoundingEpsilons * epsilon(type);
}

void check_near_manifold(const at::Tensor& x, const std::string& weight) {
  const double drift = max_drift(x);
  TORCH_CHECK(drift <= kLargestRounding, weight, " is not orthonormal (error ", drift,
              "): call make_orthonormal again after initialising or loading it");
}

} // namespace liestack::detail
