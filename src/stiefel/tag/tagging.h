#pragma once

#include "stiefel/tag/constraint.h"

#include <optional>

namespace liestack::detail {

/// A weight that is to be moved onto a constraint and tagged with it.
struct Tagging {
  at::Tensor weight;
  Constraint constraint;

  /// What errors call the weight, now and later; empty if it is not known.
  std::string name = {};
  std::optional<int64_t> determinant = std::nullopt;

  /// Throws if `apply` cannot work. It changes nothing.
  void check() const;

  /// Throws if a vector has no direction, so that `apply` would make one up.
  void check_directions() const;

  void apply() const;

 private:
  [[nodiscard]] std::string in_words() const;
};

/// Throws unless `weight` is a dense float tensor that can hold `stack` matrices.
void check_weight(const at::Tensor& weight, int64_t stack);

} // namespace liestack::detail
