#include "liestack/nn/lie_autoencoder.h"
#include "liestack/nn/orthogonal_conv.h"
#include "liestack/nn/rbm.h"
#include "nn/conv/orthogonal_convolution.h"
#include "nn/tagging/layer_weights.h"

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>
#include <torch/nn/modules/rnn.h>

namespace liestack {
namespace {

using detail::LayerKind;
using Layout = std::pair<LayerKind, int64_t>;

template <typename... Kinds> bool is_one_of(const torch::nn::Module& module) {
  return ((module.as<Kinds>() != nullptr) || ...);
}

template <typename Convolution, typename... Others>
std::optional<Layout> convolution_layout(const torch::nn::Module& module) {
  if (const auto* layer = module.as<Convolution>()) {
    return Layout(layer->options.transposed() ? LayerKind::TransposedConvolution
                                              : LayerKind::Convolution,
                  layer->options.groups());
  }
  if constexpr (sizeof...(Others) > 0) {
    return convolution_layout<Others...>(module);
  }
  return std::nullopt;
}

template <typename Convolution>
Layout layout_of_factor(const Convolution& layer, const std::string& name) {
  const auto [filters, shifts, lifts] = layer.convolution().stacks();
  return {LayerKind::OrthonormalFactors, name == "filters"  ? filters
                                         : name == "shifts" ? shifts
                                         : name == "lift"   ? lifts
                                                            : 0};
}

Layout layout_of(const torch::nn::Module& module, const std::string& parameter_name) {
  using namespace torch::nn;
  if (const auto* layer = module.as<OrthogonalConv1d>()) {
    return layout_of_factor(*layer, parameter_name);
  }
  if (const auto* layer = module.as<OrthogonalConv2d>()) {
    return layout_of_factor(*layer, parameter_name);
  }
  const int64_t gates = is_one_of<LSTM, LSTMCell>(module) ? 4
                        : is_one_of<GRU, GRUCell>(module) ? 3
                        : is_one_of<RNN, RNNCell>(module) ? 1
                                                          : 0;
  if (gates > 0) {
    return {LayerKind::Recurrent, gates};
  }
  if (const auto* attention = module.as<MultiheadAttention>()) {
    return {LayerKind::Attention, attention->options.num_heads()};
  }
  // A Lie layer is orthonormal already, and must stay so.
  if (is_one_of<Embedding, EmbeddingBag, LayerNorm, LieAutoencoder>(module)) {
    return {LayerKind::LeftAlone, 1};
  }
  const LayerKind kind = is_one_of<Linear, Dense, RBM>(module) ? LayerKind::Linear
                         : is_one_of<Bilinear>(module)         ? LayerKind::Bilinear
                                                               : LayerKind::Unknown;
  return convolution_layout<Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d,
                            ConvTranspose3d>(module)
      .value_or(Layout(kind, 1));
}

void list_parameters(const torch::nn::Module& module, const std::string& prefix,
                     std::vector<detail::LayerParameter>& list) {
  for (const auto& item : module.named_parameters(/*recurse=*/false)) {
    const auto [kind, blocks] = layout_of(module, item.key());
    list.push_back({prefix + item.key(), item.value(), kind, blocks});
  }
  for (const auto& child : module.named_children()) {
    list_parameters(*child.value(), prefix + child.key() + ".", list);
  }
}

std::vector<std::string> tag_module(const torch::nn::Module& module, bool has_lengths,
                                    const WeightFilter& filter) {
  std::vector<detail::LayerParameter> parameters;
  list_parameters(module, "", parameters);
  const auto [taggings, warning] = detail::choose_taggings(parameters, has_lengths, filter);
  std::ranges::for_each(taggings, &detail::Tagging::check);
  if (!warning.empty()) {
    TORCH_WARN(warning);
  }
  std::vector<std::string> names;
  for (const detail::Tagging& tagging : taggings) {
    tagging.move();
    tagging.tag();
    names.push_back(tagging.name);
  }
  return names;
}

} // namespace

std::vector<std::string> make_orthonormal(torch::nn::Module& module, const WeightFilter& filter) {
  return tag_module(module, /*has_lengths=*/false, filter);
}

std::vector<std::string> make_orthogonal(torch::nn::Module& module, const WeightFilter& filter) {
  return tag_module(module, /*has_lengths=*/true, filter);
}

void untag_orthonormal(torch::nn::Module& module) {
  for (const at::Tensor& parameter : module.parameters()) {
    if (parameter.dim() >= 2) {
      untag_orthonormal(parameter);
    }
  }
}

} // namespace liestack
