#pragma once

#include "support/named_tensors.h"

/// How a checkpoint knows the weights that its run started from.
namespace liestack::detail {

/// A few float64 numbers that stand for each of `tensors`. Unlike a hash, they still match where
/// another processor or number of threads has rounded the same start differently.
NamedTensors sketch(const NamedTensors& tensors);

/// The name of a tensor whose sketch is not the `saved` one, if there is one. Tensors that either
/// side lacks are passed over.
std::optional<std::string> first_unlike(const NamedTensors& tensors, const NamedTensors& saved);

} // namespace liestack::detail
