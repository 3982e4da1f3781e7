#include "backend/backend.h"
#include "backend/products.h"
#include "support/fixtures.h"
#include "support/processors.h"

#include <ATen/Parallel.h>

namespace {

class EachBackend : public OnEachProcessor {
 protected:
  static int64_t pick(int64_t limit) { return at::randint(limit, {1}).item<int64_t>(); }

  static at::Tensor in_any_layout(const at::Tensor& tensor) {
    return pick(2) == 0 ? tensor : tensor.mT().contiguous().mT();
  }

  // Runs `trial(number)` on one thread and on three in turn.
  static void on_threads(int trials, const std::function<void(int)>& trial) {
    const int threads = at::get_num_threads();
    for (int number = 0; number < trials; ++number) {
      at::set_num_threads(number / 4 % 2 == 0 ? 1 : 3);
      trial(number);
    }
    at::set_num_threads(threads);
  }
};

TEST_P(EachBackend, ProductsEqualTorchsInEveryLayout) {
  on_threads(48, [](int trial) {
    const auto size = [&] { return 1 + pick(trial % 2 == 0 ? 40 : pick(4) == 0 ? 700 : 150); };
    const at::Tensor left = in_any_layout(at::randn({size(), size()}));
    const at::Tensor right = in_any_layout(at::randn({left.size(1), size()}));
    const at::Tensor out = in_any_layout(at::randn({left.size(0), right.size(1)}));
    const at::Tensor product = exact(left).mm(exact(right));
    const at::Tensor sum = (0.5 * exact(out)) - (2 * product);
    EXPECT_THAT(liestack::detail::add_product(out, 0.5, -2, left, right), IsNear(sum, 5e-4));
    EXPECT_THAT(liestack::detail::add_product(out.fill_(NAN), 0, 1, left, right),
                IsNear(product, 3e-4));
  });
}

TEST_P(EachBackend, TheTrainingLinearHasTorchsFirstAndSecondGradients) {
  const std::vector inputs{at::randn({20, 33}).requires_grad_(),
                           at::randn({17, 33}).requires_grad_(), at::randn({17}).requires_grad_()};
  const auto gradients = [&](const auto& linear) {
    const at::Tensor loss = (linear(inputs[0], inputs[1], inputs[2]) / 5).tanh().sum();
    const at::Tensor slope = torch::autograd::grad({loss}, {inputs[0]}, {}, true, true)[0];
    return torch::autograd::grad({loss + slope.square().sum()}, inputs);
  };
  const auto expected = gradients(at::linear);
  const auto actual = gradients(liestack::detail::training_linear);
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_THAT(actual[i], IsNear(expected[i], 1e-4));
  }
}

// One matrix, a few, and enough tiny ones for several pieces; with each way to sum the series.
TEST_P(EachBackend, AStepOfAnyNormEqualsTheDenseFormula) {
  on_threads(40, [](int trial) {
    const int64_t count = std::vector<int64_t>{1, 1, 2 + pick(9), 17 + pick(900)}[trial % 4];
    const int64_t n = 1 + pick(count == 1 ? 130 : count < 17 ? 50 : 6);
    const int64_t m = n + (pick(3) == 0 ? 0 : pick(2 * n + 2));
    const auto type = trial % 5 == 0 ? at::kDouble : at::kFloat;
    const at::Tensor start = std::get<0>(at::linalg_qr(at::randn({count, m, n}, at::kDouble)));
    const at::Tensor gradient = at::randn_like(start) / (std::sqrt(m) + std::sqrt(n));
    const double lr = std::vector{0.01, 0.1, 0.5, 1.0, 3.0, 10.0}[pick(6)];
    const bool wide = pick(2) == 0;
    const auto stored = [&](const at::Tensor& tall) {
      return in_any_layout((wide ? tall.mT() : tall).to(type).clone(at::MemoryFormat::Contiguous))
          .squeeze(0);
    };
    const at::Tensor weight = stored(start);
    make_orthonormal(weight, OrthonormalOptions().stack(count));
    StiefelSGD optimizer({weight}, lr);
    step_with(optimizer, stored(gradient));
    const at::Tensor end =
        dense_geodesic(start, -lr * (gradient - start.bmm(gradient.mT()).bmm(start)));
    const double rounding = type == at::kFloat ? 2e-6 : 1e-13;
    EXPECT_THAT(weight, IsNear(stored(end), rounding * std::max(1.0, 2 * lr)))
        << lr << weight.sizes();
    EXPECT_THAT(weight, IsOrthonormal(rounding)) << lr << weight.sizes();
  });
}

TEST_P(EachBackend, AdamEqualsTorchsOnTheProjectedGradient) {
  for (const auto& [count, m, n] : {std::tuple(1, 70, 50), {3, 20, 9}, {37, 5, 3}}) {
    at::Tensor x = std::get<0>(at::linalg_qr(at::randn({count, m, n}, at::kDouble))).contiguous();
    const at::Tensor weight = x.to(at::kFloat).squeeze(0);
    make_orthonormal(weight, OrthonormalOptions().stack(count));
    const auto options = torch::optim::AdamOptions(0.02).betas({0.8, 0.7}).eps(1e-2).amsgrad(true);
    StiefelAdam ours({weight}, options);
    const at::Tensor update = at::zeros_like(x);
    torch::optim::Adam torchs({update}, options);
    for (int step = 0; step < 4; ++step) {
      const at::Tensor gradient = at::randn_like(x) * (step == 0 ? 1 : 0.1);
      step_with(ours, gradient.to(at::kFloat).squeeze(0));
      update.zero_();
      step_with(torchs, dense_projection(x, gradient));
      x = dense_geodesic(x, dense_projection(x, update));
    }
    EXPECT_THAT(weight, IsNear(x.squeeze(0), 1e-5));
  }
}

TEST_P(EachBackend, MeasurementsEqualTheirDefinitions) {
  for (const auto& [count, m, n] : {std::tuple(1, 300, 70), {3, 20, 9}, {37, 5, 3}}) {
    const at::Tensor matrices = in_any_layout(at::randn({count, m, n}) / std::sqrt(m));
    liestack::detail::Backends backends;
    liestack::detail::Backend& backend = backends.choose(matrices);
    const at::Tensor x = backend.arrange(matrices, matrices);
    const at::Tensor excess = exact(matrices).mT().bmm(exact(matrices)) - at::eye(n);
    at::Tensor probe = at::empty({n}, at::kDouble);
    std::ranges::generate_n(probe.data_ptr<double>(), n,
                            [j = 0]() mutable { return liestack::detail::probe_entry(j++); });
    EXPECT_NEAR(backend.probe_drift(x).value(), largest(excess.matmul(probe)), 1e-5);
    const at::Tensor unit = exact(matrices) / exact(matrices).norm(2, 1, true);
    EXPECT_NEAR(
        backend.probe_scaled_drift(x, backend.column_products({{x, x}})[0].rsqrt_()).value(),
        largest(unit.mT().bmm(unit).matmul(probe) - probe), 1e-5);
    EXPECT_NEAR(backend.frobenius_norm(x).value(), largest(at::linalg_matrix_norm(matrices)), 1e-4);
    const at::Tensor gram = backend.gram_less_identity(x);
    EXPECT_THAT(gram, IsNear(excess, 2e-6));
    EXPECT_GE(backend.norm_bound(gram).value(), largest(at::linalg_matrix_norm(excess, 2)));
    EXPECT_LE(backend.norm_bound(gram).value(), 1.001 * largest(at::linalg_matrix_norm(excess)));
    x[count - 1][1][2] = NAN;
    EXPECT_TRUE(std::isnan(backend.probe_drift(x).value()) &&
                std::isnan(backend.frobenius_norm(x).value()));
  }
}

TEST_P(EachBackend, AdamTakesATangentPartAtTheLevelOfRoundingAsZero) {
  for (const auto& [count, m, n] :
       {std::tuple(1, 40, 8), {1, 300, 200}, {1, 100'000, 2}, {20, 4, 3}}) {
    const at::Tensor weight = at::randn({count, m, n}).squeeze(0);
    make_orthonormal(weight, OrthonormalOptions().stack(count));
    const at::Tensor start = weight.clone();
    const at::Tensor square = at::randn({n, n});
    StiefelAdam optimizer({weight}, 0.01);
    for (int step = 0; step < 20; ++step) {
      step_with(optimizer, weight.matmul(square + square.t()));
    }
    EXPECT_THAT(weight, IsNear(start, 1e-6));
    step_with(optimizer, weight.matmul(square + square.t()) + (1e-3 * at::randn_like(weight)));
    EXPECT_THAT(weight, testing::Not(IsNear(start, 1e-3)));
  }
}

TEST_P(EachBackend, TheNearestOrthonormalMatrixIsTheSvdsAtAnyConditionAndScale) {
  for (const auto& [m, n] : {std::pair(90, 30), {60, 60}, {5, 1}}) {
    const at::Tensor u = random_point(m, n);
    const at::Tensor v = random_point(n, n);
    for (const auto& [decades, scale] : {std::pair(0.001, 1.0), {1, 1e-30}, {3, 1e25}, {3, 1}}) {
      const at::Tensor matrix = scale * (u * at::logspace(0, -decades, n, 10, at::kDouble)).mm(v);
      const double condition = std::pow(10, decades);
      EXPECT_THAT(nearest_orthonormal(matrix), IsNear(u.mm(v), 1e-14 * condition));
      EXPECT_THAT(nearest_orthonormal(matrix.to(at::kFloat)), IsNear(u.mm(v), 1e-6 * condition));
      EXPECT_THAT(nearest_orthonormal(matrix.to(at::kFloat)), IsOrthonormal(1e-6));
    }
  }
}

TEST_P(EachBackend, NoiseIsTheSame) {
  const at::Tensor like = at::empty({7, 5, 33});
  const Noise noise = Noise(UINT64_MAX).fork(3).from_row(9);
  const at::Tensor uniform = noise.uniform_like(like);
  const at::Tensor mask = noise.dropout_mask_like(like, 0.3);
  liestack::detail::processor() = {};
  EXPECT_THAT(uniform, IsBitEqual(noise.uniform_like(like)));
  EXPECT_THAT(mask, IsBitEqual(noise.dropout_mask_like(like, 0.3)));
}

INSTANTIATE_TEST_SUITE_P(All, EachBackend, OnEachProcessor::all(), OnEachProcessor::name);

} // namespace
