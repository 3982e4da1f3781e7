#pragma once

#include "liestack/nn/stack.h"

namespace liestack::detail {

/// Throws, naming `purpose`, unless `stack` is a classifier whose hidden layers stretch no
/// distance.
void check_is_certifiable(const Stack& stack, std::string_view purpose);

/// The most by which the scalings and activations below the head stretch a distance.
at::Tensor stretch_apart_from_weights(const Stack& stack);

/// For each row and each class j, ‖w_y − w_j‖, where y is the row's entry of `classes`, and w are
/// the rows of the head with their gains. It is 1 for j = y.
at::Tensor distances_between_rows(const DenseImpl& head, const at::Tensor& classes);

/// Logits whose cross-entropy asks for each row's distance to every other class to be `radius`. The
/// label's is 0, and each other's is the shortfall in units of `softness` · `radius`.
at::Tensor radius_logits(const Stack& stack, const at::Tensor& logits, const at::Tensor& labels,
                         double radius, double softness);

} // namespace liestack::detail
