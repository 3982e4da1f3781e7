#pragma once

#include "liestack/stiefel/tag.h"
#include "stiefel/tag/constraint.h"

/// Which parameters of a model are weight matrices, in terms that C++ and Python modules share.
namespace liestack::detail {

enum class LayerKind : uint8_t {
  Other,
  Linear,
  Convolution,
  TransposedConvolution,
  Recurrent,
  Attention,
};

/// A parameter, and the layer that holds it directly.
struct LayerParameter {
  /// With the path to the layer, as in `named_parameters()`.
  std::string name;
  at::Tensor value;
  LayerKind kind;

  /// The groups of a convolution, the gates of a recurrent layer, or the heads of attention.
  int64_t blocks;
};

/// Tags the weight matrices among all of a model's `parameters`, and returns their names. If there
/// is none, or one of them cannot be tagged, it throws and changes none.
std::vector<std::string> tag_weights(const std::vector<LayerParameter>& parameters,
                                     bool has_lengths, const WeightFilter& filter);

} // namespace liestack::detail
