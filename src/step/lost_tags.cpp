#include "step/lost_tags.h"

#include "backend/exact_scope.h"
#include "step/refusals.h"
#include "stiefel/drift.h"
#include "stiefel/tag_storage.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/maximum.h>

namespace liestack::detail {
namespace {

/// What can be measured of a matrix without forming its Gram matrix.
struct Clues {
  Measurement norm;

  /// 1 / |cosine| of the first two rows or of the first two columns, whichever is greater.
  Measurement squareness;
};

// 1 / |cosine| of the first two slices along `dimension`; 0 if one is missing or zero.
at::Tensor squareness_along(const at::Tensor& value, int64_t dimension) {
  const at::Tensor a = value.select(dimension, 0).flatten();
  const at::Tensor b = value.select(dimension, value.size(dimension) > 1 ? 1 : 0).flatten();
  return a.norm().mul_(b.norm()).div_(a.vdot(b).abs()).nan_to_num_(0);
}

Clues clues_of(const at::Tensor& value) {
  const at::Tensor wide = value.to(at::toOpMathType(value.scalar_type()));
  at::Tensor squareness =
      at::maximum(squareness_along(wide, 0), squareness_along(wide.flatten(1), 1));
  if (value.dim() > 2) {
    squareness = at::maximum(squareness, squareness_along(wide, 1));
  }
  return {Measurement(at::linalg_vector_norm(wide)), Measurement(squareness)};
}

// Whether orthonormal matrices of this form would have that Frobenius norm.
bool could_be_orthonormal(const at::Tensor& value, const Constraint& constraint, double norm) {
  const MatrixForm form(value, constraint);
  const int64_t count = constraint.matrices;
  const int64_t vectors = std::min(form.rows, form.columns);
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

// Scaled identities and `orthogonal_` with a gain are starts of free weights, so only dense vectors
// of unequal lengths tell of `make_orthogonal`.
bool has_learnt_lengths(const at::Tensor& x) {
  const at::Tensor lengths = lengths_of(x);
  return x.size(2) > 1 && x.element_size() > 2 &&
         2 * x.count_nonzero().item<int64_t>() > x.numel() &&
         lengths.min().lt(0.999 * lengths.max().item<double>()).item<bool>();
}

bool satisfies(const at::Tensor& value, const Constraint& constraint, Clues& clues) {
  if (constraint.has_lengths ? clues.squareness.value() * rounding_drift(at::kFloat) < 1
                             : !could_be_orthonormal(value, constraint, clues.norm.value())) {
    return false;
  }
  const at::Tensor x = as_matrices(value, constraint);
  return drifts_at_most(x, drift_of_a_rounded(x), constraint.has_lengths) &&
         (!constraint.has_lengths || has_learnt_lengths(x));
}

Constraint lost_constraint(const at::Tensor& value, Clues& clues) {
  for (int64_t count = 1; clues.norm.value() > 0 && count <= value.size(0); ++count) {
    for (const bool has_lengths : {false, true}) {
      for (const Arrangement arrangement : {Arrangement::Slices, Arrangement::TransposedFilters}) {
        const Constraint constraint{count, arrangement, has_lengths};
        if (constraint.fits(value) && (arrangement == Arrangement::Slices || value.dim() > 2) &&
            satisfies(value, constraint, clues)) {
          return constraint;
        }
      }
    }
  }
  return {};
}

} // namespace

void refuse_lost_tags(const std::vector<Newcomer>& newcomers) {
  const ExactScope scope;
  std::vector<Clues> clues(newcomers.size());
  std::vector<Measurement*> all;
  for (size_t i = 0; i < newcomers.size(); ++i) {
    const at::Tensor& value = newcomers[i].value;
    if (value.dim() >= 2 && value.numel() > 0 && value.layout() == at::kStrided &&
        !is_marked_free(value)) {
      clues[i] = clues_of(value);
      all.insert(all.end(), {&clues[i].norm, &clues[i].squareness});
    }
  }
  Measurement::read(all);
  for (size_t i = 0; i < newcomers.size(); ++i) {
    const auto& [value, group, index] = newcomers[i];
    const Constraint lost = lost_constraint(value, clues[i]);
    const bool is_plain_matrix = lost.matrices == 1 && lost.arrangement == Arrangement::Slices;
    TORCH_CHECK(!lost, in_words(value, place_in_words(group, index)), " is ", lost.adjective(),
                " but has no tag, as in a clone or a loaded model. To keep it so, call make_",
                lost.adjective(),
                is_plain_matrix ? ""
                                : c10::str(" on its module (it is a stack of ", lost.matrices, ")"),
                " or copy_orthonormal_tags; to train it freely, call untag_orthonormal. Nothing "
                "was changed");
  }
}

} // namespace liestack::detail
