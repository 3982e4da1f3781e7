#pragma once

#include "stiefel/algebra.h"

namespace liestack::detail::fused {

/// Whether `add_small_products` takes these: a plain batch of matrices that fit the first-level
/// cache, where the BLAS spends more on each call than on its arithmetic.
bool are_small_products(const at::Tensor& out, const Product& product);

/// out = keep · out + product, for a contiguous `out`.
void add_small_products(const at::Tensor& out, const Product& product, double keep);

} // namespace liestack::detail::fused
