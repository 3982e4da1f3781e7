#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace liestack::detail {

/// scale · leftᵀ · right, with one row of each factor per row of the batch.
struct OuterProduct {
  double scale;
  at::Tensor left, right;
};

/// A tensor and its gradient.
struct KnownGradient {
  at::Tensor of, gradient;
};

/// A loss whose gradient for `weight` is the sum of `products`, and is known for the `others`.
struct ClosedForm {
  at::Tensor value, weight;
  std::vector<OuterProduct> products;
  std::vector<KnownGradient> others = {};

  /// `value` as a loss whose `backward()` gives those gradients, and only then multiplies them out.
  [[nodiscard]] at::Tensor as_loss() const;
};

/// out = keep · out + factor · Σ products, outside autograd.
void add_outer_products(const at::Tensor& out, double keep, double factor,
                        const std::vector<OuterProduct>& products);

} // namespace liestack::detail
