#pragma once

#include "liestack/stiefel/tag.h"
#include "stiefel/tag/constraint.h"

namespace liestack::detail {

/// A weight that is to be moved onto a constraint and tagged with it.
struct Tagging {
  /// What `make_orthonormal` or `make_orthogonal` asks for. It reads none of the weight's values.
  static Tagging of(const at::Tensor& weight, const OrthonormalOptions& options, bool has_lengths,
                    bool is_temporary = false);

  /// Throws if `move` cannot work. It changes nothing.
  void check() const;

  void move() const;
  void tag() const;

  at::Tensor weight;
  Constraint constraint;

  /// What errors call the weight, now and later; empty if it is not known.
  std::string name = {};
  std::optional<int64_t> determinant = std::nullopt;

  /// Whether to refuse a vector of zeros even without lengths, rather than make up its direction.
  bool needs_directions = false;

 private:
  void check_directions(const Part& part) const;
  [[nodiscard]] std::string in_words() const;
};

/// That of the weight's tag, or else one matrix.
Constraint present_constraint(const at::Tensor& weight);

/// Throws unless `weight` is a dense float tensor that holds the matrices of `constraint`.
void check_weight(const at::Tensor& weight, const Constraint& constraint);

} // namespace liestack::detail
