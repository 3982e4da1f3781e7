#include "step/refusals.h"

#include "step/headroom.h"
#include "stiefel/drift.h"
#include "stiefel/tag/tag_storage.h"
#include "support/fail.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_vector_norm.h>

namespace liestack::detail {
namespace {

std::string weight_in_words(const Weight& weight) {
  return in_words(weight.parameter(), place_in_words(weight.group, weight.index));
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
        "off for the process, as by NVIDIA_TF32_OVERRIDE=0 or DNNL_DEFAULT_FPMATH_MODE=STRICT. On "
        "CUDA, it may be enough not to prefer cuBLASLt: see "
        "torch.backends.cuda.preferred_blas_library");
  }
}

} // namespace

std::string place_in_words(size_t group, size_t index) {
  return c10::str("group ", group, ", index ", index);
}

void refuse_gradient(const std::vector<Weight*>& weights) {
  const auto found = std::ranges::find_if(weights, [](const Weight* weight) {
    const at::Tensor gradient = weight->gradient.to_dense();
    return !at::linalg_vector_norm(gradient.to(at::toOpMathType(gradient.scalar_type())))
                .square()
                .isfinite()
                .item<bool>();
  });
  fail<NonFiniteGradientError>(
      "the gradient of ", weight_in_words(found == weights.end() ? *weights.front() : **found),
      " holds NaN or Inf, or its square overflows. Nothing was changed: skip "
      "this batch, or lower the learning rate");
}

void refuse_step(const Weight& weight) {
  if (!std::ranges::all_of(weight.state, is_finite)) {
    fail<NonFiniteGradientError>("the optimizer's state for ", weight_in_words(weight),
                                 " holds NaN or Inf. Nothing was changed: load an earlier state, "
                                 "or make a new optimizer");
  }
  fail<NonFiniteGradientError>(
      "the step of ", weight_in_words(weight), " overflows ", weight.value.scalar_type(),
      weight.rule->retraction == Retraction::Polar ? " or loses all its digits" : "", ", with lr ",
      weight.rule->lr, ", weight_decay ", weight.rule->weight_decay, " and gradients of up to ",
      weight.gradient.to_dense().abs().max().item<double>(),
      ". Nothing was changed: skip this batch, or lower the learning rate");
}

void refuse_vanished_vectors(const Weight& weight) {
  const auto shortest =
      lengths_of(as_matrices(weight.value, weight.constraint)).min().item<double>();
  TORCH_CHECK(
      shortest >= least_steppable_length(weight.value.scalar_type()), weight_in_words(weight),
      " has a vector of length ", shortest,
      ", too short to have a direction. Nothing was changed: give it small random values and "
      "call make_orthogonal again");
}

void refuse_unless_rounded(const std::vector<Weight*>& weights) {
  for (const Weight* weight : weights) {
    check_near_manifold(as_matrices(weight->value, weight->constraint), weight_in_words(*weight),
                        weight->constraint.has_lengths);
  }
  check_products_are_exact(*weights.front());
}

} // namespace liestack::detail
