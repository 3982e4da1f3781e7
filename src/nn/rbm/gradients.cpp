#include "nn/rbm/gradients.h"

#include "backend/products.h"
#include "nn/rbm/kernels.h"

namespace liestack::detail {
namespace {

// How fast the centring offsets follow the chains.
constexpr double kOffsetRate = 0.01;

/// The value to report, and the gradients as batch means.
struct RBMGradient {
  at::Tensor value;
  std::vector<OuterProduct> weight;
  at::Tensor visible_bias, hidden_bias;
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
  const at::Tensor summed_out =
      units.units == Units::Bernoulli ? softplus_gain(total, 0, 1) : log_normalizer(units, total);
  const at::Tensor energy =
      own_energy(rbm.options.visible_units(), visible, rbm.visible_bias).sub_(summed_out);
  return {fire(units, input, rbm.hidden_bias, noise), energy};
}

// The gradient of the model written about the offsets, carried back to the plain parameters.
void centre(RBMGradient& gradient, const at::Tensor& mu, const at::Tensor& lambda) {
  for (auto& [scale, y, x] : gradient.weight) {
    y = y - lambda;
    x = x - mu;
    gradient.visible_bias.addmv_(x.t(), y.mv(lambda), 1, -scale);
    gradient.hidden_bias.addmv_(y.t(), x.mv(mu), 1, -scale);
  }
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
                       mean_change(y.back().mean, y[0].mean).first};
  if (rbm.options.centred()) {
    // A bias of zeros marks a first step without `prepare`.
    rbm.visible_offset.copy_(rbm.visible_offset.where(rbm.visible_bias.any(), batch.mean(0)));
    // Running means would differ between the shards of a batch.
    rbm.hidden_offset.copy_(upward(rbm, rbm.visible_offset.unsqueeze(0), std::nullopt).mean[0]);
    centre(gradient, rbm.visible_offset, rbm.hidden_offset);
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

RBMGradient persistent_divergence(RBMImpl& rbm, const at::Tensor& batch, const Noise& noise) {
  // Every shard of a batch advances all the chains alike, so replicas need not exchange them.
  const Noise shared = noise.from_row(0);
  at::Tensor model_x = downward(rbm, rbm.chains, shared.fork(0)).state;
  for (int64_t p = 1; p < rbm.options.k(); ++p) {
    const at::Tensor hidden = upward(rbm, model_x, shared.fork((2 * p) - 1)).state;
    model_x = downward(rbm, hidden, shared.fork(2 * p)).state;
  }
  const auto [model_y, model_energy] = upward_with_energy(rbm, model_x, shared.fork(-1));
  const auto [data_y, data_energy] = upward_with_energy(rbm, batch, std::nullopt);
  rbm.chains.copy_(model_y.state);

  RBMGradient gradient{
      difference_of_means(data_energy.unsqueeze(1), model_energy.unsqueeze(1))[0],
      {{share_of_row(model_x), model_y.mean, model_x}, {-share_of_row(batch), data_y.mean, batch}},
      difference_of_means(model_x, batch),
      difference_of_means(model_y.mean, data_y.mean)};
  if (rbm.options.centred()) {
    rbm.visible_offset.lerp_(model_x.mean(0), kOffsetRate);
    rbm.hidden_offset.lerp_(model_y.mean.mean(0), kOffsetRate);
    centre(gradient, rbm.visible_offset, rbm.hidden_offset);
  }
  return gradient;
}

} // namespace

Chain run_chain(const RBMImpl& rbm, const at::Tensor& batch, States states, const Noise& noise,
                bool keep_all) {
  const int64_t k = rbm.options.k();
  const auto noise_if = [&](bool sampled, int64_t half_step) {
    return sampled ? std::optional(noise.fork(half_step)) : std::nullopt;
  };
  Chain chain{{{batch, batch}}, {upward(rbm, batch, noise_if(states != States::MeanField, 0))}};
  for (int64_t p = 1; p <= k; ++p) {
    Activity x =
        downward(rbm, chain.y.back().state, noise_if(states == States::Sampled, (2 * p) - 1));
    Activity y = upward(rbm, x.state, noise_if(states != States::MeanField && p < k, 2 * p));
    if (!keep_all && p > 2) {
      chain.x.pop_back();
      chain.y.pop_back();
    }
    chain.x.push_back(std::move(x));
    chain.y.push_back(std::move(y));
  }
  return chain;
}

ClosedForm rule_of(RBMImpl& rbm, const at::Tensor& batch, const Noise& noise) {
  const c10::NoGradGuard no_grad;
  const at::Tensor x = visible_rows(rbm, batch.detach());
  const at::Tensor data = rbm.options.binarize() ? noise.fork(-2).uniform_like(x).lt_(x) : x;
  const RBMRule rule = rbm.options.rule();
  auto [value, products, visible_gradient, hidden_gradient] =
      rule == RBMRule::REBA  ? reba(rbm, data, noise)
      : rule == RBMRule::PCD ? persistent_divergence(rbm, data, noise)
                             : contrastive_divergence(rbm, data, noise);
  return {value,
          rbm.weight,
          std::move(products),
          {{rbm.visible_bias, visible_gradient}, {rbm.hidden_bias, hidden_gradient}}};
}

} // namespace liestack::detail
