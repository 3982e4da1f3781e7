#pragma once

#include "train/supervision.h"

/// What a stack takes from its data before its first fine-tuning.
namespace liestack::detail {

/// Whether `stack` has a head that nothing has trained or calibrated.
bool has_new_head(const Stack& stack);

/// Fits the scalings that untrained layers and a new head leave open. `targets` are a regressor's.
void fit_open_scalings(const Stack& stack, const Columns& inputs, const Columns& targets);

/// Scales up each free sigmoid or tanh layer whose input for the `sample` has a spread below 1.
/// Such a layer is linear, and under a head that fits it, nothing would ever make it bend.
void amplify_faint_layers(const Stack& stack, const at::Tensor& sample);

/// Centres a new head on the codes of `inputs`, and gives it the gain at which a unit row has
/// outputs of about unit spread. A head that starts at random gets `random_share` of that.
void calibrate_head(const Stack& stack, const Rows& inputs, const Selection& selection,
                    double random_share);

} // namespace liestack::detail
