#include "liestack/nn/rbm_likelihood.h"

#include "backend/products.h"
#include "nn/initialize.h"
#include "nn/rbm_units.h"

#include <torch/utils.h>

#include <cmath>

namespace liestack {
namespace {

// The free energy of one side's states, with the other side summed out.
torch::Tensor marginal_energy(const torch::Tensor& states, Units units, const torch::Tensor& bias,
                              const torch::Tensor& weight, Units other_units,
                              const torch::Tensor& other_bias) {
  return detail::own_energy(units, states, bias) -
         detail::log_normalizer(other_units, torch::linear(states, weight, other_bias)).sum(-1);
}

// log Σ exp(−energy) over all states of the Bernoulli side that `weight` takes as its input.
double enumerate(const torch::Tensor& bias, const torch::Tensor& weight, Units other_units,
                 const torch::Tensor& other_bias) {
  const int64_t count = int64_t{1} << bias.size(0);
  const int64_t piece = std::max<int64_t>(1, (int64_t{1} << 18) / weight.size(0));
  const auto integers = weight.options().dtype(torch::kLong);
  const torch::Tensor places = torch::arange(bias.size(0), integers);
  torch::Tensor total = torch::full({}, -HUGE_VAL, weight.options());
  for (int64_t begin = 0; begin < count; begin += piece) {
    const torch::Tensor numbers = torch::arange(begin, std::min(count, begin + piece), integers);
    const torch::Tensor states =
        numbers.unsqueeze(1).bitwise_right_shift(places).bitwise_and(1).to(weight.dtype());
    const torch::Tensor energies =
        marginal_energy(states, Units::Bernoulli, bias, weight, other_units, other_bias);
    total = total.logaddexp(energies.neg().logsumexp(0));
  }
  return total.item<double>();
}

// The visible bias of the weightless RBM that annealing starts from.
torch::Tensor starting_bias(const RBM& rbm, const torch::Tensor& data) {
  if (!data.defined()) {
    return rbm->visible_bias;
  }
  const torch::Tensor rows = data.to(rbm->weight.device());
  rbm->check_visible(rows);
  return rbm->options.visible_units() == Units::Bernoulli ? detail::log_odds_of_mean(rows)
                                                          : rows.mean(0);
}

void check_normalizable(const RBM& rbm) {
  if (rbm->options.visible_units() == Units::Gaussian &&
      rbm->options.hidden_units() == Units::Gaussian) {
    const auto norm = torch::linalg_matrix_norm(rbm->weight.to(torch::kDouble), 2).item<double>();
    TORCH_CHECK(norm < 1,
                "with Gaussian units on both sides, Z is finite only for a weight of "
                "spectral norm below 1, got ",
                norm);
  }
}

} // namespace

torch::Tensor free_energy(const RBM& rbm, const torch::Tensor& visible) {
  detail::check_stochastic(rbm->options, "the free energy");
  rbm->check_visible(visible);
  return marginal_energy(visible, rbm->options.visible_units(), rbm->visible_bias, rbm->weight,
                         rbm->options.hidden_units(), rbm->hidden_bias);
}

torch::Tensor pseudo_log_likelihood(const RBM& rbm, const torch::Tensor& visible,
                                    const Noise& noise) {
  TORCH_CHECK(rbm->options.visible_units() == Units::Bernoulli,
              "the pseudo-likelihood needs Bernoulli visible units");
  const torch::Tensor energy = free_energy(rbm, visible);
  TORCH_CHECK((visible.eq(0) | visible.eq(1)).all().item<bool>(),
              "the pseudo-likelihood needs rows of zeros and ones: binarise the data");
  const int64_t width = visible.size(1);
  const torch::Tensor draws = noise.uniform_like(energy.unsqueeze(1).to(torch::kDouble));
  const torch::Tensor unit = (draws * width).to(torch::kLong);
  const torch::Tensor flipped = visible.scatter(1, unit, 1 - visible.gather(1, unit));
  return width * torch::log_sigmoid(free_energy(rbm, flipped) - energy);
}

double exact_log_partition(const RBM& rbm) {
  constexpr int64_t kMostUnits = 25;
  const RBMOptions& options = rbm->options;
  detail::check_stochastic(options, "the partition function");
  const auto cost = [](Units units, int64_t count) {
    return units == Units::Bernoulli ? count : std::numeric_limits<int64_t>::max();
  };
  const int64_t visible_cost = cost(options.visible_units(), options.visible());
  const int64_t hidden_cost = cost(options.hidden_units(), options.hidden());
  TORCH_CHECK(std::min(visible_cost, hidden_cost) <= kMostUnits,
              "the exact partition function needs a Bernoulli side of at most ", kMostUnits,
              " units, got an RBM of ", options.visible(), " by ", options.hidden(),
              ": use estimate_log_partition");
  const torch::NoGradGuard no_grad;
  const torch::Tensor weight = rbm->weight.to(torch::kDouble);
  const torch::Tensor visible_bias = rbm->visible_bias.to(torch::kDouble);
  const torch::Tensor hidden_bias = rbm->hidden_bias.to(torch::kDouble);
  return visible_cost <= hidden_cost
             ? enumerate(visible_bias, weight, options.hidden_units(), hidden_bias)
             : enumerate(hidden_bias, weight.t(), options.visible_units(), visible_bias);
}

// At temperature β the weight and the hidden bias are scaled by β, and the visible bias lies a
// share β of the way from the starting one to the model's.
Estimate estimate_log_partition(const RBM& rbm, const AISOptions& options) {
  detail::check_stochastic(rbm->options, "the partition function");
  TORCH_CHECK(options.chains() >= 2, "chains must be at least 2, got ", options.chains());
  TORCH_CHECK(options.steps() >= 1, "steps must be at least 1, got ", options.steps());
  const torch::NoGradGuard no_grad;
  check_normalizable(rbm);
  const Units visible_units = rbm->options.visible_units();
  const Units hidden_units = rbm->options.hidden_units();
  const at::ScalarType type = at::promote_types(rbm->weight.scalar_type(), torch::kFloat);
  const torch::Tensor weight = rbm->weight.to(type);
  const torch::Tensor hidden_bias = rbm->hidden_bias.to(type);
  const torch::Tensor start = starting_bias(rbm, options.data()).to(type);
  const torch::Tensor bias_path = rbm->visible_bias.to(type) - start;
  const torch::Tensor no_bias = torch::zeros_like(hidden_bias);
  const Noise noise(options.seed());

  const torch::Tensor start_log_z =
      detail::log_normalizer(visible_units, start.to(torch::kDouble)).sum() +
      detail::log_normalizer(hidden_units, no_bias.to(torch::kDouble)).sum();
  const torch::Tensor log_weights = start_log_z.repeat({options.chains()});
  torch::Tensor hidden = torch::zeros({options.chains(), weight.size(0)}, weight.options());
  const double rise = 1 / static_cast<double>(options.steps());
  for (int64_t step = 0; step < options.steps(); ++step) {
    const double beta = static_cast<double>(step) * rise;
    const torch::Tensor visible =
        detail::fire(visible_units, detail::matrix_product(hidden.mul_(beta), weight),
                     start.add(bias_path, beta), noise.fork(2 * step))
            .state;
    const torch::Tensor input = detail::matrix_product(visible, weight.t()).add_(hidden_bias);
    const torch::Tensor next_input = input * (beta + rise);
    const torch::Tensor gain = detail::log_normalizer(hidden_units, next_input) -
                               detail::log_normalizer(hidden_units, input * beta);
    log_weights.add_(gain.sum(1).addmv_(visible, bias_path, 1, rise));
    hidden = detail::fire(hidden_units, next_input, no_bias, noise.fork((2 * step) + 1)).state;
  }

  const torch::Tensor largest = log_weights.max();
  const torch::Tensor weights = (log_weights - largest).exp();
  return {(weights.mean().log() + largest).item<double>(),
          (weights.std() / weights.mean()).item<double>() / std::sqrt(options.chains())};
}

} // namespace liestack
