// The modules of LibTorch's C++ API that have a `Link`.
#include "liestack/nn/max_min.h"
#include "liestack/nn/nested_sequential.h"
#include "liestack/nn/orthogonal_conv.h"
#include "liestack/train/certificate.h"
#include "nn/conv/orthogonal_convolution.h"
#include "nn/lipschitz/chain.h"

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/pixelshuffle.h>
#include <torch/nn/modules/pooling.h>

namespace liestack {
namespace {

using detail::Link;

// If `module` is of exactly one of these types, sets `link` to what `make` gives for it. A derived
// class may have a `forward` of its own.
template <typename... Impls, typename Make>
void link_if(torch::nn::Module& module, std::optional<Link>& link, const Make& make) {
  const auto attempt = [&]<typename Impl>(Impl* own) {
    if (typeid(module) == typeid(Impl)) {
      link = make(*own);
    }
  };
  (attempt(dynamic_cast<Impls*>(&module)), ...);
}

/// Reads the padding that a convolution fixed when it was built, which only derived classes see.
template <typename Convolution> struct WithPadding : Convolution {
  static const std::vector<int64_t>& of(const Convolution& layer) {
    return layer.*&WithPadding::_reversed_padding_repeated_twice;
  }
};

template <typename Convolution> Link link_of_plain_convolution(const Convolution& layer) {
  const auto& options = layer.options;
  const auto list = [](at::IntArrayRef sizes) { return sizes.vec(); };
  const auto& mode = options.padding_mode();
  detail::ConvGeometry geometry{
      list(options.stride()), list(options.dilation()), options.groups(),
      std::holds_alternative<torch::enumtype::kZeros>(mode)      ? detail::Border::Zeros
      : std::holds_alternative<torch::enumtype::kCircular>(mode) ? detail::Border::Circular
      : std::holds_alternative<torch::enumtype::kReflect>(mode)  ? detail::Border::Reflect
                                                                 : detail::Border::Replicate};
  geometry.before = geometry.after = std::vector<int64_t>(geometry.axes());
  if (geometry.border != detail::Border::Zeros) {
    geometry.pad_as_listed(WithPadding<Convolution>::of(layer));
  } else if (const auto* given =
                 std::get_if<std::decay_t<decltype(options.stride())>>(&options.padding())) {
    geometry.before = geometry.after = list(*given);
  } else if (std::holds_alternative<torch::enumtype::kSame>(options.padding())) {
    geometry.pad_to_keep_size(options.kernel_size());
  }
  return detail::convolution_link(geometry, [weight = layer.weight] { return weight; }, layer.bias);
}

std::optional<Link> link_of(torch::nn::Module& module, const detail::Map& forward,
                            const std::string& name) {
  using namespace torch::nn;
  using namespace detail;
  std::optional<Link> link;
  const auto activation = [&]<typename Impl>(const Impl& layer) {
    double parameter = 0;
    if constexpr (requires { layer.options.negative_slope(); }) {
      parameter = layer.options.negative_slope();
    } else if constexpr (requires { layer.options.alpha(); }) {
      parameter = layer.options.alpha();
    } else if constexpr (std::is_same_v<Impl, SoftplusImpl>) {
      check_softplus(name, layer.options.threshold());
      parameter = layer.options.beta();
    }
    const std::string& type = module.name();
    const size_t begin = type.rfind(':') + 1;
    return activation_link(type.substr(begin, type.rfind("Impl") - begin), forward, parameter);
  };
  link_if<ReLUImpl, ReLU6Impl, HardtanhImpl, LeakyReLUImpl, ELUImpl, CELUImpl, SELUImpl,
          SigmoidImpl, TanhImpl, SoftplusImpl, SoftsignImpl, LogSigmoidImpl, GELUImpl, SiLUImpl,
          MishImpl>(module, link, activation);
  link_if<PReLUImpl>(module, link, [](const auto& layer) { return prelu_link(layer.weight); });
  link_if<MaxMinImpl>(module, link, [](const auto& layer) { return max_min_link(layer.dim); });
  link_if<IdentityImpl>(module, link, [](const auto&) { return identity_link(false); });
  link_if<DropoutImpl, Dropout2dImpl, Dropout3dImpl, AlphaDropoutImpl, FeatureAlphaDropoutImpl>(
      module, link, [](const auto& layer) { return identity_link(layer.is_training()); });
  link_if<FlattenImpl, UnflattenImpl, PixelShuffleImpl, PixelUnshuffleImpl>(
      module, link, [&](const auto&) { return rearranging_link(forward); });
  link_if<AvgPool1dImpl, AvgPool2dImpl, AdaptiveAvgPool1dImpl, AdaptiveAvgPool2dImpl>(
      module, link, [&](const auto&) { return averaging_link(forward); });
  link_if<BatchNorm1dImpl, BatchNorm2dImpl, BatchNorm3dImpl>(module, link, [](const auto& layer) {
    return batch_norm_link(layer.weight, layer.bias, layer.running_mean,
                           layer.options.track_running_stats() ? layer.running_var : at::Tensor(),
                           layer.options.eps(), layer.is_training());
  });
  link_if<LinearImpl>(module, link,
                      [](const auto& layer) { return linear_link(layer.weight, layer.bias); });
  link_if<Conv1dImpl, Conv2dImpl, Conv3dImpl>(
      module, link, [](const auto& layer) { return link_of_plain_convolution(layer); });
  link_if<OrthogonalConv1dImpl, OrthogonalConv2dImpl>(module, link, [](const auto& layer) {
    return convolution_link(layer.convolution().geometry(), [&layer] { return layer.kernel(); },
                            layer.bias, {layer.filters, layer.shifts, layer.lift});
  });
  return link;
}

void add_links(const torch::nn::Sequential& network, const std::string& prefix,
               detail::Links& chain) {
  const auto children = network->named_children();
  auto child = children.begin();
  for (torch::nn::AnyModule& each : *network.ptr()) {
    torch::nn::Module& module = *each.ptr();
    const std::string path = prefix + (child++)->key();
    if (typeid(module) == typeid(NestedSequentialImpl)) {
      add_links(module.as<NestedSequential>()->layers, path + ".", chain);
      continue;
    }
    const std::string name = c10::str('"', path, "\" (", c10::demangle(typeid(module).name()), ")");
    const detail::Map forward = [&each](const at::Tensor& x) { return each.forward(x); };
    std::optional<Link> link = link_of(module, forward, name);
    if (!link) {
      detail::refuse_module(name, "is of no class that liestack knows");
    }
    link->name = name;
    link->forward = forward;
    chain.push_back(std::move(*link));
  }
}

detail::Links chain_of(const torch::nn::Sequential& network) {
  const torch::nn::Module& module = *network;
  if (typeid(module) != typeid(torch::nn::SequentialImpl)) {
    detail::refuse_module(c10::demangle(typeid(module).name()),
                          "is of no class that liestack knows");
  }
  detail::Links chain;
  add_links(network, "", chain);
  return chain;
}

std::vector<at::Tensor> tensors_in(const torch::nn::Sequential& network) {
  std::vector<at::Tensor> tensors = network->parameters();
  std::ranges::copy(network->buffers(), std::back_inserter(tensors));
  return tensors;
}

} // namespace

double lipschitz_bound(const torch::nn::Sequential& network, const torch::Tensor& example) {
  return detail::bound_of_chain(chain_of(network), tensors_in(network), example);
}

torch::Tensor certified_radius(const torch::nn::Sequential& classifier,
                               const torch::Tensor& inputs) {
  return detail::radii_of_chain(chain_of(classifier), tensors_in(classifier), inputs);
}

torch::Tensor radius_loss(const torch::nn::Sequential& classifier, const torch::Tensor& inputs,
                          const torch::Tensor& labels, double radius, double softness) {
  return detail::loss_of_chain(chain_of(classifier), inputs, labels, radius, softness);
}

} // namespace liestack
