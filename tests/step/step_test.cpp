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
  std::tie(rule.lr, rule.betas, rule.eps) = std::tuple(0.01, std::tuple(0.9, 0.999), 1e-8);
  EXPECT_THAT(rule.state_names(), testing::ElementsAre("exp_avg", "exp_avg_sq"));
  Weight weight{tagged.detach().clone(), {}, {1}, &rule, {{}, {}}, 0, {}};
  for (int step = 0; step < 3; ++step) {
    weight.gradient = at::randn_like(tagged);
    Workspace workspace;
    Step({&weight, 1}, workspace).take();
    step_with(optimizer, weight.gradient);
  }
  EXPECT_THAT(weight.value, IsBitEqual(tagged));
  EXPECT_EQ(weight.age, 3);
}

} // namespace
