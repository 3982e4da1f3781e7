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

/// Returns `value` as a loss whose `backward()` gives `weight` the sum of `products`, and the
/// `others` their gradients. The products are multiplied out only then.
at::Tensor with_gradients(const at::Tensor& value, const at::Tensor& weight,
                          const std::vector<OuterProduct>& products,
                          const std::vector<KnownGradient>& others);

} // namespace liestack::detail
