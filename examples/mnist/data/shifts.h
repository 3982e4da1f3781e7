#pragma once

#include "data/dataset.h"

#include <liestack/train/fine_tune.h>

namespace mnist {

/// Moves `share` of the images by one pixel: left, right, up or down. They are sized as in `like`.
liestack::Augment random_shifts(const Split& like, double share);

} // namespace mnist
