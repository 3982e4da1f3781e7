#include "nn/checks.h"
#include "nn/rbm/tempering.h"
#include "support/interrupt.h"

#include <torch/utils.h>

#include <cmath>

namespace liestack {
namespace {

using detail::AnnealingPath;
using detail::Evidence;
using detail::Tempering;

// Sweeps whose states are thrown away. The temperatures move ever more slowly, since the chains are
// exact only once those stand still.
void warm_up(Tempering& chains, const AnnealingPath& path, int64_t sweeps, const Noise& noise,
             const Evidence& evidence = {}) {
  constexpr double kFirstPace = 0.1;
  for (int64_t sweep = 0; sweep < sweeps; ++sweep) {
    detail::allow_interrupt();
    chains.sweep(path, noise.fork(sweep), evidence);
    chains.respace(kFirstPace * (1 - (static_cast<double>(sweep) / static_cast<double>(sweeps))));
  }
}

// States travel fastest when about half of the swaps succeed (Syed et al. 2022).
int64_t temperatures_needed(const AnnealingPath& path, int64_t hidden_units, const Noise& noise) {
  constexpr int64_t kTrialTemperatures = 32;
  constexpr int64_t kTrialColumns = 8;
  constexpr int64_t kTrialSweeps = 300;
  Tempering trial =
      Tempering::start(kTrialTemperatures, kTrialColumns, 1, hidden_units, path.options());
  warm_up(trial, path, kTrialSweeps, noise);
  return 3 + std::llround(2 * (1 - trial.rates).sum().item<double>());
}

// The mean of the visible states given the `evidence`.
at::Tensor conditional_means(const AnnealingPath& path, const Evidence& evidence,
                             int64_t temperatures, int64_t hidden_units, int64_t sweeps,
                             const Noise& noise) {
  const int64_t rows = evidence.known.size(0);
  Tempering chains = Tempering::start(temperatures, rows, rows, hidden_units, path.options());
  warm_up(chains, path, at::divup(sweeps, 4), noise.fork(-1), evidence);
  const at::Tensor sum = at::zeros_like(evidence.known, at::kDouble);
  for (int64_t sweep = 0; sweep < sweeps; ++sweep) {
    detail::allow_interrupt();
    sum.add_(chains.sweep(path, noise.fork(sweep), evidence).mean);
  }
  return sum.div_(sweeps);
}

void check_can_temper(const RBMImpl& rbm, std::string_view purpose, int64_t sweeps) {
  detail::check_has_distribution(rbm, purpose);
  TORCH_CHECK(sweeps >= 1, "sweeps must be at least 1, got ", sweeps);
}

} // namespace

torch::Tensor RBMImpl::sample(int64_t count, int64_t sweeps, const Noise& noise) const {
  check_can_temper(*this, "sampling", sweeps);
  TORCH_CHECK(count >= 1, "the number of samples must be at least 1, got ", count);
  const torch::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const AnnealingPath path(*this, base_bias, INT64_MAX);
  const int64_t temperatures = temperatures_needed(path, options.hidden(), noise.fork(-1));

  // A state needs about this long to come down from the hottest chain.
  const int64_t spacing = 2 * temperatures;
  // The warm-up then takes about as long as the rest, unless that would leave few chains.
  const int64_t columns = std::clamp<int64_t>(
      count * spacing / sweeps, std::min<int64_t>(count, 16), std::min<int64_t>(count, 256));
  Tempering chains = Tempering::start(temperatures, columns, 1, options.hidden(), path.options());
  warm_up(chains, path, sweeps, noise.fork(-2));
  std::vector<torch::Tensor> rounds;
  for (int64_t sweep = 1; std::ssize(rounds) * columns < count; ++sweep) {
    detail::allow_interrupt();
    const torch::Tensor states = chains.sweep(path, noise.fork(sweep)).state;
    if (sweep % spacing == 0) {
      rounds.push_back(detail::raw_of_states(*this, states.to(weight.dtype())).clone());
    }
  }
  return torch::cat(rounds).slice(0, 0, count);
}

torch::Tensor RBMImpl::impute(const torch::Tensor& rows, int64_t sweeps, const Noise& noise) const {
  check_can_temper(*this, "imputing", sweeps);
  detail::check_rows(name(), rows, options.visible());
  const torch::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const bool has_states = options.categories() > 0 && rows.size(1) == options.visible();
  const torch::Tensor is_gap = rows.isnan();
  torch::Tensor filled = rows.masked_fill(is_gap, 0);
  detail::visible_rows(*this, filled.slice(0, 0, 1)); // It throws for a wrong width or type.
  const torch::Tensor incomplete = is_gap.any(1).nonzero().flatten();

  constexpr int64_t kTemperatures = 6;
  const AnnealingPath path(*this, base_bias, INT64_MAX);
  const int64_t piece = std::clamp<int64_t>((1 << 17) / (weight.size(0) + weight.size(1)), 32, 512);
  for (int64_t begin = 0; begin < incomplete.size(0); begin += piece) {
    const torch::Tensor chosen = incomplete.slice(0, begin, begin + piece);
    const torch::Tensor given = filled.index_select(0, chosen);
    const torch::Tensor gaps = is_gap.index_select(0, chosen);
    const torch::Tensor unknown =
        has_states ? gaps.repeat_interleave(options.categories(), 1) : gaps;
    if (options.categories() > 0) {
      const torch::Tensor sites = unknown.unflatten(1, {-1, options.categories()});
      TORCH_CHECK(sites.any(2).equal(sites.all(2)),
                  "a site's probabilities must be all NaN, or none of them");
    }
    const Evidence evidence{detail::visible_rows(*this, given).to(path.options()), ~unknown};
    const torch::Tensor means = conditional_means(path, evidence, kTemperatures, options.hidden(),
                                                  sweeps, noise.fork(begin))
                                    .to(weight.dtype());
    const torch::Tensor raw =
        has_states ? detail::raw_of_states(*this, means) : detail::raw_of_means(*this, means);
    filled.index_copy_(0, chosen, raw.to(rows.dtype()).where(gaps, given));
  }
  return filled;
}

} // namespace liestack
