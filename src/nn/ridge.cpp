#include "nn/ridge.h"

#include <ATen/Functions.h>
#include <ATen/TensorOperators.h>

#include <cmath>

namespace liestack::detail {

Ridge::Ridge(const Examples& examples, const at::Tensor& units)
    : shares_(examples.shares.unsqueeze(1)),
      factors_(units.to(at::kCPU, at::kDouble).reciprocal().nan_to_num_(0, 0)) {
  const auto centred = [&](const at::Tensor& rows) {
    const at::Tensor exact = rows.to(at::kCPU, at::kDouble);
    return (exact - examples.shares.matmul(exact)) * shares_.sqrt();
  };
  const at::Tensor& targets = examples.targets;
  x_ = centred(examples.features) * factors_;
  y_ = centred(targets.is_floating_point() ? targets : at::one_hot(targets.cpu()));
  const bool is_tall = x_.size(0) > x_.size(1);
  const auto [squares, axes] = at::linalg_eigh(is_tall ? x_.t().mm(x_) : x_.mm(x_.t()));
  const at::Tensor real = (squares > 1e-13 * squares.max()).nonzero().squeeze(1);
  squares_ = squares.index_select(0, real);
  u_ = is_tall ? x_.mm(axes.index_select(1, real)) / squares_.sqrt() : axes.index_select(1, real);
}

double Ridge::log_error(double penalty) const {
  const at::Tensor kept = (squares_ / (squares_ + penalty)).unsqueeze(1);
  const at::Tensor left_out = 1 - shares_ - u_.square().mm(kept);
  const at::Tensor errors = (y_ - u_.mm(u_.t().mm(y_) * kept)) / left_out;
  return errors.square().sum(0).clamp_min(1e-300).log().mean().item<double>();
}

at::Tensor Ridge::best_slopes() const {
  double best = 1;
  double least = HUGE_VAL;
  for (int power = 4; power >= -20; --power) {
    if (const double error = log_error(std::pow(3, power)); error < least) {
      best = std::pow(3, power);
      least = error;
    }
  }
  return (y_.t().mm(u_) / (squares_ + best)).mm(u_.t()).mm(x_) * factors_;
}

} // namespace liestack::detail
