#include "stiefel/drift.h"

#include "support/float_types.h"

namespace liestack::detail {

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
