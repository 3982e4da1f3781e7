#pragma once

#include "liestack/nn/stack.h"

/// What a stack takes from its data before its first fine-tuning.
namespace liestack::detail {

/// Whether `stack` has an untrained head, as `make_classifier` and `make_regressor` give it.
bool has_new_head(const Stack& stack);

/// Fits the scalings that untrained layers leave open. `targets` are a regressor's.
void fit_open_scalings(const Stack& stack, const Columns& inputs, const Columns& targets);

/// Scales up each free sigmoid or tanh layer whose input for the `sample` has a spread below 1.
/// Such a layer is linear, and under a head that fits it, nothing would ever make it bend.
void amplify_faint_layers(const Stack& stack, const at::Tensor& sample);

/// Centres a new head on a sample of its `codes`, and gives it the gain at which a unit row has
/// outputs of about unit spread. A head that starts at random gets `random_share` of that.
void calibrate_head(const Stack& stack, at::Tensor codes, double random_share);

} // namespace liestack::detail
