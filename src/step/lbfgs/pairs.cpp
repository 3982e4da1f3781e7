#include "step/lbfgs/pairs.h"

#include <ATen/ops/addmv.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

namespace liestack::detail {

CurvaturePairs::CurvaturePairs(const std::vector<at::Tensor>& state) {
  if (!state.empty()) {
    steps_ = state.at(0).clone();
    changes_ = state.at(1).clone();
    products_ = state.at(2).to(at::kCPU, at::kDouble, false, /*copy=*/true);
    for (const at::Tensor& row : state.at(3).cpu().unbind()) {
      order_.push_back(row.item<int64_t>());
    }
  }
}

std::vector<at::Tensor> CurvaturePairs::state() const {
  if (empty()) {
    return {};
  }
  return {steps_.slice(0, 0, size()).clone(), changes_.slice(0, 0, size()).clone(),
          products_.slice(0, 0, size()).slice(1, 0, size()).clone(), at::tensor(order_)};
}

void CurvaturePairs::fit(const at::Tensor& like, int64_t most) {
  most_ = most;
  if (size() > most) {
    clear();
  }
  if (steps_.defined() && steps_.size(1) != like.size(0)) {
    steps_ = changes_ = products_ = at::Tensor();
  }
  if (steps_.defined()) {
    steps_ = steps_.to(like.options());
    changes_ = changes_.to(like.options());
  }
}

void CurvaturePairs::remember() {
  earlier_ = {steps_, changes_, products_.defined() ? products_.clone() : products_, order_, {}};
}

void CurvaturePairs::go_back() {
  for (const auto& [row, pair] : earlier_.overwritten) {
    earlier_.steps[row].copy_(pair.step);
    earlier_.changes[row].copy_(pair.change);
  }
  steps_ = earlier_.steps;
  changes_ = earlier_.changes;
  products_ = earlier_.products;
  order_ = earlier_.order;
}

CurvaturePair CurvaturePairs::newest() const {
  return {steps_[order_.back()], changes_[order_.back()]};
}

double& CurvaturePairs::product(int64_t step, int64_t change) const {
  return products_.data_ptr<double>()[(step * products_.size(1)) + change];
}

std::vector<double> CurvaturePairs::times(const at::Tensor& rows, const at::Tensor& vector) const {
  const at::Tensor result = rows.slice(0, 0, size()).mv(vector).to(at::kCPU, at::kDouble);
  return {result.const_data_ptr<double>(), result.const_data_ptr<double>() + size()};
}

// On a quadratic, this gives the pair that an exact line search would have, and with it the pace of
// conjugate gradients. Where sᵀy' and s'ᵀy differ, the loss is no quadratic, and the pair stays.
void CurvaturePairs::make_conjugate(CurvaturePair& pair) const {
  const auto [step, change] = newest();
  const double curvature = product(order_.back(), order_.back());
  const double along_step = inner_product(pair.step, change) / curvature;
  const double along_change = inner_product(pair.change, step) / curvature;
  const double whole = inner_product(pair.step, pair.change);
  const double rest = whole - (along_step * along_change * curvature);
  if (whole > 0 && rest > 0.01 * whole &&
      std::pow(along_step - along_change, 2) * curvature < 0.01 * rest) {
    pair = {pair.step.sub(step, along_step), pair.change.sub(change, along_change)};
  }
}

void CurvaturePairs::make_room(const at::Tensor& like) {
  if (steps_.defined() && size() < steps_.size(0)) {
    return;
  }
  const int64_t rows = std::min(most_, std::max<int64_t>(16, 2 * size()));
  for (at::Tensor* matrix : {&steps_, &changes_}) {
    const at::Tensor old = std::exchange(*matrix, like.new_empty({rows, like.size(0)}));
    if (old.defined()) {
      matrix->slice(0, 0, size()).copy_(old);
    }
  }
  const at::Tensor old = std::exchange(products_, at::zeros({rows, rows}, at::kDouble));
  if (old.defined()) {
    products_.slice(0, 0, size()).slice(1, 0, size()).copy_(old);
  }
}

void CurvaturePairs::add(CurvaturePair pair) {
  if (!empty()) {
    make_conjugate(pair);
  }
  if (const double curvature = inner_product(pair.step, pair.change);
      !(curvature > 0) || !std::isfinite(curvature)) {
    return;
  }
  if (size() < most_) {
    make_room(pair.step);
    order_.push_back(size());
  } else {
    // NOLINTNEXTLINE(modernize-use-ranges): Clang 14 cannot compile the subrange that it returns.
    std::rotate(order_.begin(), order_.begin() + 1, order_.end());
  }
  const int64_t row = order_.back();
  if (row < std::ssize(earlier_.order) && !earlier_.overwritten.contains(row)) {
    earlier_.overwritten[row] = {earlier_.steps[row].clone(), earlier_.changes[row].clone()};
  }
  steps_[row].copy_(pair.step);
  changes_[row].copy_(pair.change);
  for (int64_t other = 0; const double each : times(steps_, pair.change)) {
    product(other++, row) = each;
  }
}

// Nocedal's two loops, with the long vectors taken out of them.
at::Tensor CurvaturePairs::direction(const at::Tensor& gradient,
                                     const Preconditioner& precondition) const {
  const auto combined = [&](const at::Tensor& base, const at::Tensor& rows,
                            const std::vector<double>& weights, double sign) {
    return at::addmv(base, rows.slice(0, 0, size()).t(),
                     at::tensor(weights, at::kDouble).to(base.options()), sign, -1);
  };
  std::vector<double> a = times(steps_, gradient);
  for (int64_t i = size() - 1; i >= 0; --i) {
    for (int64_t newer = i + 1; newer < size(); ++newer) {
      a[order_[i]] -= a[order_[newer]] * product(order_[i], order_[newer]);
    }
    a[order_[i]] /= product(order_[i], order_[i]);
  }
  // With its largest entry at 1, the change has a square that neither overflows nor vanishes.
  const at::Tensor largest = newest().change.abs().max();
  const at::Tensor change = newest().change.div(largest);
  const double scale =
      product(order_.back(), order_.back()) /
      (std::pow(largest.item<double>(), 2) * inner_product(change, precondition(change)));
  const at::Tensor start = precondition(combined(gradient, changes_, a, 1)).mul_(scale);
  const std::vector<double> b = times(changes_, start);
  for (int64_t i = 0; i < size(); ++i) {
    double sum = b[order_[i]];
    for (int64_t older = 0; older < i; ++older) {
      sum += a[order_[older]] * product(order_[older], order_[i]);
    }
    a[order_[i]] -= sum / product(order_[i], order_[i]);
  }
  return combined(start, steps_, a, -1);
}

} // namespace liestack::detail
