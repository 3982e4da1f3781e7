#pragma once

#include "stiefel/tag/tagging.h"

/// Which parameters of a model are weight matrices, in terms that C++ and Python modules share.
namespace liestack::detail {

enum class LayerKind : uint8_t {
  Unknown,            ///< Judged by the parameters that it holds.
  UnknownTransposed,  ///< Likewise, but it is known to store matrices as `[in, out]`.
  LeftAlone,          ///< An embedding, a norm or a Lie layer.
  OrthonormalFactors, ///< An orthogonal convolution, whose factors never have lengths.
  Bilinear,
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

  /// The groups of a convolution, the gates of a recurrent layer, the heads of attention, the
  /// matrices in a factor, or the experts that an unknown layer says it has.
  int64_t blocks;
};

struct ModuleTagging {
  std::vector<Tagging> taggings;

  /// It names the matrices that stay free for want of a known layer. Empty if there are none.
  std::string warning;
};

/// How to tag the weight matrices among all of a model's `parameters`, which are listed layer by
/// layer. It reads no values, and throws if there is nothing to tag.
ModuleTagging choose_taggings(const std::vector<LayerParameter>& parameters, bool has_lengths,
                              const WeightFilter& filter);

} // namespace liestack::detail
