#pragma once

#include <ATen/core/Tensor.h>

namespace torch::nn {
class Module;
} // namespace torch::nn
namespace torch::serialize {
class InputArchive;
} // namespace torch::serialize

namespace liestack {

/// What one pass over the data finds for each column. All four are float64 vectors on the CPU.
struct Columns {
  at::Tensor least, most, mean;

  /// The standard deviation.
  at::Tensor spread;
};

/// A scaling is a `[2, width]` tensor: an offset and a unit for each column. This is
/// (`raw` − offset) / unit, or `raw` itself if the scaling is undefined.
at::Tensor to_scaled(const at::Tensor& raw, const at::Tensor& scaling);

/// The inverse of `to_scaled`.
at::Tensor to_raw(const at::Tensor& scaled, const at::Tensor& scaling);

namespace detail {

/// `Module::load`, except that a scaling which the archive lacks, as those of 0.1.0 do, is the
/// identity.
void load_layer(torch::nn::Module& layer, torch::serialize::InputArchive& archive);

} // namespace detail
} // namespace liestack
