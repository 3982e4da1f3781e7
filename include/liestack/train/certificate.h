#pragma once

#include <liestack/nn/stack.h>

namespace torch::nn {
class Sequential;
} // namespace torch::nn

namespace liestack {

/// A bound on how far `network` stretches the Euclidean distance between two inputs that are shaped
/// like the rows of the batch `example`. Each layer is measured, and no tag is trusted.
///
/// It throws a `NotCertifiableError` that names any module which docs/certificates.md does not
/// list, and for dropout or batch normalisation in training mode.
double lipschitz_bound(const torch::nn::Sequential& network, const torch::Tensor& example);

/// For each row of `inputs`, a Euclidean distance in their raw units within which no change of the
/// row changes the class that the `classifier` gives it. The result is float64.
///
/// It allows for the weights' drift, and for each rounding from the conversion of the row onwards.
/// It is 0 where nothing can be proven. It throws as `lipschitz_bound` does.
torch::Tensor certified_radius(const torch::nn::Sequential& classifier,
                               const torch::Tensor& inputs);

/// The same for what `predict` and the exported file of a stack compute. It throws unless each
/// hidden layer has an orthonormal weight and no gain.
torch::Tensor certified_radius(const Stack& classifier, const torch::Tensor& inputs);

/// Runs the `classifier` on `inputs`, and gives a mean loss that asks each row for its label with a
/// certified radius of `radius`. It goes from steep to flat over the share `softness` of that.
/// Layers without an orthonormal tag are measured in each call, which is slow.
torch::Tensor radius_loss(const torch::nn::Sequential& classifier, const torch::Tensor& inputs,
                          const torch::Tensor& labels, double radius, double softness = 0.25);

/// The same for a stack, as `FineTuneOptions::radius` minimises it.
torch::Tensor radius_loss(const Stack& classifier, const torch::Tensor& inputs,
                          const torch::Tensor& labels, double radius, double softness = 0.25);

} // namespace liestack
