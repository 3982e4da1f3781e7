#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace liestack {

/// One step of geodesic descent, in place and in O(mnb), for the gradient `codes`ᴴ·`residuals` of
/// a real n×m `weight` with orthonormal rows. `codes` is b×n and `residuals` is b×m, with rows
/// orthogonal to the weight's, as in any reconstruction loss.
///
/// It equals `StiefelSGD(lr)` to rounding. Each call also removes the rounding drift of b rows of
/// the weight; `step` counts the calls, so that all rows take turns.
void low_rank_step(const at::Tensor& weight, const at::Tensor& codes, const at::Tensor& residuals,
                   double lr, int64_t step);

} // namespace liestack
