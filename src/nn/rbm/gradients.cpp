#include "nn/rbm/gradients.h"

#include "backend/products.h"
#include "nn/rbm/kernels.h"
#include "nn/rbm/tempering.h"

namespace liestack::detail {
namespace {

// How fast the centring offsets follow the chains.
constexpr double kOffsetRate = 0.01;

// How fast the temperatures follow the rates of swapping.
constexpr double kLadderPace = 0.002;

// The variance is learnt as if scaled data had this much noise. That of a constant column would
// otherwise fall without end.
constexpr double kLeastVariance = 1e-4;

/// The value to report, and the gradients as batch means.
struct RBMGradient {
  at::Tensor value;
  std::vector<OuterProduct> weight;
  at::Tensor visible_bias, hidden_bias;

  /// The hidden means of the batch.
  at::Tensor codes = {};
  at::Tensor log_variance = {};
};

double share_of_row(const at::Tensor& rows) {
  return 1 / static_cast<double>(rows.size(0));
}

at::Tensor difference_of_means(const at::Tensor& a, const at::Tensor& b) {
  return a.size(0) == b.size(0) ? mean_change(a, b).first : a.mean(0) - b.mean(0);
}

// The hidden activity and, up to a constant, each row's free energy, from one product.
std::pair<Activity, at::Tensor> upward_with_energy(const RBMImpl& rbm, const at::Tensor& visible,
                                                   const std::optional<Noise>& noise) {
  const Side units = hidden_side(rbm.options);
  const at::Tensor input = matrix_product(visible, rbm.weight.t());
  const at::Tensor total = input + rbm.hidden_bias;
  const at::Tensor zeros = total.new_zeros({total.size(0)});
  const at::Tensor summed_out = units.units == Units::Bernoulli
                                    ? softplus_gain(total, zeros, zeros + 1)
                                    : log_normalizer(units, total);
  const at::Tensor energy =
      own_energy(rbm.options.visible_units(), visible, rbm.visible_bias).sub_(summed_out);
  return {fire(units, input, rbm.hidden_bias, noise), energy};
}

// The gradient of the model written about the offsets.
void subtract_offsets(RBMGradient& gradient, const RBMImpl& rbm) {
  for (auto& [scale, y, x] : gradient.weight) {
    y = y - rbm.hidden_offset;
    x = x - rbm.visible_offset;
  }
}

// Carries the step of that model back to the plain parameters.
void carry_back(RBMGradient& gradient, const RBMImpl& rbm, double weight_decay) {
  const at::Tensor& mu = rbm.visible_offset;
  const at::Tensor& lambda = rbm.hidden_offset;
  for (const auto& [scale, y, x] : gradient.weight) {
    gradient.visible_bias.addmv_(x.t(), y.mv(lambda), 1, -scale);
    gradient.hidden_bias.addmv_(y.t(), x.mv(mu), 1, -scale);
  }
  if (weight_decay > 0) {
    gradient.visible_bias.addmv_(rbm.weight.t(), lambda, 1, -weight_decay);
    gradient.hidden_bias.addmv_(rbm.weight, mu, 1, -weight_decay);
  }
}

// States grow as a variance shrinks, and would outgrow a rate that suited them at the start. The
// hidden biases then have far to go.
void balance(RBMGradient& gradient, const RBMImpl& rbm) {
  constexpr double kHiddenBiasPace = 8;
  const at::Tensor variance = rbm.log_variance.exp();
  for (OuterProduct& product : gradient.weight) {
    product.right = product.right * variance;
  }
  gradient.visible_bias.mul_(variance);
  gradient.log_variance.mul_(variance);
  gradient.hidden_bias.mul_(kHiddenBiasPace);
}

// Eq. 4: x(k)ᵀy(k) − x(0)ᵀy(0).
RBMGradient contrastive_divergence(RBMImpl& rbm, const at::Tensor& batch, const Noise& noise) {
  const auto [x, y] = run_chain(rbm, batch, rbm.states(), noise, /*keep_all=*/false);
  const double share = share_of_row(batch);
  const auto [first_change, error] = mean_change(x[1].mean, batch);
  const at::Tensor& last = x.back().state;
  RBMGradient gradient{error,
                       {{share, y.back().mean, last}, {-share, y[0].mean, batch}},
                       last.is_same(x[1].mean) ? first_change : mean_change(last, batch).first,
                       mean_change(y.back().mean, y[0].mean).first,
                       y[0].mean};
  if (rbm.options.centred()) {
    // A bias of zeros marks a first step without `prepare`.
    rbm.visible_offset.copy_(rbm.visible_offset.where(rbm.visible_bias.any(), batch.mean(0)));
    // Running means would differ between the shards of a batch.
    rbm.hidden_offset.copy_(
        Conditionals(rbm, 1).upward(rbm.visible_offset.unsqueeze(0), std::nullopt).mean[0]);
  }
  return gradient;
}

// Eqs. 16 to 18: Σₚ x(p)ᵀδh(p) + δv(p)ᵀy(p−1).
RBMGradient reba(const RBMImpl& rbm, const at::Tensor& batch, const Noise& noise) {
  const auto [x, y] = run_chain(rbm, batch, rbm.states(), noise, /*keep_all=*/true);
  const double share = share_of_row(batch);
  RBMGradient gradient{mean_change(x[1].mean, batch).second,
                       {},
                       at::zeros_like(rbm.visible_bias),
                       at::zeros_like(rbm.hidden_bias)};
  for (size_t p = 1; p < x.size(); ++p) {
    const at::Tensor dv = slope_times_change(visible_side(rbm.options), x[p].mean, x[p - 1].mean);
    const at::Tensor dh = slope_times_change(hidden_side(rbm.options), y[p].mean, y[p - 1].mean);
    gradient.weight.push_back({share, dh, x[p].state});
    gradient.weight.push_back({share, y[p - 1].state, dv});
    gradient.visible_bias.add_(dv.sum(0), share);
    gradient.hidden_bias.add_(dh.sum(0), share);
  }
  return gradient;
}

// The visible states of PCD's chains after k steps.
at::Tensor advance_chains(const RBMImpl& rbm, const Noise& noise) {
  const Conditionals given(rbm, rbm.chains.size(0) * rbm.options.k());
  at::Tensor visible = given.downward(rbm.chains, noise.fork(0)).state;
  for (int64_t p = 1; p < rbm.options.k(); ++p) {
    const at::Tensor hidden = given.upward(visible, noise.fork((2 * p) - 1)).state;
    visible = given.downward(hidden, noise.fork(2 * p)).state;
  }
  return visible;
}

// The visible states of the coldest chains after k sweeps.
at::Tensor advance_tempered_chains(RBMImpl& rbm, const Noise& noise) {
  const AnnealingPath path(rbm, rbm.base_bias, rbm.chains.size(0) * rbm.options.k());
  const auto wide = [&](const at::Tensor& buffer) { return buffer.to(path.options()); };
  Tempering chains{wide(rbm.chains), wide(rbm.inverse_temperatures).unsqueeze(1),
                   wide(rbm.swap_rates).unsqueeze(1), wide(rbm.swap_directions)};
  at::Tensor visible;
  for (int64_t p = 0; p < rbm.options.k(); ++p) {
    visible = chains.sweep(path, noise.fork(p)).state;
  }
  chains.respace(kLadderPace);
  rbm.chains.copy_(chains.hidden);
  rbm.inverse_temperatures.copy_(chains.betas.squeeze(1));
  rbm.swap_rates.copy_(chains.rates.squeeze(1));
  rbm.swap_directions.copy_(chains.directions);
  return visible.to(rbm.weight.dtype());
}

RBMGradient persistent_divergence(RBMImpl& rbm, const at::Tensor& batch, const Noise& noise) {
  // Every shard of a batch advances all the chains alike, so replicas need not exchange them.
  const Noise shared = noise.from_row(0);
  const bool is_tempered = rbm.options.rule() == RBMRule::Tempered;
  const at::Tensor model_x =
      is_tempered ? advance_tempered_chains(rbm, shared) : advance_chains(rbm, shared);
  const auto [model_y, model_energy] =
      upward_with_energy(rbm, model_x, is_tempered ? std::nullopt : std::optional(shared.fork(-1)));
  const auto [data_y, data_energy] = upward_with_energy(rbm, batch, std::nullopt);
  if (!is_tempered) {
    rbm.chains.copy_(model_y.state);
  }

  RBMGradient gradient{
      difference_of_means(data_energy.unsqueeze(1), model_energy.unsqueeze(1))[0],
      {{share_of_row(model_x), model_y.mean, model_x}, {-share_of_row(batch), data_y.mean, batch}},
      difference_of_means(model_x, batch),
      difference_of_means(model_y.mean, data_y.mean),
      data_y.mean};
  if (rbm.visible_offset.defined()) {
    rbm.visible_offset.lerp_(model_x.mean(0), kOffsetRate);
    rbm.hidden_offset.lerp_(model_y.mean.mean(0), kOffsetRate);
  }
  return gradient;
}

// The variance only scales the data, so Z does not depend on it, and its gradient needs no chain.
at::Tensor variance_gradient(const RBMImpl& rbm, const at::Tensor& batch, const at::Tensor& codes) {
  const at::Tensor pull = matrix_product(codes, rbm.weight).add_(rbm.visible_bias).sub_(batch);
  return pull.mul_(batch).mean(0).add_(1).sub_(rbm.log_variance.neg().exp_(), kLeastVariance) / 2;
}

} // namespace

Chain run_chain(const RBMImpl& rbm, const at::Tensor& batch, States states, const Noise& noise,
                bool keep_all) {
  const int64_t k = rbm.options.k();
  const auto noise_if = [&](bool sampled, int64_t half_step) {
    return sampled ? std::optional(noise.fork(half_step)) : std::nullopt;
  };
  const Conditionals given(rbm, states == States::MeanField ? 0 : batch.size(0) * k);
  Chain chain{{{batch, batch}}, {given.upward(batch, noise_if(states != States::MeanField, 0))}};
  for (int64_t p = 1; p <= k; ++p) {
    Activity x =
        given.downward(chain.y.back().state, noise_if(states == States::Sampled, (2 * p) - 1));
    Activity y = given.upward(x.state, noise_if(states != States::MeanField && p < k, 2 * p));
    if (!keep_all && p > 2) {
      chain.x.pop_back();
      chain.y.pop_back();
    }
    chain.x.push_back(std::move(x));
    chain.y.push_back(std::move(y));
  }
  return chain;
}

ClosedForm rule_of(RBMImpl& rbm, const at::Tensor& batch, const Noise& noise, StepTerms terms) {
  const c10::NoGradGuard no_grad;
  const at::Tensor x = visible_rows(rbm, batch.detach());
  const at::Tensor data = rbm.options.binarize() ? noise.fork(-2).uniform_like(x).lt_(x) : x;
  const RBMRule rule = rbm.options.rule();
  RBMGradient gradient = rule == RBMRule::REBA ? reba(rbm, data, noise)
                         : is_persistent(rule) ? persistent_divergence(rbm, data, noise)
                                               : contrastive_divergence(rbm, data, noise);
  const bool centres = rbm.options.centred() || terms.centres;
  if (centres) {
    subtract_offsets(gradient, rbm);
  }
  if (rbm.log_variance.defined() && terms.learns_variance) {
    gradient.log_variance = variance_gradient(rbm, data, gradient.codes);
    if (terms.has_one_rate) {
      balance(gradient, rbm);
    }
  }
  if (centres) {
    carry_back(gradient, rbm, terms.weight_decay);
  }
  std::vector<KnownGradient> others{{rbm.visible_bias, gradient.visible_bias},
                                    {rbm.hidden_bias, gradient.hidden_bias}};
  if (gradient.log_variance.defined()) {
    others.push_back({rbm.log_variance, gradient.log_variance});
  }
  return {gradient.value, rbm.weight, std::move(gradient.weight), std::move(others)};
}

} // namespace liestack::detail
