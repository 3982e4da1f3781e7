#include "liestack/stiefel/tag.h"

#include "liestack/stiefel/geometry.h"
#include "stiefel/matrices.h"

#include <torch/csrc/autograd/variable.h>

#include <charconv>
#include <string>
#include <string_view>

namespace liestack {
namespace {

constexpr std::string_view kTagPrefix = "liestack.orthonormal:";

at::Tensor checked_matrices(const at::Tensor& weight, int64_t stack) {
  TORCH_CHECK(weight.defined(), "weight is undefined: pass a parameter that exists");
  TORCH_CHECK(weight.is_floating_point() || weight.is_complex(),
              "weight must be floating-point or complex, got ", weight.scalar_type());
  TORCH_CHECK(weight.layout() == at::kStrided, "weight must be dense, got ", weight.layout());
  TORCH_CHECK(weight.dim() >= 2 && weight.numel() > 0,
              "weight must be a matrix, with two or more dimensions and no empty one, got shape ",
              weight.sizes());
  TORCH_CHECK(stack >= 1 && weight.size(0) % stack == 0, "stack must divide the weight's ",
              weight.size(0), " rows, got ", stack);
  return detail::as_matrices(weight.detach(), stack, detail::rows_per_matrix(weight, stack));
}

} // namespace

int64_t detail::tagged_stack(const at::Tensor& weight) {
  const std::string& name = weight.name();
  int64_t stack = 0;
  if (name.starts_with(kTagPrefix)) {
    std::from_chars(name.data() + kTagPrefix.size(), name.data() + name.size(), stack);
  }
  return stack;
}

void detail::set_tagged_stack(const at::Tensor& weight, int64_t stack) {
  if (stack != tagged_stack(weight)) {
    torch::autograd::impl::set_name(
        weight, stack == 0 ? "" : std::string(kTagPrefix) + std::to_string(stack));
  }
}

void make_orthonormal(const at::Tensor& weight, const OrthonormalOptions& options) {
  const int64_t stack = options.stack().value_or(1);
  const at::Tensor x = checked_matrices(weight, stack);
  TORCH_CHECK(options.stack() != 1 || weight.dim() == 2 || weight.size(0) > 1,
              "stack(1) would read the weight of shape ", weight.sizes(),
              " as one row: for a single matrix, drop its first dimension");
  TORCH_CHECK(weight.is_leaf(), "weight is computed from other tensors, so no optimizer steps it: "
                                "pass the parameter itself, with stack(n) to constrain its blocks");
  const double epsilon = detail::epsilon(weight.scalar_type());
  const bool half_precision = epsilon > detail::epsilon(at::kFloat);
  const double rounding = half_precision ? epsilon : detail::kRoundingEpsilons * epsilon;
  if (!(detail::max_drift(x) <= rounding)) {
    const int64_t rows = detail::rows_per_matrix(weight, stack);
    weight.detach().copy_(detail::from_matrices(nearest_orthonormal(x), rows, weight.sizes()));
  }
  detail::set_tagged_stack(weight, stack);
}

bool is_tagged_orthonormal(const at::Tensor& weight) {
  return weight.defined() && detail::tagged_stack(weight) > 0;
}

void untag_orthonormal(const at::Tensor& weight) {
  detail::set_tagged_stack(weight, 0);
}

void copy_orthonormal_tags(const std::vector<at::Tensor>& from, const std::vector<at::Tensor>& to) {
  TORCH_CHECK(from.size() == to.size(), "from has ", from.size(), " tensors and to has ", to.size(),
              ": pass the parameters of a model and of its clone");
  for (size_t i = 0; i < from.size(); ++i) {
    TORCH_CHECK(from[i].sizes() == to[i].sizes(), "tensor ", i, " has shape ", from[i].sizes(),
                " in from and ", to[i].sizes(), " in to: pass a model and its clone");
  }
  for (size_t i = 0; i < from.size(); ++i) {
    detail::set_tagged_stack(to[i], detail::tagged_stack(from[i]));
  }
}

double orthogonality_error(const at::Tensor& weight) {
  const int64_t stack = is_tagged_orthonormal(weight) ? detail::tagged_stack(weight) : 1;
  return detail::max_drift(checked_matrices(weight, stack));
}

} // namespace liestack
