#pragma once

#include "liestack/nn/stack.h"

namespace liestack::detail {

/// Throws, naming `purpose`, unless `stack` is a classifier whose hidden layers stretch no
/// distance.
void check_is_certifiable(const Stack& stack, std::string_view purpose);

/// The most by which the scalings and activations below the head stretch a distance.
at::Tensor stretch_apart_from_weights(const Stack& stack);

/// The rows w of the head's weight, times their gains, in float64.
at::Tensor rows_with_gains(const DenseImpl& head);

/// ‖w_y − w_j‖² for each entry y of `classes` and each class j. It comes from products, so it loses
/// the digits that the two rows share.
at::Tensor squared_distances(const at::Tensor& rows, const at::Tensor& classes);

/// Logits whose cross-entropy asks for each row's distance to every other class to be `radius`. The
/// label's is 0, and each other's is the shortfall in units of `softness` · `radius`. The layers
/// below the head `stretch` by at most that.
at::Tensor radius_logits(const at::Tensor& head_rows, const at::Tensor& stretch,
                         const at::Tensor& logits, const at::Tensor& labels, double radius,
                         double softness);

void check_radius(double radius, double softness);

/// The mean of that cross-entropy, for arguments that a user has given.
at::Tensor mean_radius_loss(const at::Tensor& head_rows, const at::Tensor& stretch,
                            const at::Tensor& logits, const at::Tensor& labels, double radius,
                            double softness);

} // namespace liestack::detail
