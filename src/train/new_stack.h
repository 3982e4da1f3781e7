#pragma once

#include "train/supervision.h"

/// What a stack takes from its data before its first fine-tuning.
namespace liestack::detail {

/// Whether `stack` has a head that nothing has trained or calibrated.
bool has_new_head(const Stack& stack);

/// Fits the scalings that untrained layers and a new head leave open. `targets` are a regressor's.
void fit_open_scalings(const Stack& stack, const Columns& inputs, const Columns& targets);

/// Centres a new head on the codes of `inputs`, and scales its outputs to about unit spread.
void calibrate_head(const Stack& stack, const Rows& inputs, const Selection& selection);

} // namespace liestack::detail
