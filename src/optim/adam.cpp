#include "optim/rules.h"
#include "support/vectorize.h"

#include <ATen/ops/view_as_real.h>

#include <cmath>

namespace liestack::detail {
namespace {

struct AdamConstants {
  double beta1;
  double beta2;
  double eps;
  double root_correction; // √(1 − β₂ᵗ)
};

// The moments of a bucket. Without AMSGrad, `peak` is `square` itself.
struct Moments {
  at::Tensor mean, square, peak;
};

// Updates the moments from `gradient`, which then becomes mean / (√(corrected peak) + ε).
void update_with_tensors(const at::Tensor& gradient, const Moments& moments,
                         const AdamConstants& constants) {
  // Like torch's Python Adam, treat a complex number as two real ones.
  const auto real = [](const at::Tensor& t) { return t.is_complex() ? at::view_as_real(t) : t; };
  const at::Tensor g = real(gradient);
  const at::Tensor mean = real(moments.mean).lerp_(g, 1 - constants.beta1);
  const at::Tensor square =
      real(moments.square).mul_(constants.beta2).addcmul_(g, g, 1 - constants.beta2);
  const at::Tensor peak = real(moments.peak);
  peak.copy_(peak.maximum(square));
  g.copy_(mean).div_(peak.sqrt().div_(constants.root_correction).add_(constants.eps));
}

template <typename T>
void update_fused(const at::Tensor& gradient, const Moments& moments,
                  const AdamConstants& constants) {
  T* g = gradient.data_ptr<T>();
  T* mean = moments.mean.data_ptr<T>();
  T* square = moments.square.data_ptr<T>();
  T* peak = moments.peak.data_ptr<T>();
  for_each_chunk(gradient.numel(), [&](int64_t begin, int64_t end) {
    const auto share1 = static_cast<T>(1 - constants.beta1);
    const auto share2 = static_cast<T>(1 - constants.beta2);
    const auto correction = static_cast<T>(1 / constants.root_correction);
    const auto eps = static_cast<T>(constants.eps);
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) {
      mean[i] += share1 * (g[i] - mean[i]);
      square[i] += share2 * ((g[i] * g[i]) - square[i]);
    }
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) {
      const T largest = square[i] > peak[i] ? square[i] : peak[i];
      peak[i] = largest;
      g[i] = mean[i] / ((std::sqrt(largest) * correction) + eps);
    }
  });
}

void update_moments(const Algebra& algebra, const at::Tensor& gradient, const Moments& moments,
                    const AdamConstants& constants) {
  if (algebra.fuses(gradient, moments.mean) && algebra.fuses(gradient, moments.square) &&
      algebra.fuses(gradient, moments.peak)) {
    with_element_type(gradient,
                      [&]<typename T>(T) { update_fused<T>(gradient, moments, constants); });
  } else {
    update_with_tensors(gradient, moments, constants);
  }
}

} // namespace

template <typename AdamOptions, typename AdamState>
Move AdamRule<AdamOptions, AdamState>::move(Algebra& algebra, const Bucket& bucket,
                                            const Options& options, States& states) {
  const int64_t step = bucket.age() + 1;
  std::vector<at::Tensor> means;
  std::vector<at::Tensor> squares;
  std::vector<at::Tensor> peaks;
  for (const at::Tensor& parameter : bucket.parameters()) {
    State& state = state_of<State>(states, parameter).step(step);
    const auto enlist = [&](at::Tensor& moment, std::vector<at::Tensor>& list) {
      bucket.fit_state(moment, parameter);
      list.push_back(moment);
    };
    enlist(state.exp_avg(), means);
    enlist(state.exp_avg_sq(), squares);
    if (options.amsgrad()) {
      enlist(state.max_exp_avg_sq(), peaks);
    }
  }
  const at::Tensor square = bucket.gather(algebra, squares);
  const Moments moments{bucket.gather(algebra, means), square,
                        options.amsgrad() ? bucket.gather(algebra, peaks) : square};

  const at::Tensor direction = algebra.scratch_like(square);
  add_velocity(algebra, direction, 0, {bucket.x(), bucket.gradient(), 1, Velocity::Projection});

  const auto [beta1, beta2] = options.betas();
  // With ε = 0, a zero gradient would give 0 / 0.
  const double eps = std::max<double>(options.eps(), std::numeric_limits<float>::min());
  const AdamConstants constants{beta1, beta2, eps, std::sqrt(1 - std::pow(beta2, step))};
  update_moments(algebra, direction, moments, constants);

  bucket.scatter(moments.mean, means);
  bucket.scatter(moments.square, squares);
  if (options.amsgrad()) {
    bucket.scatter(moments.peak, peaks);
  }
  return {bucket.x(), direction, -options.lr() / (1 - std::pow(beta1, step)), Velocity::Projection};
}

template struct AdamRule<torch::optim::AdamOptions, torch::optim::AdamParamState>;
template struct AdamRule<torch::optim::AdamWOptions, torch::optim::AdamWParamState>;

} // namespace liestack::detail
