#include "liestack/nn/lie_autoencoder.h"

#include "backend/exact_scope.h"
#include "backend/products.h"
#include "nn/checks.h"
#include "nn/closed_form.h"
#include "nn/dense_math.h"
#include "nn/random/initialize.h"
#include "nn/scaling.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <torch/utils.h>

#include <cmath>

namespace liestack {
namespace {

// The kind of layer that certified classifiers are made of.
bool keeps_distances(const LieAutoencoderOptions& options) {
  return options.activation() == Activation::MaxMin && !options.gain();
}

// A radius is in raw units, so scaling would shrink it to what the narrowest column allows.
bool is_scaled(const LieAutoencoderOptions& options) {
  return options.scaled().value_or(options.centred() && !keeps_distances(options));
}

} // namespace

LieAutoencoderImpl::LieAutoencoderImpl(const LieAutoencoderOptions& options)
    : Cloneable("liestack::LieAutoencoder"), options(options) {
  LieAutoencoderImpl::reset();
}

void LieAutoencoderImpl::reset() {
  detail::check_widths(name(), options.inputs(), options.hidden());
  // Pretraining cannot improve a square weight, and random ones scramble a deep stack without
  // gains.
  const bool starts_as_identity = options.hidden() == options.inputs() && keeps_distances(options);
  // Drawn in either case, so that the choice leaves later layers' starts alone.
  weight =
      register_parameter("weight", detail::random_orthonormal(options.hidden(), options.inputs()));
  if (starts_as_identity) {
    weight.detach().copy_(torch::eye(options.inputs()));
  }
  centre = register_buffer("centre", torch::zeros({options.inputs()}));
  gain = register_buffer("gain", torch::ones({options.hidden()}));
  input_scaling = register_buffer("input_scaling", detail::identity_scaling(options.inputs()));
}

torch::Tensor LieAutoencoderImpl::centred(const torch::Tensor& input) const {
  detail::check_input(name(), input, options.inputs(), weight);
  return detail::to_scaled(input, input_scaling) - centre;
}

torch::Tensor LieAutoencoderImpl::project(const torch::Tensor& input) const {
  return torch::linear(centred(input), weight);
}

void LieAutoencoderImpl::pretty_print(std::ostream& stream) const {
  stream << name() << "(" << options.inputs() << ", " << options.hidden() << ", "
         << name_of(options.activation()) << (options.centred() ? ", centred" : "")
         << (is_scaled(options) == options.centred() ? ""
             : options.centred()                     ? ", unscaled"
                                                     : ", scaled")
         << (options.gain() ? ", gain)" : ")");
}

torch::Tensor LieAutoencoderImpl::forward(const torch::Tensor& input) const {
  return detail::to_raw(project(input).matmul(weight) + centre, input_scaling);
}

torch::Tensor LieAutoencoderImpl::encode(const torch::Tensor& input) const {
  return activate(options.activation(), project(input) * gain);
}

torch::Tensor LieAutoencoderImpl::decode(const torch::Tensor& code) const {
  detail::check_input(name(), code, options.hidden(), weight);
  return detail::to_raw((detail::deactivate(options.activation(), code) / gain).matmul(weight) +
                            centre,
                        input_scaling);
}

std::optional<ResidualGradient> LieAutoencoderImpl::residual_gradient(
    const torch::Tensor& batch) const {
  return residuals(batch);
}

ResidualGradient LieAutoencoderImpl::residuals(const torch::Tensor& batch,
                                               const torch::Tensor& shares) const {
  detail::check_rows(name(), batch, options.inputs());
  TORCH_CHECK(!is_tagged_orthogonal(weight),
              "a Lie layer decodes by its weight's transpose, so its "
              "rows must have length 1: call make_orthonormal on it, not make_orthogonal");
  const detail::ExactScope scope;
  const torch::Tensor x = centred(batch);
  const torch::Tensor codes = detail::matrix_product(x, weight.t());
  const torch::Tensor errors = detail::add_product(x, -1, 1, codes, weight);
  if (options.hidden() >= options.inputs()) { // Then XXᵀ = I, and all else is rounding.
    errors.zero_();
  }
  const torch::Tensor lengths = errors.norm(2, 1, true);
  // An error no longer than rounding has no direction, and contributes nothing.
  const double rounding = 16 * detail::epsilon(at::toOpMathType(x.scalar_type()));
  const torch::Tensor scales =
      (shares.defined() ? shares.unsqueeze(1) / lengths : (lengths * batch.size(0)).reciprocal_())
          .masked_fill_(lengths <= rounding * codes.norm(2, 1, true), 0);
  return {shares.defined() ? lengths.squeeze(1).dot(shares) : lengths.mean(), codes,
          errors.mul_(scales)};
}

torch::Tensor LieAutoencoderImpl::objective(const torch::Tensor& batch, const Noise& /*noise*/) {
  const auto [loss, codes, directions] = residuals(batch);
  std::vector<detail::KnownGradient> input_gradient;
  if (batch.requires_grad()) {
    input_gradient.push_back({batch, -directions / input_scaling[1]});
  }
  return detail::ClosedForm{loss, weight, {{1, codes, directions}}, input_gradient}
      .as_loss(); // eq. 12
}

detail::PieceFunction LieAutoencoderImpl::true_objective(
    const detail::SumOverPieces& /*sum*/) const {
  return [this](const torch::Tensor& rows, const torch::Tensor& shares) {
    const auto [loss, codes, directions] = residuals(rows, shares);
    return detail::ClosedForm{loss, weight, {{1, codes, directions}}}.as_loss();
  };
}

bool LieAutoencoderImpl::was_changed_by_hand() const {
  return detail::is_set(centre) || detail::is_set(gain - 1);
}

bool LieAutoencoderImpl::awaits_scaling() const {
  return is_scaled(options) && is_untrained() && detail::is_identity(input_scaling);
}

void LieAutoencoderImpl::fit_scaling(const Columns& columns) {
  if (awaits_scaling()) {
    detail::fit_scaling(input_scaling, columns, detail::Scale::FromZero);
  }
}

void LieAutoencoderImpl::prepare(const torch::Tensor& inputs) {
  detail::check_batch(name(), inputs, options.inputs(), weight);
  detail::check_range(name(), inputs, -HUGE_VAL, HUGE_VAL);
  if (options.centred()) {
    centre.copy_(detail::to_scaled(inputs.detach(), input_scaling).mean(0));
  }
}

void LieAutoencoderImpl::calibrate(const torch::Tensor& inputs) {
  detail::check_batch(name(), inputs, options.inputs(), weight);
  if (options.gain()) {
    const torch::NoGradGuard no_grad;
    const torch::Tensor x = detail::to_scaled(inputs, input_scaling);
    const torch::Tensor spread = detail::matrix_product(x, weight.t()).std(0, /*unbiased=*/false);
    // A unit that the data hardly moves must not magnify what other data puts there, and none may
    // magnify rounding.
    const torch::Tensor floored = spread.maximum(0.1 * spread.mean());
    const torch::Tensor rounding =
        x.mean(0).abs().max() * (16 * detail::epsilon(at::toOpMathType(x.scalar_type())));
    gain.copy_(torch::where(floored > rounding, floored.reciprocal(), 1));
  }
}

Schedule LieAutoencoderImpl::schedule(const torch::Tensor& inputs) const {
  // The gradient grows with the length of the inputs, so the rate shrinks with it.
  const torch::Tensor x = detail::to_scaled(inputs, input_scaling);
  const torch::Tensor squares = x.var(0, /*unbiased=*/false) + (x.mean(0) - centre).square();
  const double length = std::sqrt(squares.sum().item<double>());
  const bool learns = options.hidden() < options.inputs();
  return {.lr = length > 0 ? 2 / length : 0,
          .batch_size = 256,
          .epochs = learns ? 3 : 1,
          .least_steps = learns ? 400 : 0};
}

Dense LieAutoencoderImpl::encoder() const {
  return Dense(DenseOptions(weight, torch::zeros_like(gain))
                   .centre(options.centred() ? centre : torch::Tensor())
                   .gain(options.gain() ? gain : torch::Tensor())
                   .activation(options.activation())
                   .input_scaling(detail::to_hand_on(input_scaling, awaits_scaling()))
                   .untrained(is_untrained()));
}

Dense LieAutoencoderImpl::decoder() const {
  return Dense(DenseOptions(weight.t() / gain, centre)
                   .input_activation(options.activation())
                   .output_scaling(detail::to_hand_on(input_scaling, awaits_scaling()))
                   .untrained(is_untrained()));
}

} // namespace liestack
