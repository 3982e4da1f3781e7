#include "liestack/stiefel/tag.h"

#include "stiefel/drift.h"
#include "stiefel/tag/tag_storage.h"
#include "stiefel/tag/tagging.h"

namespace liestack {
namespace {

constexpr const char* kPassTheParameter = ", so no optimizer would see its tag: pass the parameter "
                                          "itself, with stack(n) to constrain its blocks";

void check_is_a_parameter(const at::Tensor& weight) {
  TORCH_CHECK(weight.is_leaf() && !(weight.is_view() && weight._base().requires_grad()),
              "weight is computed from other tensors, or is a view of one", kPassTheParameter);
  // Each view of a tensor holds both it and its memory. A detached one holds only the memory.
  TORCH_CHECK(weight.requires_grad() || weight.is_view() || detail::constraint_of(weight) ||
                  weight.storage().use_count() <= weight.use_count(),
              "weight shares another tensor's memory, as the result of data() or detach() does",
              kPassTheParameter);
}

// That of its tag, or else one matrix.
detail::Constraint present_constraint(const at::Tensor& weight) {
  const auto tagged = weight.defined() ? detail::constraint_of(weight) : detail::Constraint();
  return tagged ? tagged : detail::Constraint{1};
}

void move_and_tag(const at::Tensor& weight, const OrthonormalOptions& options, bool has_lengths,
                  bool is_temporary) {
  const std::optional<int64_t>& stack = options.stack();
  detail::Constraint constraint = stack ? detail::Constraint{*stack} : present_constraint(weight);
  constraint.has_lengths = has_lengths;
  detail::check_weight(weight, constraint.matrices);
  TORCH_CHECK(stack != 1 || weight.dim() == 2 || weight.size(0) > 1,
              "stack(1) would read the weight of shape ", weight.sizes(),
              " as one row: for a single matrix, drop its first dimension");
  TORCH_CHECK(!is_temporary, "weight is a temporary", kPassTheParameter);
  check_is_a_parameter(weight);
  const detail::Tagging tagging{weight, constraint, std::string(detail::label_of(weight)),
                                options.determinant()};
  tagging.check();
  tagging.apply();
}

} // namespace

void make_orthonormal(const at::Tensor& weight, const OrthonormalOptions& options) {
  move_and_tag(weight, options, /*has_lengths=*/false, /*is_temporary=*/false);
}

void make_orthonormal(at::Tensor&& weight, const OrthonormalOptions& options) {
  move_and_tag(weight, options, /*has_lengths=*/false, /*is_temporary=*/weight.use_count() == 1);
}

void make_orthogonal(const at::Tensor& weight, const OrthonormalOptions& options) {
  move_and_tag(weight, options, /*has_lengths=*/true, /*is_temporary=*/false);
}

void make_orthogonal(at::Tensor&& weight, const OrthonormalOptions& options) {
  move_and_tag(weight, options, /*has_lengths=*/true, /*is_temporary=*/weight.use_count() == 1);
}

bool is_tagged_orthonormal(const at::Tensor& weight) {
  return weight.defined() && detail::constraint_of(weight) && !is_tagged_orthogonal(weight);
}

bool is_tagged_orthogonal(const at::Tensor& weight) {
  return weight.defined() && detail::constraint_of(weight).has_lengths;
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
    detail::set_constraint(to[i], detail::constraint_of(from[i]));
    if (detail::is_marked_free(from[i])) {
      detail::mark_free(to[i]);
    }
  }
}

double orthogonality_error(const at::Tensor& weight) {
  const detail::Constraint constraint = present_constraint(weight);
  detail::check_weight(weight, constraint.matrices);
  return detail::max_drift(detail::as_matrices(weight.detach(), constraint),
                           constraint.has_lengths);
}

} // namespace liestack
