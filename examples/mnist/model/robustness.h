#pragma once

#include "data/dataset.h"

#include <liestack/nn/stack.h>

namespace mnist {

/// The distance at which published networks on MNIST are compared.
constexpr double kUsualRadius = 1.58;

/// For each image, the distance to the nearest one of another class that a gradient search finds,
/// which may leave [0, 1]. It is infinite where the search finds none.
at::Tensor searched_distances(const liestack::Stack& classifier, const at::Tensor& images);

/// For each image, the radius that published work uses: the top logit's lead over √2 times the
/// product of the weights' spectral norms. It holds for layers without gains.
at::Tensor radii_by_lead(const liestack::Stack& classifier, const at::Tensor& images);

/// `distances`, but negative for the images that `classifier` gets wrong.
at::Tensor where_right(const liestack::Stack& classifier, const Split& split,
                       const at::Tensor& distances);

/// The share of `distances` that are at least `radius`.
double share_beyond(const at::Tensor& distances, double radius);

} // namespace mnist
