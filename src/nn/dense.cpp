#include "liestack/nn/dense.h"

#include "liestack/stiefel/tag.h"
#include "nn/checks.h"

namespace liestack {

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
         << (is_tagged_orthonormal(weight) ? ", orthonormal)" : ")");
}

torch::Tensor DenseImpl::preactivation(const torch::Tensor& input) const {
  detail::check_input(name(), input, inputs(), weight);
  torch::Tensor x = input;
  if (input_activation == Activation::Sigmoid || input_activation == Activation::Tanh) {
    x = deactivate(input_activation, x).clamp(-kLargestInverse, kLargestInverse);
  }
  if (centre.defined()) {
    x = x - centre;
  }
  return gain.defined() ? bias.addcmul(torch::linear(x, weight), gain)
                        : torch::linear(x, weight, bias);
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
