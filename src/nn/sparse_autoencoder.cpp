#include "liestack/nn/sparse_autoencoder.h"

#include "nn/checks.h"
#include "nn/dense_math.h"
#include "nn/random/initialize.h"
#include "nn/scaling.h"

#include <torch/csrc/autograd/autograd.h>

#include <cmath>
#include <numbers>

namespace liestack {
namespace {

Dense sigmoid_layer(int64_t inputs, int64_t outputs) {
  const double xavier = std::numbers::sqrt3 * std::sqrt(2 / static_cast<double>(inputs + outputs));
  const torch::Tensor weight = detail::uniform_start(outputs, inputs, xavier);
  return Dense(DenseOptions(weight, torch::zeros({outputs})).activation(Activation::Sigmoid));
}

// Σ KL(sparsity ‖ a unit's mean activity), times the penalty.
torch::Tensor sparsity_penalty(const SparseAutoencoderOptions& options, const torch::Tensor& mean) {
  const double target = options.sparsity();
  const torch::Tensor activity = mean.clamp(1e-6, 1 - 1e-6);
  const torch::Tensor divergence =
      target * (target / activity).log() + (1 - target) * ((1 - target) / (1 - activity)).log();
  return options.penalty() * divergence.sum();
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
  input_scaling = register_buffer("input_scaling", detail::identity_scaling(options.inputs()));
}

void SparseAutoencoderImpl::pretty_print(std::ostream& stream) const {
  stream << name() << "(sparsity=" << options.sparsity() << ", penalty=" << options.penalty()
         << (options.scaled() ? ")" : ", unscaled)");
}

torch::Tensor SparseAutoencoderImpl::forward(const torch::Tensor& input) const {
  return decode(encode(input));
}

torch::Tensor SparseAutoencoderImpl::encode(const torch::Tensor& input) const {
  detail::check_input(name(), input, options.inputs(), hidden_layer->weight);
  return hidden_layer->forward(detail::to_scaled(input, input_scaling));
}

torch::Tensor SparseAutoencoderImpl::decode(const torch::Tensor& code) const {
  return detail::to_raw(output_layer->forward(code), input_scaling);
}

torch::Tensor SparseAutoencoderImpl::scaled_rows(const torch::Tensor& batch) const {
  detail::check_batch(name(), batch, options.inputs(), hidden_layer->weight);
  return detail::scaled_within(name(), batch, input_scaling, 0, 1);
}

torch::Tensor SparseAutoencoderImpl::objective(const torch::Tensor& batch, const Noise& /*noise*/) {
  const torch::Tensor x = scaled_rows(batch);
  const torch::Tensor code = detail::training_forward(*hidden_layer, x);
  const torch::Tensor error =
      torch::mse_loss(detail::training_forward(*output_layer, code), x, at::Reduction::Sum) /
      (2 * batch.size(0));
  return options.penalty() == 0 ? error : error + sparsity_penalty(options, code.mean(0));
}

detail::PieceFunction SparseAutoencoderImpl::true_objective(
    const detail::SumOverPieces& sum) const {
  const auto code_of = [this](const torch::Tensor& x) {
    return detail::training_forward(*hidden_layer, x);
  };
  // The penalty is no sum over rows, but its tangent at the present activity is.
  torch::Tensor slope = torch::zeros_like(hidden_layer->bias);
  torch::Tensor intercept = slope.sum();
  if (options.penalty() > 0) {
    const torch::Tensor mean = sum([&](const torch::Tensor& rows, const torch::Tensor& shares) {
                                 return shares.matmul(code_of(scaled_rows(rows)));
                               }).requires_grad_();
    const torch::Tensor penalty = sparsity_penalty(options, mean);
    slope = torch::autograd::grad({penalty}, {mean})[0];
    intercept = (penalty - slope.dot(mean)).detach();
  }
  return [=, this](const torch::Tensor& rows, const torch::Tensor& shares) {
    const torch::Tensor x = scaled_rows(rows);
    const torch::Tensor code = code_of(x);
    const torch::Tensor errors =
        torch::mse_loss(detail::training_forward(*output_layer, code), x, at::Reduction::None);
    return shares.dot(errors.sum(1) / 2 + code.mv(slope) + intercept);
  };
}

bool SparseAutoencoderImpl::was_changed_by_hand() const {
  return detail::is_set(output_layer->bias);
}

bool SparseAutoencoderImpl::awaits_scaling() const {
  return options.scaled() && is_untrained() && detail::is_identity(input_scaling);
}

void SparseAutoencoderImpl::fit_scaling(const Columns& columns) {
  if (awaits_scaling()) {
    detail::fit_scaling(input_scaling, columns, detail::Scale::UnitInterval);
  }
  static_cast<void>(scaled_rows(detail::ends_of(columns, input_scaling)));
}

void SparseAutoencoderImpl::prepare(const torch::Tensor& inputs) {
  const torch::Tensor x = scaled_rows(inputs.detach());
  if (is_untrained()) {
    output_layer->bias.detach().copy_(detail::log_odds_of_mean(x));
  }
}

Schedule SparseAutoencoderImpl::schedule(const torch::Tensor& /*inputs*/) const {
  return {.optimizer = OptimizerKind::AdamW,
          .lr = 3e-3,
          .batch_size = 128,
          .epochs = 5,
          .least_steps = 2000};
}

Dense SparseAutoencoderImpl::encoder() const {
  return Dense(hidden_layer->describe()
                   .input_scaling(detail::to_hand_on(input_scaling, awaits_scaling()))
                   .untrained(is_untrained()));
}

Dense SparseAutoencoderImpl::decoder() const {
  return Dense(output_layer->describe()
                   .output_scaling(detail::to_hand_on(input_scaling, awaits_scaling()))
                   .untrained(is_untrained()));
}

} // namespace liestack
