#include "liestack/nn/dense.h"

#include "backend/products.h"
#include "liestack/stiefel/tag.h"
#include "nn/checks.h"
#include "nn/dense_math.h"
#include "nn/random/initialize.h"
#include "nn/sparse/sparse_linear.h"

namespace liestack {
namespace {

template <typename Linear>
torch::Tensor preactivation_by(const Linear& linear, const DenseImpl& layer, torch::Tensor x) {
  if (layer.centre.defined()) {
    x = x - layer.centre;
  }
  return layer.gain.defined()
             ? detail::with_gain_and_bias(layer, linear(x, layer.weight, torch::Tensor()))
             : linear(x, layer.weight, layer.bias);
}

} // namespace

torch::Tensor detail::one_hot_states(std::string_view owner, const torch::Tensor& states,
                                     int64_t categories, const torch::Tensor& weight) {
  const int64_t width = weight.size(1) / categories;
  TORCH_CHECK(states.dim() >= 1 && states.size(-1) == width, owner, " takes rows of ", width,
              " states, got shape ", states.sizes());
  check_states(owner, states, categories);
  std::vector<int64_t> sizes = states.sizes().vec();
  sizes.push_back(categories);
  return weight.new_zeros(sizes).scatter_(-1, states.to(at::kLong).unsqueeze(-1), 1).flatten(-2);
}

torch::Tensor detail::features_of(const DenseImpl& layer, const torch::Tensor& input) {
  if (layer.categories > 0) {
    return one_hot_states(layer.name(), input, layer.categories, layer.weight);
  }
  check_input(layer.name(), input, layer.inputs(), layer.weight);
  torch::Tensor x = to_scaled(input, layer.input_scaling);
  if (detail::is_bounded(layer.input_activation)) {
    return deactivate(layer.input_activation, x).clamp(-kLargestInverse, kLargestInverse);
  }
  return x;
}

torch::Tensor detail::training_preactivation(const DenseImpl& layer,
                                             const torch::Tensor& features) {
  const torch::Tensor product = sparse_linear(features, layer.centre, layer.weight);
  return product.defined() ? with_gain_and_bias(layer, product)
                           : preactivation_by(training_linear, layer, features);
}

DenseImpl::DenseImpl(const DenseOptions& options)
    : Cloneable("liestack::Dense"), weight(options.weight()), bias(options.bias()),
      centre(options.centre()), gain(options.gain()), input_scaling(options.input_scaling()),
      output_scaling(options.output_scaling()), activation(options.activation()),
      input_activation(options.input_activation()), categories(options.categories()) {
  untrained = options.untrained();
  TORCH_CHECK(weight.dim() == 2 && weight.numel() > 0 && weight.is_floating_point(),
              "weight must be a floating-point matrix, got shape ", weight.sizes());
  TORCH_CHECK(categories == 0 || (categories > 1 && weight.size(1) % categories == 0),
              "categories must be 0, or above 1 and divide the weight's ", weight.size(1),
              " columns, got ", categories);
  TORCH_CHECK(categories == 0 ||
                  (!input_scaling.defined() && input_activation == Activation::Identity),
              "states are neither scaled nor inverted: leave those options unset with categories");
  const auto check_shape = [&](const char* name, const torch::Tensor& tensor,
                               at::IntArrayRef sizes) {
    TORCH_CHECK(tensor.defined() ? tensor.sizes() == sizes : &tensor != &bias, name,
                " must have shape ", sizes, " beside a weight of shape ", weight.sizes(), ", got ",
                tensor.sizes());
  };
  check_shape("bias", bias, {outputs()});
  check_shape("centre", centre, {weight.size(1)});
  check_shape("gain", gain, {outputs()});
  check_shape("input_scaling", input_scaling, {2, inputs()});
  check_shape("output_scaling", output_scaling, {2, outputs()});
  DenseImpl::reset();
}

void DenseImpl::reset() {
  const torch::Tensor source = weight;
  const auto copy = [&](const torch::Tensor& tensor) {
    return tensor.detach().to(source.options()).clone(at::MemoryFormat::Contiguous);
  };
  weight = register_parameter("weight", copy(source));
  copy_orthonormal_tags({source}, {weight});
  bias = register_parameter("bias", copy(bias));
  for (const auto& [name, buffer] : {std::pair("centre", &centre),
                                     {"input_scaling", &input_scaling},
                                     {"output_scaling", &output_scaling}}) {
    if (buffer->defined()) {
      *buffer = register_buffer(name, copy(*buffer));
    }
  }
  if (gain.defined()) {
    gain = register_parameter("gain", copy(gain));
  }
}

void DenseImpl::pretty_print(std::ostream& stream) const {
  stream << name() << "(" << inputs()
         << (categories > 0 ? c10::str(" of ", categories, " categories") : "") << ", " << outputs()
         << ", " << name_of(activation)
         << (is_tagged_orthonormal(weight)  ? ", orthonormal)"
             : is_tagged_orthogonal(weight) ? ", orthogonal)"
                                            : ")");
}

torch::Tensor DenseImpl::preactivation(const torch::Tensor& input) const {
  return preactivation_by(at::linear, *this, detail::features_of(*this, input));
}

torch::Tensor DenseImpl::forward(const torch::Tensor& input) const {
  return detail::output_of(*this, preactivation(input));
}

DenseOptions DenseImpl::describe() const {
  return DenseOptions(weight, bias)
      .centre(centre)
      .gain(gain)
      .activation(activation)
      .input_activation(input_activation)
      .input_scaling(input_scaling)
      .output_scaling(output_scaling)
      .categories(categories)
      .untrained(untrained);
}

bool DenseImpl::was_changed_by_hand() const {
  return detail::is_set(bias) || (centre.defined() && detail::is_set(centre));
}

} // namespace liestack
