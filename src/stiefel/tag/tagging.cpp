#include "stiefel/tag/tagging.h"

#include "backend/exact_scope.h"
#include "stiefel/drift.h"
#include "stiefel/lengths.h"
#include "stiefel/polar.h"
#include "stiefel/tag/tag_storage.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>

namespace liestack::detail {
namespace {

constexpr const char* kPassTheParameter = ", so no optimizer would see its tag: pass the parameter "
                                          "itself, with stack(n) to constrain its blocks";

void check_is_a_parameter(const at::Tensor& weight) {
  TORCH_CHECK(weight.is_leaf() && !(weight.is_view() && weight._base().requires_grad()),
              "weight is computed from other tensors, or is a view of one", kPassTheParameter);
  // Each view of a tensor holds both it and its memory. A detached one holds only the memory.
  TORCH_CHECK(weight.requires_grad() || weight.is_view() || constraint_of(weight) ||
                  weight.storage().use_count() <= weight.use_count(),
              "weight shares another tensor's memory, as the result of data() or detach() does",
              kPassTheParameter);
}

Constraint constraint_asked_for(const at::Tensor& weight, const OrthonormalOptions& options) {
  Constraint present = present_constraint(weight);
  const bool was_transposed = present.arrangement == Arrangement::Columns;
  const bool is_transposed = options.transposed().value_or(was_transposed);
  const std::vector<int64_t>& blocks = options.blocks();
  if (!options.stack() && is_transposed == was_transposed) {
    return present;
  }
  return {.matrices = options.stack().value_or(1),
          .arrangement = is_transposed    ? Arrangement::Columns
                         : blocks.empty() ? Arrangement::Slices
                                          : Arrangement::Filters,
          .blocks = blocks};
}

} // namespace

Constraint present_constraint(const at::Tensor& weight) {
  const Constraint tagged = weight.defined() ? constraint_of(weight) : Constraint();
  return tagged ? tagged : Constraint{1};
}

void check_weight(const at::Tensor& weight, const Constraint& constraint) {
  TORCH_CHECK(weight.defined(), "weight is undefined: pass a parameter that exists");
  TORCH_CHECK(weight.is_floating_point() || weight.is_complex(),
              "weight must be floating-point or complex, got ", weight.scalar_type());
  TORCH_CHECK(weight.layout() == at::kStrided, "weight must be dense, got ", weight.layout());
  TORCH_CHECK(weight.dim() >= 2 && weight.numel() > 0,
              "weight must be a matrix, with two or more dimensions and no empty one, got shape ",
              weight.sizes());
  TORCH_CHECK(!weight.is_meta(), "weight is on the meta device: give it values before tagging it");
  check_has_float64(weight.device());
  if (constraint.fits(weight)) {
    return;
  }
  const bool is_transposed = constraint.arrangement == Arrangement::Columns;
  TORCH_CHECK(!is_transposed || weight.dim() == 2,
              "a transposed weight must be [in, out], or [stack, in, out] with that stack, got "
              "shape ",
              weight.sizes());
  const std::string divided = c10::str("the weight's ", weight.size(is_transposed ? 1 : 0),
                                       is_transposed ? " columns" : " rows");
  TORCH_CHECK(constraint.blocks.empty(), "the sizes in stack must be positive and add up to ",
              divided, ", got ", at::IntArrayRef(constraint.blocks));
  TORCH_CHECK(false, "stack must divide ", divided, ", got ", constraint.matrices);
}

Tagging Tagging::of(const at::Tensor& weight, const OrthonormalOptions& options, bool has_lengths,
                    bool is_temporary) {
  Constraint constraint = constraint_asked_for(weight, options);
  constraint.has_lengths = has_lengths;
  check_weight(weight, constraint);
  if (std::ranges::adjacent_find(constraint.blocks, std::not_equal_to()) ==
      constraint.blocks.end()) {
    constraint.blocks.clear();
  }
  TORCH_CHECK(options.stack() != 1 || weight.dim() == 2 || weight.size(0) > 1 ||
                  constraint.arrangement == Arrangement::Columns,
              "stack(1) would read the weight of shape ", weight.sizes(),
              " as one row: for a single matrix, drop its first dimension");
  TORCH_CHECK(!is_temporary, "weight is a temporary", kPassTheParameter);
  check_is_a_parameter(weight);
  return {weight, constraint, std::string(label_of(weight)), options.determinant()};
}

std::string Tagging::in_words() const {
  return c10::str("the weight ", name.empty() ? "" : "\"" + name + "\" ", "of shape ",
                  weight.sizes());
}

void Tagging::check() const {
  check_weight(weight, constraint);
  const std::string words = in_words();
  for (const Part& part : parts_of(constraint)) {
    const at::Tensor x = as_matrices(part.of(weight.detach()), part.constraint);
    TORCH_CHECK(is_finite(x), words, " holds NaN or Inf: initialise it with finite values");
    if (determinant) {
      TORCH_CHECK(std::abs(*determinant) == 1, "determinant must be 1 or -1, got ", *determinant);
      TORCH_CHECK(x.size(1) == x.size(2) && !x.is_complex(),
                  "only a real square matrix keeps the sign of its determinant, but ", words,
                  " can reach every point: leave determinant unset");
    }
    if (constraint.has_lengths || needs_directions) {
      check_directions(part);
    }
    TORCH_CHECK(!constraint.has_lengths || is_finite(lengths_of(x).square()), words,
                " is so large that its squares overflow: scale it down");
  }
}

void Tagging::check_directions(const Part& part) const {
  // As under learnt lengths, so that the vectors of a square weight are its outputs.
  const at::Tensor values = part.of(weight.detach());
  const MatrixForm form(values, {part.constraint.matrices, constraint.arrangement, true});
  const at::Tensor x = as_matrices(values, form);
  const at::Tensor lengths = lengths_of(x).flatten();
  const auto shortest = lengths.min().item<double>();
  const double least = constraint.has_lengths ? shortest_length(x.scalar_type(), x.size(1)) / 2 : 0;
  TORCH_CHECK(shortest > least, form.rows_are_vectors == (form.abreast == 0) ? "row " : "column ",
              lengths.argmin().item<int64_t>() + (form.rows_are_vectors ? part.begin : 0), " of ",
              in_words(), " has length ", shortest,
              ", and so no direction to keep orthogonal: leave that weight free",
              name.empty() ? "" : " with a filter", ", or start it from small random values");
}

void Tagging::move() const {
  for (const Part& part : parts_of(constraint)) {
    const at::Tensor values = part.of(weight.detach());
    const MatrixForm form(values, part.constraint);
    const at::Tensor w = as_matrices(values, form);
    const bool turns_over = determinant && determinant_signs(w).ne(*determinant).any().item<bool>();
    if (turns_over || !drifts_at_most(w, rounding_drift(w.scalar_type()), constraint.has_lengths)) {
      const at::Tensor moved = [&] {
        const ExactScope scope;
        const at::Tensor exact = w.to(at::toOpMathType(w.scalar_type()));
        return nearest_point(exact, constraint.has_lengths, determinant);
      }();
      values.copy_(from_matrices(moved, form, values.sizes()));
    }
  }
}

void Tagging::tag() const {
  set_constraint(weight, constraint);
  offer_label(weight, name);
}

} // namespace liestack::detail
