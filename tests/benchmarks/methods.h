#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>

namespace bench {

/// Moves the weight that it was made for, given its gradient.
using Stepper = std::function<void(const at::Tensor& gradient)>;

/// A stepper for the n×m `weight` with orthonormal rows, as torch lays a layer out.
///  - Ours: "sgd", "adam" and "muon", and each with "polar-" in front.
///  - Rivals, written with the fewest products that we know: "qr", "cayley", "newton_schulz", and
///    "dense", the paper's m×m exponential.
///
/// All follow the same Riemannian gradient. Momentum is dampened, so it keeps a step's size.
Stepper make_stepper(const std::string& method, const at::Tensor& weight, double lr,
                     double momentum = 0);

/// A random n×m matrix with orthonormal rows.
at::Tensor random_weight(int64_t m, int64_t n);

/// One m×n×n product by torch::mm: the unit of cost.
std::function<void()> unit_product(int64_t m, int64_t n);

} // namespace bench
