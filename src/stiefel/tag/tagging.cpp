#include "stiefel/tag/tagging.h"

#include "backend/exact_scope.h"
#include "stiefel/drift.h"
#include "stiefel/lengths.h"
#include "stiefel/polar.h"
#include "stiefel/tag/tag_storage.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>

namespace liestack::detail {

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

std::string Tagging::in_words() const {
  return c10::str("the weight ", name.empty() ? "" : "\"" + name + "\" ", "of shape ",
                  weight.sizes());
}

void Tagging::check() const {
  check_weight(weight, constraint.matrices);
  const std::string words = in_words();
  const at::Tensor x = as_matrices(weight.detach(), constraint);
  TORCH_CHECK(is_finite(x), words, " holds NaN or Inf: initialise it with finite values");
  if (determinant) {
    TORCH_CHECK(std::abs(*determinant) == 1, "determinant must be 1 or -1, got ", *determinant);
    TORCH_CHECK(x.size(1) == x.size(2) && !x.is_complex(),
                "only a real square matrix keeps the sign of its determinant, but ", words,
                " can reach every point: leave determinant unset");
  }
  if (constraint.has_lengths) {
    check_directions();
    TORCH_CHECK(is_finite(lengths_of(x).square()), words,
                " is so large that its squares overflow: scale it down");
  }
}

void Tagging::check_directions() const {
  // As under learnt lengths, so that the vectors of a square weight are its outputs.
  const MatrixForm form(weight, {constraint.matrices, constraint.arrangement, true});
  const at::Tensor x = as_matrices(weight.detach(), form);
  const at::Tensor lengths = lengths_of(x).flatten();
  const auto shortest = lengths.min().item<double>();
  const double least = constraint.has_lengths ? shortest_length(x.scalar_type(), x.size(1)) / 2 : 0;
  TORCH_CHECK(shortest > least, form.rows_are_vectors ? "row " : "column ",
              lengths.argmin().item<int64_t>(), " of ", in_words(), " has length ", shortest,
              ", and so no direction to keep orthogonal: leave that weight free",
              name.empty() ? "" : " with a filter", ", or start it from small random values");
}

void Tagging::apply() const {
  const MatrixForm form(weight, constraint);
  const at::Tensor w = as_matrices(weight.detach(), form);
  const bool turns_over = determinant && determinant_signs(w).ne(*determinant).any().item<bool>();
  if (turns_over || !drifts_at_most(w, rounding_drift(w.scalar_type()), constraint.has_lengths)) {
    const at::Tensor moved = [&] {
      const ExactScope scope;
      const at::Tensor exact = w.to(at::toOpMathType(w.scalar_type()));
      return nearest_point(exact, constraint.has_lengths, determinant);
    }();
    weight.detach().copy_(from_matrices(moved, form, weight.sizes()));
  }
  set_constraint(weight, constraint);
  offer_label(weight, name);
}

} // namespace liestack::detail
