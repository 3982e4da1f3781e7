#include "liestack/nn/rbm_likelihood.h"

#include "backend/products.h"
#include "nn/checks.h"
#include "nn/random/initialize.h"
#include "nn/rbm/likelihood.h"
#include "nn/rbm/path.h"
#include "nn/scaling.h"
#include "support/checksum.h"
#include "support/interrupt.h"

#include <torch/utils.h>

#include <cmath>

namespace liestack {
namespace {

using detail::Side;

/// One side of an RBM with its bias, and the weight that takes its states as input.
struct Half {
  Side side;
  torch::Tensor bias, weight;

  /// The states of one unit; 0 if they cannot be counted.
  [[nodiscard]] int64_t states() const {
    return side.units == Units::Bernoulli ? 2 : side.categories;
  }
  [[nodiscard]] int64_t units() const {
    return bias.size(0) / std::max<int64_t>(1, side.categories);
  }
  [[nodiscard]] double all_states() const {
    return states() == 0 ? HUGE_VAL : std::pow(states(), units());
  }
};

std::pair<Half, Half> halves_of(const RBMImpl& rbm, at::ScalarType type) {
  const torch::Tensor weight = rbm.weight.to(type);
  return {{detail::visible_side(rbm.options), rbm.visible_bias.to(type), weight},
          {detail::hidden_side(rbm.options), rbm.hidden_bias.to(type), weight.t()}};
}

// The free energy of one side's states, with the other side summed out.
torch::Tensor marginal_energy(const torch::Tensor& states, const Half& own, const Half& other) {
  return detail::own_energy(own.side.units, states, own.bias) -
         detail::log_normalizer(other.side, torch::linear(states, own.weight, other.bias));
}

// log Σ exp(−energy) over all states of the `own` side.
double enumerate(const Half& own, const Half& other) {
  const auto count = std::llround(own.all_states());
  const int64_t piece = std::max<int64_t>(1, (int64_t{1} << 18) / own.weight.size(0));
  const auto integers = own.weight.options().dtype(torch::kLong);
  const torch::Tensor places = torch::pow(own.states(), torch::arange(own.units(), integers));
  torch::Tensor total = torch::full({}, -HUGE_VAL, own.weight.options());
  for (int64_t begin = 0; begin < count; begin += piece) {
    detail::allow_interrupt();
    const torch::Tensor numbers =
        torch::arange(begin, std::min<int64_t>(count, begin + piece), integers);
    const torch::Tensor digits = numbers.unsqueeze(1).div(places, "trunc").remainder(own.states());
    const torch::Tensor states =
        own.side.categories > 0 ? torch::one_hot(digits, own.states()).flatten(1) : digits;
    total = total.logaddexp(
        marginal_energy(states.to(own.weight.dtype()), own, other).neg().logsumexp(0));
  }
  return total.item<double>();
}

// The visible bias of the weightless RBM that annealing starts from.
torch::Tensor starting_bias(const RBM& rbm, const torch::Tensor& data) {
  if (!data.defined()) {
    // Without `pretrain`, nothing has set the former.
    return detail::is_set(rbm->base_bias) ? rbm->base_bias : rbm->visible_bias;
  }
  // The start only shortens the path, so some of the rows will do.
  constexpr int64_t kMostEntries = int64_t{1} << 24;
  detail::check_rows(rbm->name(), data, rbm->options.visible());
  const int64_t step = 1 + (data.size(0) * rbm->weight.size(1) / kMostEntries);
  const torch::Tensor rows =
      data.slice(0, 0, data.size(0), step).to(rbm->weight.device(), rbm->weight.scalar_type());
  return detail::base_bias_for(*rbm, detail::bias_for_mean(detail::visible_side(rbm->options),
                                                           detail::visible_rows(*rbm, rows)));
}

// log p(the state of one random unit of each row | its other units), for one-hot rows.
torch::Tensor log_conditional(const torch::Tensor& states, const torch::Tensor& unit,
                              const Half& visible, const Half& hidden) {
  const int64_t categories = visible.side.categories;
  const torch::Tensor columns = unit * categories + torch::arange(categories, unit.options());
  const torch::Tensor rest =
      torch::linear(states.scatter(1, columns, 0), visible.weight, hidden.bias);
  std::vector<torch::Tensor> logits;
  for (const torch::Tensor& column : columns.unbind(1)) {
    logits.push_back(
        visible.bias.index_select(0, column) +
        detail::log_normalizer(hidden.side, rest + hidden.weight.index_select(0, column)));
  }
  return (torch::stack(logits, 1).log_softmax(1) * states.gather(1, columns)).sum(1);
}

torch::Tensor discrete_rows(const RBM& rbm, const torch::Tensor& visible) {
  detail::check_stochastic(rbm->options, "the pseudo-likelihood");
  TORCH_CHECK(rbm->options.visible_units() != Units::Gaussian,
              "the pseudo-likelihood needs Bernoulli or categorical visible units");
  return detail::visible_rows(*rbm, visible);
}

// With the unit of each row picked by its number in [0, 1) among the `draws`.
torch::Tensor pseudo_log_likelihood_at(const RBM& rbm, const torch::Tensor& states,
                                       const torch::Tensor& draws) {
  const auto [own, other] = halves_of(*rbm, rbm->weight.scalar_type());
  const torch::Tensor unit = (draws * own.units()).to(torch::kLong);
  if (own.side.categories > 0) {
    return own.units() * log_conditional(states, unit, own, other);
  }
  const torch::Tensor change = 1 - 2 * states.gather(1, unit);
  const torch::Tensor input = detail::training_linear(states, own.weight, other.bias);
  const torch::Tensor flipped =
      input.addcmul(other.weight.index_select(0, unit.squeeze(1)), change);
  const torch::Tensor rise = detail::log_normalizer(other.side, input) -
                             detail::log_normalizer(other.side, flipped) -
                             change.squeeze(1) * own.bias.index_select(0, unit.squeeze(1));
  return own.units() * torch::log_sigmoid(rise);
}

} // namespace

torch::Tensor detail::free_energy_of(const RBMImpl& rbm, const torch::Tensor& visible) {
  detail::check_stochastic(rbm.options, "the free energy");
  const auto [own, other] = halves_of(rbm, rbm.weight.scalar_type());
  torch::Tensor energy = marginal_energy(detail::visible_rows(rbm, visible), own, other);
  if (own.side.units != Units::Gaussian) {
    return energy;
  }
  // A density of raw values is thinner by their units.
  energy = energy + rbm.input_scaling[1].log().sum();
  return rbm.log_variance.defined() ? energy + rbm.log_variance.sum() / 2 : energy;
}

void detail::check_are_states(const RBMImpl& rbm, const torch::Tensor& visible) {
  if (rbm.options.visible_units() == Units::Bernoulli) {
    constexpr double kRoundingOfScaling = 1e-5;
    const torch::Tensor scaled = to_scaled(visible, rbm.input_scaling);
    TORCH_CHECK(scaled.sub(scaled.round().clamp(0, 1)).abs().max().item<double>() <=
                    kRoundingOfScaling,
                "Bernoulli units give a likelihood only to rows of their two states, such as 0 and "
                "1: binarise the data, or use Gaussian units for real values");
  }
}

torch::Tensor free_energy(const RBM& rbm, const torch::Tensor& visible) {
  return detail::free_energy_of(*rbm, visible);
}

torch::Tensor pseudo_log_likelihood(const RBM& rbm, const torch::Tensor& visible,
                                    const Noise& noise) {
  const torch::Tensor states = discrete_rows(rbm, visible);
  TORCH_CHECK((states.eq(0) | states.eq(1)).all().item<bool>(),
              "the pseudo-likelihood needs rows of zeros and ones: binarise the data");
  return pseudo_log_likelihood_at(rbm, states,
                                  noise.uniform_like(states.slice(1, 0, 1).to(torch::kDouble)));
}

torch::Tensor detail::pseudo_log_likelihood_by_content(const RBM& rbm, const torch::Tensor& visible,
                                                       uint64_t seed) {
  const torch::Tensor states = discrete_rows(rbm, visible);
  const torch::Tensor rows =
      visible.detach().to(torch::kCPU, torch::kFloat).add(0).contiguous(); // No −0.
  const torch::Tensor draws = torch::empty({rows.size(0), 1}, torch::kDouble);
  const size_t size = rows.size(1) * sizeof(float);
  for (int64_t i = 0; i < rows.size(0); ++i) {
    // The checksum is linear, and a product by a large odd number spreads it.
    const uint64_t sum =
        checksum(bytes_in(rows).substr(i * size, size), static_cast<uint32_t>(seed));
    draws.data_ptr<double>()[i] = static_cast<double>((sum * 0x9e3779b97f4a7c15U) >> 11U) * 0x1p-53;
  }
  return pseudo_log_likelihood_at(rbm, states, draws.to(states.device()));
}

double exact_log_partition(const RBM& rbm) {
  detail::check_stochastic(rbm->options, "the partition function");
  const torch::NoGradGuard no_grad;
  const auto [visible, hidden] = halves_of(*rbm, torch::kDouble);
  TORCH_CHECK(std::min(visible.all_states(), hidden.all_states()) <= 0x1p25,
              "the exact partition function needs a Bernoulli side of at most 25 units, or a "
              "categorical one with no more states than that, got an RBM of ",
              visible.units(), " by ", hidden.units(), ": use estimate_log_partition");
  return visible.all_states() <= hidden.all_states() ? enumerate(visible, hidden)
                                                     : enumerate(hidden, visible);
}

Estimate estimate_log_partition(const RBM& rbm, const AISOptions& options) {
  detail::check_has_distribution(*rbm, "the partition function");
  TORCH_CHECK(options.chains() >= 2, "chains must be at least 2, got ", options.chains());
  TORCH_CHECK(options.steps() >= 1, "steps must be at least 1, got ", options.steps());
  const torch::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const detail::AnnealingPath path(*rbm, starting_bias(rbm, options.data()), INT64_MAX);
  const Noise noise(options.seed());
  const torch::Tensor log_weights = path.base_log_partition().repeat({options.chains()});
  torch::Tensor hidden = torch::zeros({options.chains(), rbm->options.hidden()}, path.options());
  torch::Tensor betas = hidden.new_zeros({options.chains()});
  for (int64_t step = 0; step < options.steps(); ++step) {
    detail::allow_interrupt();
    const torch::Tensor visible = path.visible(hidden, betas, noise.fork(2 * step)).state;
    const torch::Tensor input = path.input(visible);
    const torch::Tensor next = torch::full_like(betas, static_cast<double>(step + 1) /
                                                           static_cast<double>(options.steps()));
    log_weights.add_(path.gain(visible, input, betas, next));
    betas = next;
    hidden = path.hidden(input, betas, noise.fork((2 * step) + 1));
  }

  const torch::Tensor largest = log_weights.max();
  const torch::Tensor weights = (log_weights - largest).exp();
  return {(weights.mean().log() + largest).item<double>(),
          (weights.std() / weights.mean()).item<double>() / std::sqrt(options.chains())};
}

} // namespace liestack
