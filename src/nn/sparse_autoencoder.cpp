#include "liestack/nn/sparse_autoencoder.h"

#include "nn/checks.h"
#include "nn/dense_math.h"
#include "nn/initialize.h"

#include <torch/nn/init.h>

namespace liestack {
namespace {

Dense sigmoid_layer(int64_t inputs, int64_t outputs) {
  const torch::Tensor weight = torch::nn::init::xavier_uniform_(torch::empty({outputs, inputs}));
  return Dense(DenseOptions(weight, torch::zeros({outputs})).activation(Activation::Sigmoid));
}

} // namespace

SparseAutoencoderImpl::SparseAutoencoderImpl(const SparseAutoencoderOptions& options)
    : Cloneable("liestack::SparseAutoencoder"), options(options) {
  SparseAutoencoderImpl::reset();
}

void SparseAutoencoderImpl::reset() {
  detail::check_widths(name(), options.inputs(), options.hidden());
  TORCH_CHECK(options.sparsity() > 0 && options.sparsity() < 1,
              "sparsity must lie strictly between 0 and 1, got ", options.sparsity());
  TORCH_CHECK(options.penalty() >= 0, "penalty must not be negative, got ", options.penalty());
  hidden_layer = register_module("hidden", sigmoid_layer(options.inputs(), options.hidden()));
  output_layer = register_module("output", sigmoid_layer(options.hidden(), options.inputs()));
}

void SparseAutoencoderImpl::pretty_print(std::ostream& stream) const {
  stream << name() << "(sparsity=" << options.sparsity() << ", penalty=" << options.penalty()
         << ")";
}

torch::Tensor SparseAutoencoderImpl::forward(const torch::Tensor& input) const {
  return decode(encode(input));
}

torch::Tensor SparseAutoencoderImpl::encode(const torch::Tensor& input) const {
  return hidden_layer->forward(input);
}

torch::Tensor SparseAutoencoderImpl::decode(const torch::Tensor& code) const {
  return output_layer->forward(code);
}

torch::Tensor SparseAutoencoderImpl::objective(const torch::Tensor& batch, const Noise& /*noise*/) {
  detail::check_batch(name(), batch, options.inputs(), hidden_layer->weight);
  detail::check_range(name(), batch, 0, 1);
  const torch::Tensor code = detail::training_forward(*hidden_layer, batch);
  torch::Tensor error =
      torch::mse_loss(detail::training_forward(*output_layer, code), batch, at::Reduction::Sum) /
      (2 * batch.size(0));
  if (options.penalty() == 0) {
    return error;
  }
  const double target = options.sparsity();
  const torch::Tensor activity = code.mean(0).clamp(1e-6, 1 - 1e-6);
  const torch::Tensor divergence =
      target * (target / activity).log() + (1 - target) * ((1 - target) / (1 - activity)).log();
  return error + options.penalty() * divergence.sum();
}

void SparseAutoencoderImpl::prepare(const torch::Tensor& inputs) {
  detail::check_batch(name(), inputs, options.inputs(), hidden_layer->weight);
  detail::check_range(name(), inputs, 0, 1);
  if (!detail::is_set(output_layer->bias)) {
    output_layer->bias.detach().copy_(detail::log_odds_of_mean(inputs.detach()));
  }
}

Schedule SparseAutoencoderImpl::schedule(const torch::Tensor& /*inputs*/) const {
  return {.optimizer = OptimizerKind::AdamW, .lr = 3e-3, .batch_size = 128, .epochs = 5};
}

Dense SparseAutoencoderImpl::encoder() const {
  return Dense(hidden_layer->describe());
}

Dense SparseAutoencoderImpl::decoder() const {
  return Dense(output_layer->describe());
}

} // namespace liestack
