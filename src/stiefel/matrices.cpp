#include "stiefel/matrices.h"

#include <ATen/Dispatch.h>

#include <limits>

namespace liestack::detail {

int64_t rows_per_matrix(const at::Tensor& weight, int64_t stack) {
  const bool sliced = stack > 1 && weight.dim() > 2 && weight.size(0) == stack;
  return sliced ? weight.size(1) : weight.size(0) / stack;
}

at::Tensor as_matrices(const at::Tensor& tensor, int64_t count, int64_t rows) {
  const at::Tensor matrices = count > 1           ? tensor.reshape({count, rows, -1})
                              : tensor.dim() != 2 ? tensor.reshape({rows, -1})
                                                  : tensor;
  return rows < matrices.size(-1) ? matrices.mT() : matrices;
}

at::Tensor from_matrices(const at::Tensor& matrices, int64_t rows, at::IntArrayRef sizes) {
  return (matrices.size(-2) == rows ? matrices : matrices.mT()).reshape(sizes);
}

double epsilon(at::ScalarType type) {
  return AT_DISPATCH_FLOATING_TYPES_AND2(
      at::kHalf, at::kBFloat16, c10::toRealValueType(type), "liestack",
      [] { return static_cast<double>(std::numeric_limits<scalar_t>::epsilon()); });
}

double max_drift(const at::Tensor& x) {
  const at::Tensor exact = x.to(double_type(x));
  const at::Tensor gram = exact.mH().matmul(exact);
  gram.diagonal(0, -2, -1).sub_(1);
  return gram.abs().max().item<double>();
}

void check_near_manifold(const at::Tensor& x, at::IntArrayRef weight_sizes) {
  // Rounding to bfloat16, the coarsest type, drifts by at most 2⁻⁷.
  constexpr double kLargestRounding = 0.01;
  const double drift = max_drift(x);
  TORCH_CHECK(drift <= kLargestRounding, "the tagged weight of shape ", weight_sizes,
              " is not orthonormal (error ", drift,
              "): call make_orthonormal again after initialising or loading it");
}

} // namespace liestack::detail
