#pragma once

#include <ATen/core/Tensor.h>
#include <torch/arg.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace liestack {

/// Options for `make_orthonormal`.
struct OrthonormalOptions {
  /// How many matrices the weight holds, each constrained on its own. They are the slices of a
  /// weight shaped `[stack, rows, ...]`, and otherwise equal blocks of its rows (attention heads).
  /// By default, as many as the weight is already tagged with, or else one.
  TORCH_ARG(std::optional<int64_t>, stack);
};

/// Moves `weight`, in place, to the nearest orthonormal matrix and tags it, so that the Stiefel
/// optimizers keep it orthonormal. A weight that is orthonormal to rounding is left bit for bit.
///
/// The weight is read as `size(0)` rows by the rest, and its shorter side is the orthonormal one.
/// The tag is the tensor's `name()`: it survives `to`, `torch::load` and freezing, but is neither
/// saved by `torch::save` nor cloned. So `weight` must be the parameter itself: a view of one, or
/// the result of its `data()` or `detach()`, is refused.
void make_orthonormal(const at::Tensor& weight, const OrthonormalOptions& options = {});

/// The same, but it also refuses a temporary, whose tag would be gone at once.
void make_orthonormal(at::Tensor&& weight, const OrthonormalOptions& options = {});

/// Whether `weight` carries the tag of `make_orthonormal`.
bool is_tagged_orthonormal(const at::Tensor& weight);

/// Removes the tag, if there is one, and marks `weight` as meant to be free. The values stay.
/// Without that mark, the optimizers take an untagged orthonormal matrix for one that has lost its
/// tag.
void untag_orthonormal(const at::Tensor& weight);

/// Gives each tensor of `to` the tag, or the lack of one, of its counterpart in `from`:
/// `copy_orthonormal_tags(model->parameters(), clone->parameters())`.
void copy_orthonormal_tags(const std::vector<at::Tensor>& from, const std::vector<at::Tensor>& to);

/// max |XᴴX − I| over the matrices of `weight`, computed in double precision.
double orthogonality_error(const at::Tensor& weight);

} // namespace liestack
