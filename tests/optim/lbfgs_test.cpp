#include "support/fixtures.h"

#include <torch/serialize.h>

namespace {

using torch::optim::LBFGSOptions;
using Loss = std::function<at::Tensor()>;

torch::optim::Optimizer::LossClosure closure_of(torch::optim::Optimizer& optimizer,
                                                const Loss& loss) {
  return [&optimizer, loss] {
    optimizer.zero_grad();
    at::Tensor value = loss();
    value.backward();
    return value;
  };
}

LBFGSStatus minimize(
    const std::vector<at::Tensor>& parameters, const Loss& loss,
    const LBFGSOptions& options = LBFGSOptions().tolerance_grad(1e-10).tolerance_change(0)) {
  StiefelLBFGS optimizer(parameters, options);
  for (int step = 0; step < 200 && !optimizer.status().is_finished(); ++step) {
    optimizer.step(closure_of(optimizer, loss));
  }
  return optimizer.status();
}

at::Tensor squared_distance(const at::Tensor& a, const at::Tensor& b) {
  return (a - b).abs().square().sum();
}

TEST(StiefelLBFGS, FindsTheEigenvectorsOfEighAtAnyScaleOfTheLoss) {
  for (const auto type : {at::kDouble, at::kComplexDouble}) {
    for (const double scale : {1e-9, 1.0, 1e9}) {
      const at::Tensor half = at::randn({20, 20}, type);
      const at::Tensor a = half + half.mH();
      const at::Tensor x = tagged_parameter(20, 3, type);
      const auto quotients = [&] { return at::real((x.conj() * a.mm(x)).sum(0)); };
      const LBFGSStatus status = minimize(
          {x}, [&] { return scale * (quotients() * at::arange(3, 0, -1)).sum(); },
          LBFGSOptions().tolerance_grad(1e-9 * scale).tolerance_change(0));
      EXPECT_EQ(name_of(status.stop), "tolerance_grad");
      // As in torch, a complex entry counts as two.
      const at::Tensor gradient = riemannian_gradient(x, x.grad()).to(at::kComplexDouble);
      EXPECT_LE(largest(at::view_as_real(gradient)), 1e-9 * scale);
      EXPECT_NEAR(status.gradient_norm / project_tangent(x, x.grad()).norm().item<double>(), 1,
                  1e-3);
      EXPECT_THAT(quotients(), IsNear(at::linalg_eigvalsh(a).slice(0, 0, 3), 1e-12));
      EXPECT_THAT(x, IsOrthonormal(1e-14));
    }
  }
}

TEST(StiefelLBFGS, SolvesSquareProcrustesFromEveryStartOfTheRightDeterminant) {
  const at::Tensor points = at::randn({30, 5}, at::kDouble);
  for (int trial = 0; trial < 6; ++trial) {
    const at::Tensor truth = random_point(5, 5) * (trial % 2 == 0 ? 1 : -1);
    const at::Tensor x = at::randn({5, 5}, at::kDouble).requires_grad_();
    make_orthonormal(x, OrthonormalOptions().determinant(truth.det().sign().item<int64_t>()));
    minimize({x}, [&] { return squared_distance(points.mm(x), points.mm(truth)); });
    EXPECT_THAT(x, IsNear(truth, 1e-9));
  }
}

TEST(StiefelLBFGS, AtItsDefaultsNoFactorOnTheLossChangesTheAnswer) {
  for (const auto& [type, error] : {std::pair(at::kDouble, 1e-5), {at::kFloat, 1e-3}}) {
    const at::Tensor points = at::randn({30, 4}, type);
    const at::Tensor truth = random_point(4, 4, type);
    const at::Tensor start = geodesic(truth, 0.5 * at::randn_like(truth));
    for (const double factor : {1e-16, 1e-8, 1.0, 1e8}) {
      const at::Tensor x = start.clone().requires_grad_();
      make_orthonormal(x);
      minimize({x}, [&] { return factor * squared_distance(points.mm(x), points.mm(truth)); }, {});
      EXPECT_THAT(x, IsNear(truth, error)) << factor;
      EXPECT_TRUE(
          minimize({x}, [&] { return factor * squared_distance(x, truth); }, {}).is_finished());
      EXPECT_THAT(x, IsNear(truth, error)) << factor;

      // Rosenbrock's valley, from where the gradient is 1e5 times what it is along the floor.
      const at::Tensor y = at::tensor({-12., 10.}, at::kDouble).to(type).requires_grad_();
      minimize({y},
               [&] { return factor * (100 * (y[1] - y[0] * y[0]).square() + (1 - y[0]).square()); },
               {});
      EXPECT_THAT(y, IsNear(at::ones({2}), error)) << factor;
    }
  }
}

TEST(StiefelLBFGS, AStiffDirectionDoesNotHideTheWayThatIsLeftAtAnyScale) {
  const at::Tensor t = at::rand({20}, at::kDouble);
  const at::Tensor costs = at::tensor({1., 1e3, 1e6}, at::kDouble);
  for (const double factor : {1e-8, 1.0, 1e8}) {
    const at::Tensor line = at::zeros({2}, at::kDouble).requires_grad_();
    minimize({line},
             [&] { return factor * (1e4 * line[0] * t + line[1] - (2 * t + 5)).square().mean(); },
             {});
    EXPECT_NEAR(line[1].item<double>(), 5, 1e-5) << factor;
    const at::Tensor x = at::ones({3}, at::kDouble).requires_grad_();
    minimize({x}, [&] { return factor * (costs * x - 0.01 * x.log()).sum(); }, {});
    EXPECT_THAT(100 * costs * x, IsNear(at::ones({3}), 1e-2)) << factor;
  }
}

TEST(StiefelLBFGS, TakesEveryKindOfParameterAsOneProblem) {
  const at::Tensor stack = at::randn({20, 4, 2}, at::kDouble).requires_grad_();
  make_orthonormal(stack, OrthonormalOptions().stack(20));
  const at::Tensor scaled = at::randn({3, 7}, at::kDouble).requires_grad_();
  make_orthogonal(scaled);
  const at::Tensor frozen = tagged_parameter(4, 2).requires_grad_(false);
  const at::Tensor before = frozen.clone();
  const std::vector parameters{at::zeros({3}, at::kDouble).requires_grad_(),
                               stack,
                               scaled,
                               tagged_parameter(3, 3, at::kComplexDouble),
                               at::zeros({2}, at::kComplexDouble).requires_grad_(),
                               frozen};
  const std::vector targets{at::randn({3}, at::kDouble), at::randn_like(stack),
                            random_point(3, 7) * at::arange(1, 4).unsqueeze(1),
                            at::randn({3, 3}, at::kComplexDouble),
                            at::randn({2}, at::kComplexDouble)};
  minimize(parameters, [&] {
    at::Tensor sum = frozen.sum();
    for (size_t i = 0; i < targets.size(); ++i) {
      sum = sum + squared_distance(parameters[i], targets[i]);
    }
    return sum;
  });
  for (size_t i = 0; i < targets.size(); ++i) {
    const bool is_unit = is_tagged_orthonormal(parameters[i]);
    const auto polar = [&] {
      const auto [u, values, vh] = at::linalg_svd(targets[i], false);
      return u.matmul(vh);
    };
    EXPECT_THAT(parameters[i], IsNear(is_unit ? polar() : targets[i], 1e-8)) << i;
  }
  EXPECT_THAT(frozen, IsBitEqual(before));
}

TEST(StiefelLBFGS, OnAQuadraticItEndsInAboutAsManyIterationsAsConjugateGradients) {
  const at::Tensor x = at::ones({10}, at::kDouble).requires_grad_();
  const at::Tensor curvatures = at::logspace(0, 2, 10, 10, at::kDouble);
  EXPECT_LE(minimize({x}, [&] { return (curvatures * x * x).sum(); }).iterations, 20);
  EXPECT_LT(largest(x), 1e-10);
}

TEST(StiefelLBFGS, InLowerPrecisionItStopsAtRounding) {
  for (const auto& [type, error] : {std::pair(at::kFloat, 1e-4), {at::kBFloat16, 0.1}}) {
    const at::Tensor a = at::randn({40, 12}) * at::logspace(0, -1, 12);
    const at::Tensor truth = random_point(12, 3, at::kFloat);
    const at::Tensor x = tagged_parameter(12, 3, type);
    const LBFGSStatus status = minimize(
        {x}, [&] { return squared_distance(a.mm(x.to(at::kFloat)), a.mm(truth)) + 5; },
        LBFGSOptions().tolerance_grad(0).tolerance_change(0));
    EXPECT_EQ(name_of(status.stop), "rounding") << type;
    EXPECT_LT(status.evaluations, 500);
    EXPECT_THAT(x, IsNear(truth, error)) << type;
  }
}

TEST(StiefelLBFGS, StepsBackFromNaNAndRefusesItAtTheStart) {
  const at::Tensor x = at::full({1}, 0.3, at::kDouble).requires_grad_();
  int failures = 0;
  const auto loss = [&] {
    failures += x.item<double>() < 0 ? 1 : 0;
    return (100 * x - x.log()).sum();
  };
  minimize({x}, loss);
  EXPECT_GT(failures, 0);
  EXPECT_NEAR(x.item<double>(), 0.01, 1e-10);
  x.detach().fill_(-1);
  EXPECT_THROW(minimize({x}, loss), NonFiniteGradientError);
  EXPECT_EQ(x.item<double>(), -1);
}

TEST(StiefelLBFGS, SaysWhyItStoppedAndKeepsTheBestPoint) {
  const at::Tensor target = at::randn({9, 4}, at::kDouble) * at::arange(1, 5);
  const auto stop_of = [&](const LBFGSOptions& options) {
    const at::Tensor x = tagged_parameter(9, 4);
    StiefelLBFGS optimizer({x}, options);
    const auto loss = [&] { return squared_distance(x, target); };
    const auto before = loss().item<double>();
    EXPECT_EQ(optimizer.step(closure_of(optimizer, loss)).item<double>(), before);
    EXPECT_EQ(optimizer.status().loss, loss().item<double>());
    EXPECT_LE(optimizer.status().evaluations, options.max_eval().value_or(100));
    return name_of(optimizer.status().stop);
  };
  EXPECT_EQ(stop_of(LBFGSOptions().max_iter(2).max_eval(50)), "max_iter");
  EXPECT_EQ(stop_of(LBFGSOptions().max_eval(4)), "max_eval");
  EXPECT_EQ(stop_of(LBFGSOptions().tolerance_change(0.01)), "tolerance_change");

  const at::Tensor x = tagged_parameter(9, 4);
  const at::Tensor before = x.detach().clone();
  // The value rises where the gradient says that it falls.
  const auto wrong = [&] {
    return 2 * squared_distance(x.detach(), target) - squared_distance(x, target);
  };
  EXPECT_EQ(name_of(minimize({x}, wrong).stop), "no descent");
  int calls = 0;
  EXPECT_ERROR(minimize({x},
                        [&] {
                          TORCH_CHECK(++calls == 1, "enough");
                          return wrong();
                        }),
               "enough");
  EXPECT_THAT(x, IsBitEqual(before));
}

TEST(StiefelLBFGS, NeverTakesARandomLossForRounding) {
  for (int trial = 0; trial < 8; ++trial) {
    const at::Tensor x = tagged_parameter(5, 2);
    const at::Tensor inputs = at::randn({64, 5}, at::kDouble);
    const at::Tensor targets = at::randn({64, 2}, at::kDouble);
    const auto loss = [&] {
      return squared_distance(at::dropout(inputs, 0.2, true).mm(x), targets);
    };
    EXPECT_NE(name_of(minimize({x}, loss).stop), "rounding");
  }
}

TEST(StiefelLBFGS, ResumesBitForBitAndRefusesAnotherModelsState) {
  const at::Tensor a = at::randn({15, 15});
  const std::vector unbroken{tagged_parameter(15, 4, at::kFloat), at::ones({4}).requires_grad_()};
  const std::vector broken{copy_of(unbroken[0]), copy_of(unbroken[1])};
  const auto loss = [&](const std::vector<at::Tensor>& p) {
    return [&] { return (a.mm(p[0]) - p[1]).square().sum(); };
  };
  const auto options = LBFGSOptions().max_iter(3).history_size(5);
  StiefelLBFGS whole(unbroken, options);
  std::stringstream file;
  torch::save(StiefelLBFGS(broken, options), file);
  for (int step = 0; step < 10; ++step) {
    whole.step(closure_of(whole, loss(unbroken)));
    StiefelLBFGS part(broken);
    torch::load(part, file);
    part.step(closure_of(part, loss(broken)));
    torch::save(part, file = {});
    ASSERT_THAT(broken[0], IsBitEqual(unbroken[0])) << step;
    EXPECT_EQ(part.status().evaluations, whole.status().evaluations);
  }
  StiefelLBFGS other({tagged_parameter(4, 15)});
  EXPECT_ERROR(torch::load(other, file), "other shapes");
}

TEST(StiefelLBFGS, MistakesAreNamed) {
  const at::Tensor x = tagged_parameter(5, 2);
  const Loss loss = [&] { return x.sum(); };
  EXPECT_ERROR(StiefelLBFGS({x}).step(nullptr), "needs a closure");
  EXPECT_ERROR(StiefelLBFGS({x}).step(loss), "call backward()");
  EXPECT_ERROR(minimize({x}, loss, LBFGSOptions().line_search_fn("armijo")), "\"armijo\"");
  EXPECT_ERROR(minimize({x}, loss, LBFGSOptions().history_size(0)), "history_size");
  EXPECT_ERROR(minimize({x.detach().clone().requires_grad_()}, loss), "has no tag");
  x.detach().mul_(2);
  EXPECT_ERROR(minimize({x}, loss), "is not orthonormal");
}

} // namespace
