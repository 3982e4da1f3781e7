#include "liestack/nn/stack.h"

#include "nn/random/initialize.h"
#include "nn/scaling.h"

#include <algorithm>
#include <span>

namespace liestack {
namespace {

torch::Tensor through(std::span<const Dense> layers, torch::Tensor x) {
  for (const Dense& layer : layers) {
    x = layer->forward(x);
  }
  return x;
}

// Without the scalings that an untrained layer leaves to be fitted, since codes need none.
Dense for_codes(const Dense& layer) {
  return Dense(layer->describe()
                   .input_scaling(detail::to_hand_on(layer->input_scaling, false))
                   .output_scaling(detail::to_hand_on(layer->output_scaling, false)));
}

std::vector<Dense> encoders_of(const std::vector<AnyLayer>& layers) {
  TORCH_CHECK(!layers.empty(), "layers is empty: a stack needs at least one");
  std::vector<Dense> encoders;
  encoders.reserve(layers.size());
  for (const AnyLayer& layer : layers) {
    encoders.push_back(encoders.empty() ? layer->encoder() : for_codes(layer->encoder()));
  }
  return encoders;
}

Stack with_head(std::vector<Dense> layers, DenseOptions head, StackKind kind) {
  const torch::Tensor below = layers.back()->weight;
  const torch::Tensor weight = head.weight();
  layers.emplace_back(head.centre(torch::zeros({weight.size(1)}))
                          .gain(torch::ones({weight.size(0)}))
                          .untrained(true));
  layers.back()->to(below.device(), below.scalar_type());
  return Stack(StackOptions(layers, kind));
}

} // namespace

StackImpl::StackImpl(StackOptions options)
    : Cloneable("liestack::Stack"), options_(std::move(options)) {
  const std::vector<Dense>& all = layers();
  TORCH_CHECK(!all.empty(), "layers is empty: a stack needs at least one");
  for (size_t i = 1; i < all.size(); ++i) {
    TORCH_CHECK(all[i]->inputs() == all[i - 1]->outputs(), "layer ", i + 1, " takes ",
                all[i]->inputs(), " inputs, but layer ", i, " gives ", all[i - 1]->outputs());
    TORCH_CHECK(all[i]->categories == 0, "layer ", i + 1,
                " takes states, which only the first layer of a stack can");
  }
  TORCH_CHECK(kind() != StackKind::Autoencoder ||
                  (all.size() % 2 == 0 && all.back()->outputs() == all.front()->inputs()),
              "an autoencoder needs an even number of layers that end at the input's width ",
              all.front()->inputs(), ", got ", all.size(), " that end at ", all.back()->outputs());
  StackImpl::reset();
}

void StackImpl::reset() {
  for (size_t i = 0; Dense& layer : options_.layers()) {
    layer = register_module(std::to_string(i++), Dense(layer->describe()));
  }
}

size_t StackImpl::depth() const {
  switch (kind()) {
  case StackKind::Classifier:
  case StackKind::Regressor:
    return layers().size() - 1;
  case StackKind::Autoencoder:
    return layers().size() / 2;
  default:
    return layers().size();
  }
}

torch::Tensor StackImpl::forward(const torch::Tensor& input) const {
  return through(layers(), input);
}

torch::Tensor StackImpl::encode(const torch::Tensor& input) const {
  return through(std::span(layers()).first(depth()), input);
}

torch::Tensor StackImpl::decode(const torch::Tensor& code) const {
  return through(std::span(layers()).subspan(depth()), code);
}

Stack make_encoder(const std::vector<AnyLayer>& layers) {
  return Stack(StackOptions(encoders_of(layers), StackKind::Encoder));
}

Stack make_classifier(const std::vector<AnyLayer>& layers, int64_t classes,
                      std::optional<bool> orthonormal_head) {
  TORCH_CHECK(classes >= 2, "classes must be at least 2, got ", classes);
  std::vector<Dense> dense = encoders_of(layers);
  const bool orthonormal =
      orthonormal_head.value_or(std::ranges::all_of(dense, [](const Dense& layer) {
        return is_tagged_orthonormal(layer->weight) && layer->gain.defined();
      }));
  const int64_t width = dense.back()->outputs();
  const torch::Tensor weight =
      orthonormal ? detail::random_orthonormal(classes, width) : torch::zeros({classes, width});
  return with_head(dense, DenseOptions(weight, torch::zeros({classes})), StackKind::Classifier);
}

Stack make_regressor(const std::vector<AnyLayer>& layers, int64_t outputs) {
  TORCH_CHECK(outputs >= 1, "outputs must be at least 1, got ", outputs);
  const std::vector<Dense> dense = encoders_of(layers);
  return with_head(
      dense,
      DenseOptions(torch::zeros({outputs, dense.back()->outputs()}), torch::zeros({outputs}))
          .output_scaling(detail::identity_scaling(outputs)),
      StackKind::Regressor);
}

Stack make_autoencoder(const std::vector<AnyLayer>& layers) {
  std::vector<Dense> dense = encoders_of(layers);
  for (size_t i = layers.size(); i-- > 0;) {
    dense.push_back(i == 0 ? layers[i]->decoder() : for_codes(layers[i]->decoder()));
  }
  return Stack(StackOptions(dense, StackKind::Autoencoder));
}

} // namespace liestack
