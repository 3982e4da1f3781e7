#include "nn/rbm/tempering.h"

namespace liestack::detail {
namespace {

// The share of a rate of swapping that each new chance replaces.
constexpr double kShareOfNewChance = 0.05;

// Half precision can round two temperatures together, and a gap of 0 would never grow again.
constexpr double kLeastGap = 1e-6;

} // namespace

Tempering Tempering::start(int64_t temperatures, int64_t columns, int64_t ladders,
                           int64_t hidden_units, const at::TensorOptions& options) {
  return {at::zeros({temperatures * columns, hidden_units}, options),
          at::linspace(1, 0, temperatures, options).unsqueeze(1).repeat({1, ladders}),
          at::ones({temperatures - 1, ladders}, options),
          1 - 2 * at::arange(temperatures, options.dtype(at::kLong)).remainder(2).to(options)};
}

Activity Tempering::sweep(const AnnealingPath& path, const Noise& noise, const Evidence& evidence) {
  const int64_t temperatures = betas.size(0);
  const int64_t columns = hidden.size(0) / temperatures;
  const auto of_rows = [&](const at::Tensor& each) {
    return each.expand({temperatures, columns}).flatten();
  };
  const at::Tensor own = of_rows(betas);
  const auto [mean, drawn] = path.visible(hidden, own, noise.fork(0));
  const at::Tensor visible =
      evidence.known.defined()
          ? evidence.known.where(evidence.is_known, drawn.unflatten(0, {-1, columns})).flatten(0, 1)
          : drawn;
  const at::Tensor input = path.input(visible);

  // The hidden units are summed out of the swap, which makes it much likelier.
  const at::Tensor rows = at::arange(hidden.size(0), path.options().dtype(at::kLong));
  const at::Tensor levels = rows.slice(0, 0, temperatures);
  const at::Tensor partners = directions.to(at::kLong).add_(levels).clamp_(0, temperatures - 1);
  const at::Tensor gains =
      path.gain(visible, input, own, of_rows(betas.index_select(0, partners))).view({-1, columns});
  const at::Tensor chances = gains.index_select(0, partners).add_(gains).clamp_max_(0).exp_();
  const at::Tensor draws =
      noise.fork(1).uniform_like(chances).index_select(0, partners.minimum(levels));
  const at::Tensor places = rows.view({-1, columns});
  const at::Tensor sources = places.index_select(0, partners).where(draws < chances, places);
  hidden = path.hidden(input.index_select(0, sources.flatten()), own, noise.fork(2));

  rates.lerp_(chances.slice(0, 0, -1).view({temperatures - 1, rates.size(1), -1}).mean(2),
              directions.slice(0, 0, -1).clamp_min(0).mul_(kShareOfNewChance).unsqueeze(1));
  directions.neg_();
  return {mean.slice(0, 0, columns), visible.slice(0, 0, columns)};
}

void Tempering::respace(double pace) {
  const at::Tensor gaps = betas.slice(0, 0, -1).sub(betas.slice(0, 1)).clamp_min_(kLeastGap);
  const at::Tensor distances = gaps.addcmul_(gaps, rates, pace).cumsum(0);
  betas.slice(0, 1).copy_(1 - distances / distances[-1]);
}

} // namespace liestack::detail
