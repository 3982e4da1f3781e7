#include "liestack/nn/dense.h"

#include "backend/products.h"
#include "liestack/stiefel/tag.h"
#include "nn/checks.h"
#include "nn/dense_math.h"

namespace liestack {
namespace {

template <typename Linear>
torch::Tensor preactivation_by(const Linear& linear, const DenseImpl& layer, torch::Tensor x) {
  detail::check_input(layer.name(), x, layer.inputs(), layer.weight);
  if (layer.input_activation == Activation::Sigmoid || layer.input_activation == Activation::Tanh) {
    x = deactivate(layer.input_activation, x)
            .clamp(-detail::kLargestInverse, detail::kLargestInverse);
  }
  if (layer.centre.defined()) {
    x = x - layer.centre;
  }
  return layer.gain.defined()
             ? layer.bias.addcmul(linear(x, layer.weight, torch::Tensor()), layer.gain)
             : linear(x, layer.weight, layer.bias);
}

} // namespace

torch::Tensor detail::training_preactivation(const DenseImpl& layer, const torch::Tensor& input) {
  return preactivation_by(training_linear, layer, input);
}

DenseImpl::DenseImpl(const DenseOptions& options)
    : Cloneable("liestack::Dense"), weight(options.weight()), bias(options.bias()),
      centre(options.centre()), gain(options.gain()), activation(options.activation()),
      input_activation(options.input_activation()) {
  TORCH_CHECK(weight.dim() == 2 && weight.numel() > 0 && weight.is_floating_point(),
              "weight must be a floating-point matrix, got shape ", weight.sizes());
  const auto check_vector = [&](const char* name, const torch::Tensor& vector, int64_t size) {
    TORCH_CHECK(vector.defined() && vector.sizes() == at::IntArrayRef{size}, name,
                " must have shape [", size, "] beside a weight of shape ", weight.sizes(), ", got ",
                vector.sizes());
  };
  check_vector("bias", bias, outputs());
  if (centre.defined()) {
    check_vector("centre", centre, inputs());
  }
  if (gain.defined()) {
    check_vector("gain", gain, outputs());
  }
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
  if (centre.defined()) {
    centre = register_buffer("centre", copy(centre));
  }
  if (gain.defined()) {
    gain = register_parameter("gain", copy(gain));
  }
}

void DenseImpl::pretty_print(std::ostream& stream) const {
  stream << name() << "(" << inputs() << ", " << outputs() << ", " << name_of(activation)
         << (is_tagged_orthonormal(weight) ? ", orthonormal)" : is_tagged_orthogonal(weight) ? ", orthogonal)" : ")");
}

torch::Tensor DenseImpl::preactivation(const torch::Tensor& input) const {
  return preactivation_by(at::linear, *this, input);
}

torch::Tensor DenseImpl::forward(const torch::Tensor& input) const {
  return activate(activation, preactivation(input));
}

DenseOptions DenseImpl::describe() const {
  return DenseOptions(weight, bias)
      .centre(centre)
      .gain(gain)
      .activation(activation)
      .input_activation(input_activation);
}

} // namespace liestack
