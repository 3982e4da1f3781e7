#include "step/lost_tags.h"

#include "backend/exact_scope.h"
#include "backend/measurement.h"
#include "step/refusals.h"
#include "stiefel/drift.h"
#include "stiefel/tag/tag_storage.h"
#include "stiefel/tag/tagged_weights.h"
#include "support/float_types.h"

#include <set>

namespace liestack::detail {
namespace {

// A copy may have been cast to any type and back, and float16 has no small numbers.
constexpr double kCastRounding = 0x1p-7;
constexpr double kCastUnderflow = 0x1p-24;

bool holds_matrix_values(const at::Tensor& value) {
  return value.dim() >= 2 && value.numel() > 0 && value.layout() == at::kStrided &&
         !value.is_meta() && !is_wrapper(value) &&
         (value.is_floating_point() || value.is_complex());
}

/// A matrix, and one number by which most others can be told from it without a wait for each.
struct Likeness {
  explicit Likeness(const at::Tensor& matrix)
      : value(matrix), first_entry(matrix.as_strided({}, {}).abs()) {}

  bool is_copy_of(Likeness& original) {
    const double entry = original.first_entry.value();
    const auto wide = [&](const at::Tensor& each) {
      return each.to(value.device(), double_type(value));
    };
    return std::abs(first_entry.value() - entry) <= (kCastRounding * entry) + kCastUnderflow &&
           value.sizes() == original.value.sizes() &&
           value.is_complex() == original.value.is_complex() &&
           wide(value).allclose(wide(original.value), kCastRounding, kCastUnderflow);
  }

  at::Tensor value;
  Measurement first_entry;
};

// With one entry in each vector, as from `eye_` and `dirac_`, equal weights need be no copies.
bool is_standard_start(const at::Tensor& weight, const Constraint& constraint) {
  const Part part = parts_of(constraint).front();
  const at::Tensor x = as_matrices(part.of(weight), part.constraint);
  return x.count_nonzero().item<int64_t>() <= x.size(0) * x.size(2);
}

// For each of `suspects`, the tag of a weight that it is a copy of.
std::vector<Constraint> tags_of_originals(const std::vector<Newcomer>& suspects) {
  std::vector<Likeness> copies;
  std::set<std::vector<int64_t>> shapes;
  for (const Newcomer& suspect : suspects) {
    copies.emplace_back(suspect.value);
    shapes.insert(suspect.value.sizes().vec());
  }
  std::vector<Likeness> originals;
  for (const at::Tensor& weight : remembered_weights()) {
    if (shapes.contains(weight.sizes().vec()) && holds_matrix_values(weight) &&
        constraint_of(weight).fits(weight)) {
      originals.emplace_back(weight);
    }
  }
  std::vector<Measurement*> all;
  for (std::vector<Likeness>* side : {&originals, &copies}) {
    for (Likeness& each : *side) {
      all.push_back(&each.first_entry);
    }
  }
  Measurement::read(all);
  std::vector<Constraint> tags(copies.size());
  for (size_t i = 0; i < copies.size(); ++i) {
    for (Likeness& original : originals) {
      if (copies[i].is_copy_of(original)) {
        const Constraint tag = constraint_of(original.value);
        tags[i] = is_standard_start(original.value, tag) ? Constraint() : tag;
        break;
      }
    }
  }
  return tags;
}

// The coarsest type that holds each entry, since a weight may have been cast up from it.
at::ScalarType coarsest_type_of(const at::Tensor& value) {
  const at::Tensor real = as_real(value.resolve_conj());
  for (const at::ScalarType type : {at::kBFloat16, at::kHalf, at::kFloat}) {
    if (real.to(type).to(real.dtype()).equal(real)) {
      return type;
    }
  }
  return at::kDouble;
}

int64_t pairs_of_vectors(const at::Tensor& value, const Constraint& constraint) {
  const MatrixForm form(value, constraint);
  const int64_t vectors = std::min(form.rows, form.columns);
  return constraint.matrices * vectors * (vectors - 1) / 2;
}

// Whether the values meet `constraint` to the rounding of `type`, where that says anything.
bool meets(const at::Tensor& value, const Constraint& constraint, at::ScalarType type) {
  const at::Tensor x = as_matrices(value, constraint);
  const bool is_half = c10::elementSize(type) == 2;
  // Long random vectors are nearly orthogonal, but the rounding of long ones averages out too.
  const double drift =
      rounding_drift(type) * (is_half ? std::min(1.0, 6 / std::sqrt(x.size(1))) : 1);
  if (pairs_of_vectors(value, constraint) > 0) {
    return drifts_at_most(x, drift, constraint.has_lengths);
  }
  const bool is_one_unit_vector = !constraint.has_lengths && x.size(0) == 1 && x.size(1) > 1;
  return is_one_unit_vector && !is_half && drifts_at_most(x, drift / 8);
}

Constraint constraint_met_by(const at::Tensor& value) {
  const at::ScalarType type = coarsest_type_of(value);
  for (int64_t count = 1; count <= value.size(0); ++count) {
    for (const bool has_lengths : {false, true}) {
      for (const Arrangement arrangement :
           {Arrangement::Slices,
            value.dim() > 2 ? Arrangement::TransposedFilters : Arrangement::Columns}) {
        const Constraint constraint{count, arrangement, has_lengths};
        if (constraint.fits(value) &&
            (arrangement != Arrangement::Columns || pairs_of_vectors(value, constraint) > 2) &&
            meets(value, constraint, type)) {
          return constraint;
        }
      }
    }
  }
  return {};
}

// For each of `suspects`, the constraint that its values meet other than by chance.
std::vector<Constraint> constraints_met_by(const std::vector<Newcomer>& suspects) {
  std::vector<Constraint> met;
  bool has_free_matrix = false;
  for (const Newcomer& suspect : suspects) {
    met.push_back(constraint_met_by(suspect.value));
    has_free_matrix = has_free_matrix || (!met.back() && pairs_of_vectors(suspect.value, {1}) > 0);
  }
  // One in 25 random pairs is as orthogonal as bfloat16 can be, so a pair or two need company.
  for (size_t i = 0; i < met.size() && has_free_matrix; ++i) {
    const at::Tensor& value = suspects[i].value;
    if (met[i].has_lengths && pairs_of_vectors(value, met[i]) < 3 &&
        c10::elementSize(coarsest_type_of(value)) == 2) {
      met[i] = {};
    }
  }
  return met;
}

void refuse_if_lost(const Newcomer& suspect, const Constraint& lost, const char* evidence) {
  const bool is_plain_matrix = lost.matrices == 1 && lost.arrangement == Arrangement::Slices;
  TORCH_CHECK(!lost, in_words(suspect.value, place_in_words(suspect.group, suspect.index)),
              " has no tag, but ", evidence, ". To keep it ", lost.adjective(), ", call make_",
              lost.adjective(),
              is_plain_matrix ? ""
                              : c10::str(" on its module (it is a stack of ", lost.matrices, ")"),
              " or copy_orthonormal_tags; to train it freely, call untag_orthonormal. Nothing "
              "was changed");
}

} // namespace

bool is_marked(const at::Tensor& parameter) {
  return constraint_of(parameter) || is_marked_free(parameter);
}

void refuse_lost_tags(const std::vector<Newcomer>& newcomers, bool has_marks) {
  const ExactScope scope;
  std::vector<Newcomer> suspects = newcomers;
  std::erase_if(suspects, [](const Newcomer& each) { return is_marked(each.value); });
  for (const Newcomer& suspect : suspects) {
    refuse_if_lost(suspect, suspect.saved_tag, "the loaded state is that of a tagged weight");
  }
  std::erase_if(suspects, [](const Newcomer& each) { return !holds_matrix_values(each.value); });
  if (suspects.empty()) {
    return;
  }
  const std::vector<Constraint> of_originals = tags_of_originals(suspects);
  const auto by_values =
      has_marks ? std::vector<Constraint>(suspects.size()) : constraints_met_by(suspects);
  for (size_t i = 0; i < suspects.size(); ++i) {
    const Newcomer& suspect = suspects[i];
    refuse_if_lost(suspect, of_originals[i], "it is a copy of a tagged weight, as in a clone");
    refuse_if_lost(
        suspect, by_values[i],
        "it is orthogonal and no parameter of the optimizer is tagged, as in a loaded model");
  }
}

} // namespace liestack::detail
