#include "liestack/stiefel/tag.h"

#include "backend/measurement.h"
#include "stiefel/drift.h"
#include "stiefel/tag/tag_storage.h"
#include "stiefel/tag/tagging.h"

namespace liestack {
namespace {

void move_and_tag(const at::Tensor& weight, const OrthonormalOptions& options, bool has_lengths,
                  bool is_temporary) {
  const auto tagging = detail::Tagging::of(weight, options, has_lengths, is_temporary);
  tagging.check();
  tagging.move();
  tagging.tag();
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
  const detail::Constraint constraint = detail::present_constraint(weight);
  detail::check_weight(weight, constraint);
  double error = 0;
  for (const detail::Part& part : parts_of(constraint)) {
    const at::Tensor x = as_matrices(part.of(weight.detach()), part.constraint);
    error = detail::worse(error, detail::max_drift(x, constraint.has_lengths));
  }
  return error;
}

} // namespace liestack
