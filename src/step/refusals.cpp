#include "step/refusals.h"

#include "backend/exact_scope.h"
#include "stiefel/matrices.h"
#include "stiefel/tag_storage.h"
#include "support/fail.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_vector_norm.h>

namespace liestack::detail {
namespace {

std::string weight_in_words(const Weight& weight) {
  return in_words(weight.value, place_in_words(weight.group, weight.index));
}

at::Tensor norm_of(const at::Tensor& tensor) {
  return at::linalg_vector_norm(tensor.to(at::toOpMathType(tensor.scalar_type())));
}

// Some libraries round float32 products to TF32 or bfloat16 whatever `ExactScope` asks of them.
void check_products_are_exact(const Weight& weight) {
  const at::Tensor& value = weight.value;
  const auto options = value.options().dtype(at::toOpMathType(value.scalar_type()));
  Backends backends;
  for (const int64_t count : {1, 2}) {
    const at::Tensor identity = at::eye(64, options).repeat({count, 1, 1});
    const at::Tensor fine = identity.add(0x1p-20);
    TORCH_CHECK(
        backends.choose(fine).product({{1, fine, identity}}).allclose(fine, 0, 0x1p-22),
        weight_in_words(weight), " drifts, because matrix products on ", value.device(),
        " round to less than float32 even when asked not to. Turn TF32 or bfloat16 products "
        "off for the process, as by NVIDIA_TF32_OVERRIDE=0 or DNNL_DEFAULT_FPMATH_MODE=STRICT");
  }
}

// Whether `count` orthonormal matrices of this shape would have that Frobenius norm.
bool could_be_orthonormal(const at::Tensor& value, int64_t count, double norm) {
  const int64_t rows = rows_per_matrix(value, count);
  const int64_t vectors = std::min(rows, value.numel() / (rows * count));
  // Single numbers and rows of length 1 are common without a tag, the more so in half precision.
  const bool is_telling =
      vectors > 1 || (count == 1 && value.numel() > 1 && value.element_size() > 2);
  return is_telling &&
         std::abs((norm * norm / static_cast<double>(count * vectors)) - 1) <= kLargestRounding;
}

// Long random vectors are nearly orthonormal by chance, but the rounding of long ones averages out
// too.
double drift_of_a_rounded(const at::Tensor& x) {
  const double rounding = rounding_drift(x.scalar_type());
  return x.element_size() > 2 ? rounding / (x.size(2) == 1 ? 8 : 1)
                              : rounding * std::min(1.0, 6 / std::sqrt(x.size(1)));
}

} // namespace

std::string place_in_words(size_t group, size_t index) {
  return c10::str("group ", group, ", index ", index);
}

void refuse_gradient(const std::vector<Weight*>& weights) {
  const auto found = std::ranges::find_if(weights, [](const Weight* weight) {
    return !norm_of(weight->gradient.to_dense()).square().isfinite().item<bool>();
  });
  fail<NonFiniteGradientError>(
      "the gradient of ", weight_in_words(found == weights.end() ? *weights.front() : **found),
      " holds NaN or Inf, or its square overflows. Nothing was changed: skip "
      "this batch, or lower the learning rate");
}

void refuse_unless_rounded(const std::vector<Weight*>& weights) {
  for (const Weight* weight : weights) {
    check_near_manifold(as_matrices(weight->value, weight->matrices), weight_in_words(*weight));
  }
  check_products_are_exact(*weights.front());
}

void refuse_lost_tags(const std::vector<Newcomer>& newcomers) {
  const ExactScope scope;
  std::vector<Measurement> norms(newcomers.size());
  std::vector<Measurement*> all;
  for (size_t i = 0; i < newcomers.size(); ++i) {
    const at::Tensor& value = newcomers[i].value;
    if (value.dim() >= 2 && value.layout() == at::kStrided && !is_marked_free(value)) {
      all.push_back(&(norms[i] = Measurement(norm_of(value))));
    }
  }
  Measurement::read(all);
  for (size_t i = 0; i < newcomers.size(); ++i) {
    const auto& [value, group, index] = newcomers[i];
    for (int64_t count = 1; norms[i].value() > 0 && count <= value.size(0); ++count) {
      if (value.size(0) % count != 0 || !could_be_orthonormal(value, count, norms[i].value())) {
        continue;
      }
      const at::Tensor x = as_matrices(value, count);
      const double rounding = drift_of_a_rounded(x);
      TORCH_CHECK(
          !(max_drift(x.slice(2, 0, 2)) <= rounding && max_drift(x) <= rounding),
          in_words(value, place_in_words(group, index)),
          " is orthonormal but has no tag, as after clone() or torch::load. To keep it "
          "orthonormal, call make_orthonormal or copy_orthonormal_tags; to train it freely, "
          "call untag_orthonormal. Nothing was changed");
    }
  }
}

} // namespace liestack::detail
