#include "nn/random/sampling.h"
#include "support/fixtures.h"

#include <ATen/Parallel.h>

namespace {

TEST(Noise, IsUniformAndUncorrelatedAcrossRowsColumnsAndStreams) {
  const at::Tensor like = at::empty({500, 400}, at::kDouble);
  const at::Tensor u = Noise(1).uniform_like(like);
  const double five_sigma = 5 / std::sqrt(u.numel());
  EXPECT_THAT(u.histc(10, 0, 1) / u.numel(), IsNear(at::full({10}, 0.1), 0.3 * five_sigma));
  const auto correlation = [](const at::Tensor& a, const at::Tensor& b) {
    return 12 * ((a - 0.5) * (b - 0.5)).mean().item<double>();
  };
  for (const at::Tensor& other :
       {u.roll(1, 0), u.roll(1, 1), Noise(2).uniform_like(like),
        Noise(1).fork(0).uniform_like(like), Noise(1).fork(1).uniform_like(like)}) {
    EXPECT_NEAR(correlation(u, other), 0, five_sigma);
  }
}

TEST(Noise, NormalsAndDropoutMasksHaveTheirMoments) {
  const at::Tensor like = at::empty({500, 400});
  const at::Tensor normal = Noise(0).normal_like(like);
  EXPECT_NEAR(normal.mean().item<double>(), 0, 0.01);
  EXPECT_NEAR(normal.square().mean().item<double>(), 1, 0.02);
  EXPECT_NEAR(normal.pow(4).mean().item<double>(), 3, 0.1);
  const at::Tensor mask = Noise(0).dropout_mask_like(like, 0.3);
  EXPECT_NEAR(mask.mean().item<double>(), 1, 0.01);
  EXPECT_NEAR(mask.eq(0).to(at::kFloat).mean().item<double>(), 0.3, 0.01);
}

TEST(Noise, AShardSeesItsRowsOfTheWholeBatch) {
  EXPECT_THAT(Noise(3).from_row(4).fork(7).uniform_like(at::empty({2, 9})),
              IsBitEqual(Noise(3).fork(7).uniform_like(at::empty({6, 9})).slice(0, 4)));
}

TEST(Noise, TheFusedSigmoidAndSampleMatchesTorchAtAnyThreadCount) {
  const int threads = at::get_num_threads();
  for (const auto type : {at::kFloat, at::kDouble}) {
    const at::Tensor input = at::randn({401, 503}, type) * at::logspace(-2, 2.5, 503);
    const at::Tensor bias = at::randn({503}, type);
    const auto run = [&](int count) {
      at::set_num_threads(count);
      const at::Tensor means = input.clone();
      return std::pair(means, liestack::detail::sigmoid_and_sample(Noise(5), means, bias));
    };
    const auto [means, states] = run(1);
    EXPECT_THAT(means, IsNear(exact(input + bias).sigmoid(), type == at::kFloat ? 2e-7 : 1e-15));
    EXPECT_THAT(states, IsBitEqual(Noise(5).uniform_like(means).lt(means).to(type)));
    EXPECT_THAT(run(3).first, IsBitEqual(means));
    EXPECT_THAT(run(3).second, IsBitEqual(states));
  }
  at::set_num_threads(threads);
}

} // namespace
