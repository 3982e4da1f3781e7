#include "stiefel/retraction/polynomial.h"
#include "support/fixtures.h"
#include "support/processors.h"

#include <torch/serialize.h>

namespace {

using torch::optim::SGDOptions;

// The polar factor of X + D, where D is projected if the excess has a Schatten 8-norm above
// `limit`.
at::Tensor dense_polar_step(const at::Tensor& x, const at::Tensor& d, double limit = 0.5) {
  const at::Tensor excess = (x + d).mH().matmul(x + d) - at::eye(x.size(-1));
  const at::Tensor norms = at::linalg_vector_norm(at::linalg_eigvalsh(excess), 8, -1, true);
  return dense_polar(x + at::where(norms.unsqueeze(-1) > limit, dense_projection(x, d), d));
}

int64_t any_below(int64_t limit) {
  return at::randint(limit, {1}).item<int64_t>();
}

TEST(InverseRootSeries, IsRightToRoundingAllOverItsRange) {
  for (const auto& [type, rounding] : {std::pair(at::kFloat, 5e-7), {at::kDouble, 3e-14}}) {
    for (const auto& [least, most] :
         {std::pair(0., 0.), {-1e-7, 1e-7}, {-0.04, 0.04}, {-0.5, 0.5}, {0, 4}, {-0.79, 0}}) {
      const at::Tensor e = at::linspace(least, most, 99, at::kDouble);
      const std::vector factors = liestack::detail::inverse_root_series(least, most, type);
      at::Tensor sum = at::zeros_like(e);
      for (size_t k = factors.size(); k-- > 0;) {
        sum = (sum * (e - ((least + most) / 2))) + factors[k];
      }
      EXPECT_THAT(sum, IsNear((e + 1).rsqrt() - 1, rounding)) << least << " " << most;
    }
  }
}

class PolarOnEachBackend : public OnEachProcessor {};

// Each matrix of a batch has a norm of its own, so that some are projected and others are not.
TEST_P(PolarOnEachBackend, AStepOfAnyShapeSpectrumAndNormEqualsTheSvds) {
  for (int trial = 0; trial < 48; ++trial) {
    const int64_t count = std::vector<int64_t>{1, 1, 3, 17 + any_below(99)}[trial % 4];
    const int64_t n = 1 + any_below(count == 1 ? 110 : count == 3 ? 30 : 6);
    const int64_t m = n + (any_below(3) == 0 ? 0 : any_below((2 * n) + 2));
    const auto type =
        std::vector{at::kFloat, at::kDouble, at::kFloat, at::kComplexFloat, at::kFloat}[trial % 5];
    const auto frames = [&](int64_t rows) {
      return std::get<0>(at::linalg_qr(exact(at::randn({count, rows, n}, type))));
    };
    const at::Tensor spectrum = at::arange(1, n + 1, at::kDouble).pow(-any_below(4));
    const at::Tensor axes = frames(m) * spectrum;
    const at::Tensor directions = axes.matmul(frames(n));
    const double norm = std::vector{1e-6, 0.03, 0.2, 0.6, 1.5, 5.0, 40.0, 1e4}[any_below(8)];
    const at::Tensor update = directions * norm * at::rand({count, 1, 1}).square();
    const bool wide = m > n && any_below(2) == 0;
    const auto stored = [&](const at::Tensor& each) {
      return (wide ? each.mT() : each).to(type).contiguous().squeeze(0);
    };
    const at::Tensor weight = stored(frames(m));
    make_orthonormal(weight, OrthonormalOptions().stack(count));
    const at::Tensor end = dense_polar_step(tall(weight), tall(stored(update)));
    StiefelSGD optimizer({weight}, 1, Retraction::Polar);
    step_with(optimizer, -stored(update));
    const double rounding = type == at::kDouble ? 1e-13 : 2e-6;
    EXPECT_THAT(tall(weight), IsNear(end, rounding * std::max(1.0, norm)))
        << norm << weight.sizes();
    EXPECT_THAT(at::linalg_svdvals(tall(weight)).sub(1).abs().max().item<double>(),
                testing::Le(2.5 * rounding))
        << norm << weight.sizes();
  }
}

INSTANTIATE_TEST_SUITE_P(All, PolarOnEachBackend, OnEachProcessor::all(), OnEachProcessor::name);

TEST(PolarRetraction, SingularValuesStayAtOneOver100000Steps) {
  const at::Tensor weight = tagged_parameter(16, 48, at::kFloat);
  const at::Tensor square = tagged_parameter(16, 16, at::kFloat);
  StiefelSGD optimizer({weight, square}, SGDOptions(0.002).momentum(0.5), Retraction::Polar);
  for (int step = 1; step <= 100'000; ++step) {
    square.mutable_grad() = at::randn_like(square);
    step_with(optimizer, at::randn_like(weight));
    for (const at::Tensor& each :
         step % 1000 == 0 ? std::vector{weight, square} : std::vector<at::Tensor>()) {
      ASSERT_THAT(at::linalg_svdvals(exact(each)), IsNear(at::ones(16), 5e-6)) << step;
    }
  }
}

// Equal terms round alike, and a long step magnifies that.
TEST(PolarRetraction, AConstantGradientOfAnyNormLeavesNoDrift) {
  const at::Tensor start = tagged_parameter(1024, 128, at::kFloat);
  for (const double norm : {0.2, 0.7, 1.3, 2.0, 5.0, 13.0, 30.0}) {
    const at::Tensor weight = copy_of(start);
    StiefelSGD optimizer({weight}, norm / std::sqrt(start.numel()), Retraction::Polar);
    step_with(optimizer, at::ones_like(weight));
    EXPECT_THAT(at::linalg_svdvals(exact(weight)), IsNear(at::ones(128), 5e-6)) << norm;
  }
}

// A shift of the matrix changes only the gradient's normal part, to either side. Taken raw, it
// would turn the step round, or make the momentum grow.
TEST(PolarRetraction, FindsTheLeastEigenvectorsWhateverTheNormalPart) {
  const at::Tensor axes = random_point(20, 20);
  const at::Tensor spectrum = at::cat({at::linspace(0, 0.2, 3), at::linspace(0.5, 1, 17)});
  const at::Tensor least = axes.slice(1, 0, 3);
  for (const double shift : {0.0, 0.1, 0.3, 0.5, 1.0, 2.0, 30.0, 1e4, -0.5, -3.0, -1e4}) {
    const at::Tensor matrix = (axes * (exact(spectrum) + shift)).mm(axes.t());
    for (const auto& options : {SGDOptions(0.4), SGDOptions(0.4).momentum(0.9),
                                SGDOptions(0.4).momentum(0.9).nesterov(true)}) {
      const at::Tensor x = tagged_parameter(20, 3);
      StiefelSGD optimizer({x}, options, Retraction::Polar);
      for (int step = 0; step < 500; ++step) {
        step_with(optimizer, matrix.mm(x.detach()));
      }
      EXPECT_THAT(x.mm(x.t()), IsNear(least.mm(least.t()), 1e-5))
          << shift << " " << options.momentum() << " " << options.nesterov();
    }
  }
}

// The nearest weight to a far target, where the gradient stays large.
template <typename Optimizer, typename Options>
void expect_the_geodesics_optimum(const Options& options) {
  for (const bool has_lengths : {false, true}) {
    const at::Tensor start = random_point(9, 4);
    const at::Tensor mixing = at::diag(at::linspace(1, 4, 4, at::kDouble)) + 0.3;
    const at::Tensor target = (start + (0.05 * at::randn_like(start))).mm(mixing);
    const auto end = [&](Retraction retraction) {
      at::Tensor weight = start.clone();
      has_lengths ? make_orthogonal(weight) : make_orthonormal(weight);
      Optimizer optimizer({weight}, options, retraction);
      for (int step = 0; step < 1200; ++step) {
        optimizer.param_groups()[0].options().set_lr(options.lr() *
                                                     std::pow(0.99, std::max(0, step - 400)));
        step_with(optimizer, weight - target);
      }
      return weight;
    };
    EXPECT_THAT(end(Retraction::Polar),
                IsNear(has_lengths ? end(Retraction::Geodesic) : dense_polar(target), 1e-3))
        << has_lengths;
  }
}

TEST(PolarRetraction, EveryRuleEndsWhereTheGeodesicDoes) {
  using namespace torch::optim;
  expect_the_geodesics_optimum<StiefelSGD>(SGDOptions(0.05).momentum(0.8));
  expect_the_geodesics_optimum<StiefelAdam>(AdamOptions(0.02));
  expect_the_geodesics_optimum<StiefelRMSprop>(RMSpropOptions(0.01).momentum(0.5));
  expect_the_geodesics_optimum<StiefelAdagrad>(AdagradOptions(0.2));
  expect_the_geodesics_optimum<StiefelMuon>(AdamWOptions(0.02).weight_decay(0));
}

TEST(PolarRetraction, MomentumRepeatsAShareOfTheLastStep) {
  const at::Tensor weight = tagged_parameter(14, 5);
  at::Tensor x = tall(weight).clone();
  at::Tensor last = at::zeros_like(x);
  StiefelSGD optimizer({weight}, SGDOptions(0.02).momentum(0.8), Retraction::Polar);
  for (int step = 0; step < 12; ++step) {
    const at::Tensor gradient = at::randn_like(x) * (step % 4 == 3 ? 3 : 0.2);
    step_with(optimizer, gradient);
    last = dense_polar_step(x, (0.8 * last) - (0.02 * gradient), 0.2) - x;
    x += last;
    ASSERT_THAT(weight, IsNear(x, 1e-12)) << step;
  }
}

TEST(PolarRetraction, ATinyRateLeavesNoRoundingInTheMomentum) {
  const at::Tensor weight = tagged_parameter(14, 5, at::kFloat);
  const at::Tensor gradient = at::randn_like(weight);
  StiefelSGD optimizer({weight}, SGDOptions(1e-20).momentum(0.9), Retraction::Polar);
  step_with(optimizer, gradient);
  const at::Tensor end = dense_polar(tall(weight) - (1.9e-3 * tall(gradient)));
  optimizer.param_groups()[0].options().set_lr(1e-3);
  step_with(optimizer, gradient);
  EXPECT_THAT(weight, IsNear(end, 1e-6));
}

TEST(PolarRetraction, AHugeStepIsRightOrRefused) {
  for (const double size : {1e3, 1e7, 1e12, 1e17}) {
    const at::Tensor weight = tagged_parameter(20, 6, at::kFloat);
    const at::Tensor start = tall(weight);
    StiefelSGD optimizer({weight}, 1, Retraction::Polar);
    // With one column, the others' result rests on digits that a longer step has lost.
    const at::Tensor gradient = at::zeros_like(weight);
    gradient.select(1, 0).normal_(0, size);
    if (size > 1e9) {
      EXPECT_THROW(step_with(optimizer, gradient), NonFiniteGradientError);
      EXPECT_THAT(weight, IsNear(start, 0));
      gradient.normal_(0, size);
    }
    step_with(optimizer, gradient);
    EXPECT_THAT(weight, IsNear(dense_polar_step(dense_polar(start), -exact(gradient)), 1e-6))
        << size;
  }
}

TEST(PolarRetraction, ASavedStateBringsItsRetraction) {
  const std::vector parameters{tagged_parameter(6, 2)};
  for (const Retraction saved : {Retraction::Polar, Retraction::Geodesic}) {
    std::stringstream file;
    torch::save(StiefelAdam(parameters, 0.1, saved), file);
    StiefelAdam loaded(parameters, 0.1,
                       saved == Retraction::Polar ? Retraction::Geodesic : Retraction::Polar);
    torch::load(loaded, file);
    EXPECT_EQ(loaded.retraction(), saved);
  }
  std::stringstream torchs;
  torch::save(torch::optim::Adam(parameters), torchs);
  StiefelAdam loaded(parameters, 0.1, Retraction::Polar);
  torch::load(loaded, torchs);
  EXPECT_EQ(loaded.retraction(), Retraction::Polar);
}

TEST(PolarRetraction, TrainOptionsBringItToEveryStep) {
  const Clusters data(64, 20, 3, at::kDouble);
  LieAutoencoder layer(20, 8);
  layer->to(at::kDouble);
  const auto options =
      TrainOptions().automatic(false).retraction(Retraction::Polar).lr(0.1).momentum(0);
  pretrain({layer}, data.inputs, TrainOptions(options).epochs(0));
  const at::Tensor x = dense_polar(tall(layer->weight));
  layer->objective(data.inputs, Noise(0)).backward();
  const at::Tensor end = dense_polar_step(x, -0.1 * tall(layer->weight.grad()));
  const History history =
      pretrain({layer}, data.inputs, TrainOptions(options).epochs(1).batch_size(64));
  EXPECT_THAT(tall(layer->weight), IsNear(end, 1e-12));
  EXPECT_THAT(c10::str(history.plans.at(0)), testing::HasSubstr("retraction polar"));
}

} // namespace
