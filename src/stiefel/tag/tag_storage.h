#pragma once

#include "stiefel/tag/constraint.h"

/// The tag of a weight, which is kept in the tensor's `name()`. Nothing here touches its values.
namespace liestack::detail {

/// Whether Python stands between `weight` and its values, as when they are spread over ranks. Such
/// a tensor can carry a tag, but is never read here.
inline bool is_wrapper(const at::Tensor& weight) {
  return weight.unsafeGetTensorImpl()->is_python_dispatch();
}

Constraint constraint_of(const at::Tensor& weight);

/// Tags `weight`, and watches it (drift_watch.h). A free weight's constraint removes the tag.
void set_constraint(const at::Tensor& weight, const Constraint& constraint);

/// Whether the user has said that `weight` is free, although it may be orthonormal.
bool is_marked_free(const at::Tensor& weight);
void mark_free(const at::Tensor& weight);

/// What errors call `weight`: the name that it had before it was tagged, or was given since.
std::string_view label_of(const at::Tensor& weight);

/// Gives a tagged `weight` that label, unless it has one.
void offer_label(const at::Tensor& weight, std::string_view label);

/// `weight` for a message: by its label, or else by its `place`, and with its shape.
std::string in_words(const at::Tensor& weight, const std::string& place = "");

} // namespace liestack::detail
