#include "support/fixtures.h"
#include "support/processors.h"

#include <torch/serialize.h>

namespace {

// The vectors of `weight` as columns: in a square one, its rows.
at::Tensor vectors_of(const at::Tensor& weight) {
  return exact(weight.size(-2) <= weight.size(-1) ? weight.mT() : weight);
}

at::Tensor directions_of(const at::Tensor& weight) {
  return vectors_of(weight) / vectors_of(weight).norm(2, -2, true);
}

at::Tensor orthogonal_parameter(at::IntArrayRef sizes, at::ScalarType type = at::kDouble) {
  at::Tensor weight = at::randn(sizes, type);
  weight.mul_(at::rand({sizes[sizes.size() - 2], 1}) + 0.2).mul_(at::rand({sizes.back()}) + 0.2);
  make_orthogonal(weight.requires_grad_(),
                  OrthonormalOptions().stack(sizes.size() == 3 ? sizes[0] : 1));
  return weight;
}

// The part of `g` that keeps the columns of `w` orthogonal: what least squares leaves of it, after
// fitting the gradients of all their inner products.
at::Tensor projection_by_least_squares(const at::Tensor& w, const at::Tensor& g) {
  const auto flat = [](const at::Tensor& t) {
    return (t.is_complex() ? at::view_as_real(t.contiguous()) : t).flatten();
  };
  const at::Tensor point = w.clone().requires_grad_();
  const at::Tensor products = flat(point.mH().mm(point).triu(1));
  std::vector<at::Tensor> normals;
  for (const at::Tensor& product : products.unbind()) {
    normals.push_back(flat(torch::autograd::grad({product}, {point}, {}, true)[0]));
  }
  const at::Tensor basis = at::stack(normals, 1);
  const at::Tensor rest = flat(g) - basis.mv(at::linalg_pinv(basis, 1e-12).mv(flat(g)));
  return (g.is_complex() ? at::view_as_complex(rest.view({-1, 2})) : rest).view(g.sizes());
}

class Lengths : public OnEachProcessor {};

TEST_P(Lengths, ASmallStepOfSGDIsTheFreeStepProjected) {
  for (const auto type : {at::kDouble, at::kComplexDouble}) {
    for (const auto& [rows, columns] : {std::pair(3, 9), {9, 3}, {5, 5}, {5, 6}, {1, 4}, {1, 1}}) {
      for (const double momentum : {0.0, 0.9}) {
        const at::Tensor weight = orthogonal_parameter({rows, columns}, type);
        const at::Tensor start = vectors_of(weight).clone();
        const at::Tensor gradient = at::randn_like(weight);
        StiefelSGD optimizer({weight},
                             torch::optim::SGDOptions(1e-8).momentum(momentum).weight_decay(0.3));
        step_with(optimizer, gradient);
        EXPECT_THAT(
            (start - vectors_of(weight)) / 1e-8,
            IsNear(projection_by_least_squares(start, vectors_of(gradient) + 0.3 * start), 1e-4))
            << type << weight.sizes() << momentum;
      }
    }
  }
}

TEST_P(Lengths, VectorsStayOrthogonalAtAnyRateAndStacksStepAsTheirMatrices) {
  for (const auto& sizes : {std::vector<int64_t>{20, 3, 7},
                            {20, 7, 3},
                            {17, 4, 4},
                            {2, 70, 300},
                            {2, 300, 70},
                            {2, 60, 60},
                            {18, 1, 5}}) {
    for (const double lr : {1e-3, 0.1, 1e3}) {
      const at::Tensor stacked = orthogonal_parameter(sizes, at::kFloat);
      const at::Tensor alone = stacked[1].detach().clone();
      make_orthogonal(alone);
      StiefelAdam optimizer({stacked, alone}, torch::optim::AdamOptions(lr).eps(0.1));
      for (int step = 0; step < (lr < 1 ? 3 : 1); ++step) {
        const at::Tensor gradient = at::randn_like(stacked);
        alone.mutable_grad() = gradient[1];
        step_with(optimizer, gradient);
      }
      EXPECT_THAT(directions_of(stacked), IsOrthonormal(5e-6)) << stacked.sizes() << lr;
      EXPECT_THAT(stacked[1], IsNear(alone, 2e-4 * largest(alone))) << stacked.sizes() << lr;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, Lengths, OnEachProcessor::all(), OnEachProcessor::name);

TEST(MakeOrthogonal, KeepsTheLengthsAndLeavesAnOrthogonalWeightAsItIs) {
  for (const auto& [rows, columns] : {std::pair(4, 9), {9, 4}, {6, 6}}) {
    const at::Tensor weight = at::randn({rows, columns});
    const at::Tensor lengths = vectors_of(weight).norm(2, 0);
    make_orthogonal(weight);
    EXPECT_THAT(vectors_of(weight).norm(2, 0), IsNear(lengths, 1e-5));
    EXPECT_THAT(directions_of(weight), IsOrthonormal(2e-6));
    EXPECT_LT(orthogonality_error(weight), 2e-6);
    const at::Tensor before = weight.clone();
    make_orthogonal(weight);
    EXPECT_THAT(weight, IsBitEqual(before));
    EXPECT_TRUE(is_tagged_orthogonal(weight) && !is_tagged_orthonormal(weight));
    make_orthonormal(weight);
    EXPECT_THAT(weight, IsOrthonormal(2e-6));
  }
}

template <typename Optimizer, typename Options>
void expect_to_reach_a_target(const Options& options) {
  for (const auto type : {at::kFloat, at::kComplexFloat, at::kBFloat16, at::kHalf}) {
    const at::Tensor target = (random_point(3, 8, c10::isComplexType(type) ? type : at::kFloat) *
                               at::tensor({0.3F, 1.F, 2.F}).unsqueeze(1))
                                  .to(type);
    const at::Tensor weight = orthogonal_parameter({3, 8}, type);
    auto optimizer = std::make_unique<Optimizer>(std::vector{weight}, options);
    for (int step = 0; step < 300; ++step) {
      optimizer->param_groups()[0].options().set_lr(options.lr() * (1 - (step / 300.0)));
      step_with(*optimizer, (weight - target).detach());
    }
    EXPECT_THAT(weight, IsNear(target, 0.03)) << type;
  }
}

TEST(MakeOrthogonal, EveryOptimizerLearnsLengthsAndDirectionsInEveryType) {
  using namespace torch::optim;
  expect_to_reach_a_target<StiefelSGD>(SGDOptions(0.1).momentum(0.5).nesterov(true));
  expect_to_reach_a_target<StiefelAdam>(AdamOptions(0.05).amsgrad(true));
  expect_to_reach_a_target<StiefelAdamW>(AdamWOptions(0.05).weight_decay(0));
  expect_to_reach_a_target<StiefelRMSprop>(RMSpropOptions(0.02).centered(true));
  expect_to_reach_a_target<StiefelAdagrad>(AdagradOptions(0.3));
}

TEST(MakeOrthogonal, AdamWShrinksLengthsAsItWouldAFreeWeightButNeverToNothing) {
  for (const auto type : {at::kDouble, at::kFloat, at::kHalf}) {
    const at::Tensor weight = orthogonal_parameter({4, 6}, type);
    const at::Tensor start = weight.detach().clone();
    StiefelAdamW optimizer({weight}, torch::optim::AdamWOptions(0.5).weight_decay(1.5));
    step_with(optimizer, at::zeros_like(weight));
    EXPECT_THAT(weight, IsNear(0.25 * start, type == at::kHalf ? 1e-3 : 1e-6));
    for (int step = 0; step < 200; ++step) {
      optimizer.zero_grad();
      (0 * weight).sum().backward();
      optimizer.step();
    }
    EXPECT_THAT(directions_of(weight), IsNear(directions_of(start), 0.01)) << type;
    step_with(optimizer, at::ones_like(weight));
    EXPECT_GT(largest(weight), 0.1);
  }
}

TEST(MakeOrthogonal, AZeroVectorIsRefusedButAPaddingRowStaysZero) {
  const at::Tensor wide = at::randn({4, 9}).index_fill_(0, at::tensor({int64_t{2}}), 0);
  const at::Tensor before = wide.clone();
  EXPECT_ERROR(make_orthogonal(wide), "row 2 of the weight of shape [4, 9] has length 0");
  EXPECT_THAT(wide, IsBitEqual(before));

  const at::Tensor table = at::randn({30, 4}).index_fill_(0, at::tensor({int64_t{0}}), 0);
  make_orthogonal(table);
  StiefelAdam optimizer({table}, 0.1);
  step_with(optimizer, at::randn({30, 4}).index_fill_(0, at::tensor({int64_t{0}}), 0));
  EXPECT_EQ(largest(table[0]), 0);
}

TEST(MakeOrthogonal, ALostTagOrAStockOptimizerIsAnErrorButAScaledOrthogonalStartIsNot) {
  const at::Tensor weight = orthogonal_parameter({3, 5, 8}, at::kFloat);
  StiefelSGD of_clone({orthogonal_parameter({5, 8}, at::kFloat).detach().clone()}, 0.1);
  EXPECT_ERROR(step_with(of_clone, at::ones({5, 8})),
               "call make_orthogonal or copy_orthonormal_tags");
  StiefelSGD of_gain({2 * random_point(5, 8, at::kFloat), weight}, 0.1);
  EXPECT_NO_THROW(step_with(of_gain, at::ones({5, 8})));

  torch::optim::Adam stock({weight}, 0.3);
  weight.sum().backward();
  stock.step();
  EXPECT_ERROR(weight.sum().backward(), "call make_orthogonal again");
}

TEST(MakeOrthonormal, TheDeterminantIsTheUsersChoiceAtTheLeastCost) {
  for (const int64_t sign : {1, -1}) {
    const at::Tensor start = at::randn({12, 4, 4}, at::kDouble);
    const at::Tensor weight = start.clone();
    make_orthonormal(weight, OrthonormalOptions().stack(12).determinant(sign));
    EXPECT_THAT(weight.det(), IsNear(at::full({12}, sign), 1e-12));
    // Kabsch: the largest trace gives up only the least singular value.
    const at::Tensor values = at::linalg_svdvals(start);
    const at::Tensor best = values.sum(1) - values.select(1, -1) * (1 - sign * start.det().sign());
    EXPECT_THAT((weight * start).sum({1, 2}), IsNear(best, 1e-10));
    make_orthogonal(weight, OrthonormalOptions().determinant(-sign));
    EXPECT_THAT(weight.det(), IsNear(at::full({12}, -sign), 1e-12));
  }
  const at::Tensor tall = at::randn({5, 3});
  EXPECT_ERROR(make_orthonormal(tall, OrthonormalOptions().determinant(1)), "real square");
  EXPECT_ERROR(make_orthonormal(tall, OrthonormalOptions().determinant(0)), "1 or -1, got 0");
}

} // namespace
