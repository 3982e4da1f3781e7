#pragma once

#include <liestack/nn/stack.h>

namespace liestack {

/// For each row of `inputs`, a Euclidean distance in their raw units within which no change of the
/// row changes the class that the `classifier` gives it. The result is float64.
///
/// It rests on hidden layers that never stretch a distance, so it throws unless each of them has an
/// orthonormal weight and no gain. It holds for what `predict` and the exported file compute: it
/// allows for the weights' drift, and for each rounding from the conversion of the row onwards. It
/// is 0 where nothing can be proven.
torch::Tensor certified_radius(const Stack& classifier, const torch::Tensor& inputs);

} // namespace liestack
