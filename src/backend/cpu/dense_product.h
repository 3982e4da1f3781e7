#pragma once

#include "backend/backend.h"

namespace liestack::detail {

/// out = keep · out + product, for matrices or batches of them on the CPU, by gemm.h or else the
/// BLAS. With `only_lower_triangle`, it returns whether it has left the upper one undone.
bool add_dense_product(const at::Tensor& out, double keep, const Product& product,
                       bool only_lower_triangle = false);

} // namespace liestack::detail
