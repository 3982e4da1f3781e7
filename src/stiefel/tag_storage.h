#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <string_view>

/// The tag of a weight, which is kept in the tensor's `name()`. Nothing here touches its values.
namespace liestack::detail {

/// The number of matrices that the tag of `weight` constrains; 0 if it has no tag.
int64_t tagged_matrices(const at::Tensor& weight);

/// Tags `weight` as holding `count` matrices, and watches it (drift_watch.h). 0 removes the tag.
void set_tagged_matrices(const at::Tensor& weight, int64_t count);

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
