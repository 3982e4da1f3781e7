#pragma once

#include "liestack/nn/lie_autoencoder.h"

namespace liestack::detail {

/// Turns the weight of a prepared `layer` into the subspace that has about the least loss on these
/// raw `inputs`. It turns no further than it must, so the rows stay a random basis of that
/// subspace. It returns a rate of descent that is safe there.
double start_from_eigenvectors(LieAutoencoderImpl& layer, const at::Tensor& inputs);

} // namespace liestack::detail
