#pragma once

#include <ATen/core/Tensor.h>

namespace liestack::detail {

/// Distinct rows: a first layer's features, labels or scaled targets, and each row's share of the
/// weight.
struct Examples {
  at::Tensor features, targets, shares;
};

/// Ridge regression at any penalty, in float64 on the CPU. Labels count as one-hot targets.
class Ridge {
 public:
  /// The penalty is on the slopes of the features in these `units`. A feature of unit 0 is left
  /// out.
  Ridge(const Examples& examples, const at::Tensor& units);

  /// Of the leave-one-out error. By logarithms, each target counts alike in any units.
  [[nodiscard]] double log_error(double penalty) const;

  /// `[outputs, features]`, at the penalty for which that is least.
  [[nodiscard]] at::Tensor best_slopes() const;

 private:
  at::Tensor shares_, factors_, x_, y_;

  /// The left singular vectors of `x_`, and the squares of its singular values.
  at::Tensor u_, squares_;
};

} // namespace liestack::detail
