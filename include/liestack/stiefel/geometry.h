#pragma once

#include <ATen/core/Tensor.h>

/// The Stiefel manifold under the canonical metric.
///
/// A point `x` is a real or complex matrix whose shorter side is orthonormal; leading dimensions
/// are a batch. Formulas are written for a tall `x` (xᴴx = I), and a wide one is its transpose.
/// None of these functions is recorded by autograd.
///
/// The laws, with P = `project_tangent(x, ·)`:
///  - P(v) is tangent (xᴴP(v) is skew), and P(P(v)) = P(v).
///  - `riemannian_gradient(x, g)` is tangent.
///  - `geodesic(x, v)` is orthonormal for every v, and `geodesic(x, t·v)` = x + t·P(v) + O(t²).
namespace liestack {

/// The orthogonal projection of `v` onto the tangent space at `x`: v − x·sym(xᴴv).
at::Tensor project_tangent(const at::Tensor& x, const at::Tensor& v);

/// The gradient under the canonical metric, g − x·gᴴ·x. It is no projection: apply it once.
at::Tensor riemannian_gradient(const at::Tensor& x, const at::Tensor& g);

/// The point that the geodesic from `x` with velocity `project_tangent(x, v)` reaches at time 1.
at::Tensor geodesic(const at::Tensor& x, const at::Tensor& v);

/// The orthonormal matrix nearest to `matrix` (its polar factor), or one of them if the rank is
/// deficient.
at::Tensor nearest_orthonormal(const at::Tensor& matrix);

} // namespace liestack
