#include "liestack/stiefel/tag.h"

#include "liestack/stiefel/geometry.h"
#include "stiefel/matrices.h"
#include "stiefel/tag_storage.h"

namespace liestack {
namespace {

void check_weight(const at::Tensor& weight, int64_t stack) {
  TORCH_CHECK(weight.defined(), "weight is undefined: pass a parameter that exists");
  TORCH_CHECK(weight.is_floating_point() || weight.is_complex(),
              "weight must be floating-point or complex, got ", weight.scalar_type());
  TORCH_CHECK(weight.layout() == at::kStrided, "weight must be dense, got ", weight.layout());
  TORCH_CHECK(weight.dim() >= 2 && weight.numel() > 0,
              "weight must be a matrix, with two or more dimensions and no empty one, got shape ",
              weight.sizes());
  TORCH_CHECK(stack >= 1 && weight.size(0) % stack == 0, "stack must divide the weight's ",
              weight.size(0), " rows, got ", stack);
}

constexpr const char* kPassTheParameter = ", so no optimizer would see its tag: pass the parameter "
                                          "itself, with stack(n) to constrain its blocks";

void check_is_a_parameter(const at::Tensor& weight) {
  TORCH_CHECK(weight.is_leaf() && !(weight.is_view() && weight._base().requires_grad()),
              "weight is computed from other tensors, or is a view of one", kPassTheParameter);
  // Each view of a tensor holds both it and its memory. A detached one holds only the memory.
  TORCH_CHECK(weight.requires_grad() || weight.is_view() || is_tagged_orthonormal(weight) ||
                  weight.storage().use_count() <= weight.use_count(),
              "weight shares another tensor's memory, as the result of data() or detach() does",
              kPassTheParameter);
}

// The exact measure costs several products, and most weights are plainly far off.
bool is_orthonormal_to_rounding(const at::Tensor& x) {
  const double rounding = detail::rounding_drift(x.scalar_type());
  const at::Tensor first_column = x.slice(2, 0, 1);
  return detail::max_drift(first_column) <= rounding && detail::max_drift(x) <= rounding;
}

int64_t matrices_asked_for(const at::Tensor& weight, const OrthonormalOptions& options) {
  return options.stack().value_or(is_tagged_orthonormal(weight) ? detail::tagged_matrices(weight)
                                                                : 1);
}

void move_and_tag(const at::Tensor& weight, const OrthonormalOptions& options, bool is_temporary) {
  const int64_t count = matrices_asked_for(weight, options);
  check_weight(weight, count);
  TORCH_CHECK(options.stack() != 1 || weight.dim() == 2 || weight.size(0) > 1,
              "stack(1) would read the weight of shape ", weight.sizes(),
              " as one row: for a single matrix, drop its first dimension");
  TORCH_CHECK(!is_temporary, "weight is a temporary", kPassTheParameter);
  check_is_a_parameter(weight);
  if (const at::Tensor x = detail::as_matrices(weight.detach(), count);
      !is_orthonormal_to_rounding(x)) {
    TORCH_CHECK(weight.isfinite().all().item<bool>(), "the weight of shape ", weight.sizes(),
                " holds NaN or Inf: initialise it with finite values");
    const int64_t rows = detail::rows_per_matrix(weight, count);
    weight.detach().copy_(detail::from_matrices(nearest_orthonormal(x), rows, weight.sizes()));
  }
  detail::set_tagged_matrices(weight, count);
}

} // namespace

void make_orthonormal(const at::Tensor& weight, const OrthonormalOptions& options) {
  move_and_tag(weight, options, /*is_temporary=*/false);
}

void make_orthonormal(at::Tensor&& weight, const OrthonormalOptions& options) {
  move_and_tag(weight, options, /*is_temporary=*/weight.use_count() == 1);
}

bool is_tagged_orthonormal(const at::Tensor& weight) {
  return weight.defined() && detail::tagged_matrices(weight) > 0;
}

void untag_orthonormal(const at::Tensor& weight) {
  detail::mark_free(weight);
}

void copy_orthonormal_tags(const std::vector<at::Tensor>& from, const std::vector<at::Tensor>& to) {
  TORCH_CHECK(from.size() == to.size(), "from has ", from.size(), " tensors and to has ", to.size(),
              ": pass the parameters of a model and of its clone");
  for (size_t i = 0; i < from.size(); ++i) {
    TORCH_CHECK(from[i].sizes() == to[i].sizes(), "tensor ", i, " has shape ", from[i].sizes(),
                " in from and ", to[i].sizes(), " in to: pass a model and its clone");
  }
  for (size_t i = 0; i < from.size(); ++i) {
    detail::set_tagged_matrices(to[i], detail::tagged_matrices(from[i]));
    if (detail::is_marked_free(from[i])) {
      detail::mark_free(to[i]);
    }
  }
}

double orthogonality_error(const at::Tensor& weight) {
  const int64_t count = matrices_asked_for(weight, {});
  check_weight(weight, count);
  return detail::max_drift(detail::as_matrices(weight.detach(), count));
}

} // namespace liestack
