#include "liestack/nn/lie_autoencoder.h"

#include "backend/exact_scope.h"
#include "backend/products.h"
#include "nn/checks.h"
#include "nn/closed_form.h"
#include "nn/initialize.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <torch/utils.h>

#include <cmath>

namespace liestack {

LieAutoencoderImpl::LieAutoencoderImpl(const LieAutoencoderOptions& options)
    : Cloneable("liestack::LieAutoencoder"), options(options) {
  LieAutoencoderImpl::reset();
}

void LieAutoencoderImpl::reset() {
  detail::check_widths(name(), options.inputs(), options.hidden());
  TORCH_CHECK(options.hidden() <= options.inputs(),
              "a Lie layer cannot be wider than its input: ", "hidden must be at most ",
              options.inputs(), ", got ", options.hidden());
  weight =
      register_parameter("weight", detail::random_orthonormal(options.hidden(), options.inputs()));
  centre = register_buffer("centre", torch::zeros({options.inputs()}));
  gain = register_buffer("gain", torch::ones({options.hidden()}));
}

torch::Tensor LieAutoencoderImpl::project(const torch::Tensor& input) const {
  detail::check_input(name(), input, options.inputs(), weight);
  return torch::linear(input - centre, weight);
}

void LieAutoencoderImpl::pretty_print(std::ostream& stream) const {
  stream << name() << "(" << options.inputs() << ", " << options.hidden() << ", "
         << name_of(options.activation()) << (options.centred() ? ", centred" : "")
         << (options.gain() ? ", gain)" : ")");
}

torch::Tensor LieAutoencoderImpl::forward(const torch::Tensor& input) const {
  return project(input).matmul(weight) + centre;
}

torch::Tensor LieAutoencoderImpl::encode(const torch::Tensor& input) const {
  return activate(options.activation(), project(input) * gain);
}

torch::Tensor LieAutoencoderImpl::decode(const torch::Tensor& code) const {
  detail::check_input(name(), code, options.hidden(), weight);
  return (deactivate(options.activation(), code) / gain).matmul(weight) + centre;
}

std::optional<ResidualGradient> LieAutoencoderImpl::residual_gradient(
    const torch::Tensor& batch) const {
  return residuals(batch);
}

ResidualGradient LieAutoencoderImpl::residuals(const torch::Tensor& batch) const {
  detail::check_batch(name(), batch, options.inputs(), weight);
  TORCH_CHECK(!is_tagged_orthogonal(weight), "a Lie layer decodes by its weight's transpose, so its "
              "rows must have length 1: call make_orthonormal on it, not make_orthogonal");
  const detail::ExactScope scope;
  const torch::Tensor x = batch - centre;
  const torch::Tensor codes = detail::matrix_product(x, weight.t());
  const torch::Tensor errors = detail::add_product(x, -1, 1, codes, weight);
  const torch::Tensor lengths = errors.norm(2, 1, true);
  // An error no longer than rounding has no direction, and contributes nothing.
  const double rounding = 16 * detail::epsilon(at::toOpMathType(x.scalar_type()));
  const torch::Tensor scales = (lengths * batch.size(0))
                                   .reciprocal_()
                                   .masked_fill_(lengths <= rounding * codes.norm(2, 1, true), 0);
  return {lengths.mean(), codes, errors.mul_(scales)};
}

torch::Tensor LieAutoencoderImpl::objective(const torch::Tensor& batch, const Noise& /*noise*/) {
  const auto [loss, codes, directions] = residuals(batch);
  std::vector<detail::KnownGradient> input_gradient;
  if (batch.requires_grad()) {
    input_gradient.push_back({batch, -directions});
  }
  return detail::with_gradients(loss, weight, {{1, codes, directions}}, input_gradient); // eq. 12
}

void LieAutoencoderImpl::prepare(const torch::Tensor& inputs) {
  detail::check_batch(name(), inputs, options.inputs(), weight);
  detail::check_range(name(), inputs, -HUGE_VAL, HUGE_VAL);
  if (options.centred()) {
    centre.copy_(inputs.detach().mean(0));
  }
}

void LieAutoencoderImpl::calibrate(const torch::Tensor& inputs) {
  detail::check_batch(name(), inputs, options.inputs(), weight);
  if (options.gain()) {
    const torch::NoGradGuard no_grad;
    const torch::Tensor spread =
        detail::matrix_product(inputs, weight.t()).std(0, /*unbiased=*/false);
    // A unit that the data hardly moves must not magnify what other data puts there.
    const torch::Tensor floored = spread.maximum(0.1 * spread.mean());
    gain.copy_(torch::where(floored > 0, floored.reciprocal(), 1));
  }
}

Schedule LieAutoencoderImpl::schedule(const torch::Tensor& inputs) const {
  // The gradient grows with the length of the inputs, so the rate shrinks with it.
  const torch::Tensor squares =
      inputs.var(0, /*unbiased=*/false) + (inputs.mean(0) - centre).square();
  const double length = std::sqrt(squares.sum().item<double>());
  return {.lr = length > 0 ? 2 / length : 0, .batch_size = 256, .epochs = 3};
}

Dense LieAutoencoderImpl::encoder() const {
  return Dense(DenseOptions(weight, torch::zeros_like(gain))
                   .centre(options.centred() ? centre : torch::Tensor())
                   .gain(options.gain() ? gain : torch::Tensor())
                   .activation(options.activation()));
}

Dense LieAutoencoderImpl::decoder() const {
  return Dense(DenseOptions(weight.t() / gain, centre).input_activation(options.activation()));
}

} // namespace liestack
