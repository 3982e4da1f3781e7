#include "step/adam_rule.h"
#include "step/step.h"
#include "support/fixtures.h"

namespace {

using liestack::detail::Step;
using liestack::detail::Weight;
using liestack::detail::Workspace;

TEST(Step, WithoutAnyOptimizerOrTagItGivesTheOptimizersBits) {
  const at::Tensor tagged = tagged_parameter(9, 30, at::kFloat);
  StiefelAdam optimizer({tagged}, 0.01);
  liestack::detail::AdamRule rule;
  std::tie(rule.lr, rule.beta1, rule.beta2, rule.eps) = std::tuple(0.01, 0.9, 0.999, 1e-8);
  EXPECT_THAT(rule.state_names(), testing::ElementsAre("exp_avg", "exp_avg_sq"));
  Weight weight{tagged.detach().clone(), {}, 1, &rule, {{}, {}}, 0, {}};
  for (int step = 0; step < 3; ++step) {
    weight.gradient = at::randn_like(tagged);
    Workspace workspace;
    Step({&weight, 1}, workspace).take();
    step_with(optimizer, weight.gradient);
  }
  EXPECT_THAT(weight.value, IsBitEqual(tagged));
  EXPECT_EQ(weight.age, 3);
}

TEST(Step, ARuleOfAFewLinesRunsOnEveryBackend) {
  struct Adagrad : liestack::detail::Rule {
    [[nodiscard]] std::vector<std::string_view> state_names() const override { return {"sum"}; }
    [[nodiscard]] liestack::detail::Move move(
        liestack::detail::Backend& backend,
        const liestack::detail::RuleInput& input) const override {
      const at::Tensor tangent = tangent_gradient(backend, input);
      const at::Tensor direction = backend.empty_like(tangent);
      backend.add_squares(input.state[0], 1, 1, tangent);
      backend.divide_by_root(direction, tangent, input.state[0], 0.1);
      return {input.x, direction, -0.01};
    }
  } const rule;
  for (const auto& [count, type] :
       {std::pair(1, at::kDouble), {20, at::kDouble}, {1, at::kComplexDouble}}) {
    const at::Tensor x = std::get<0>(at::linalg_qr(at::randn({count, 6, 3}, type)));
    Weight weight{
        x.clone().squeeze(0), at::randn_like(x).squeeze(0), count, &rule, {at::Tensor()}, 0, {}};
    Workspace workspace;
    Step({&weight, 1}, workspace).take();
    const at::Tensor tangent = dense_projection(x, weight.gradient);
    const at::Tensor pairs = x.is_complex() ? at::view_as_real(tangent) : tangent;
    pairs.div_(pairs.abs() + 0.1);
    EXPECT_THAT(weight.value,
                IsNear(dense_geodesic(x, -0.01 * dense_projection(x, tangent)).squeeze(0), 1e-13));
  }
}

} // namespace
