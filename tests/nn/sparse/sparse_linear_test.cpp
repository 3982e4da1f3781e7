#include "nn/sparse/sparse_linear.h"

#include "support/fixtures.h"

namespace {

TEST(SparseLinear, HasTheDenseProductsValueAndGradient) {
  const at::Tensor features = at::randn({40, 1500}) * at::rand({40, 1500}).lt(0.005);
  const at::Tensor weight = at::randn({17, 1500}).requires_grad_();
  for (const at::Tensor& centre : {at::rand({1500}) / 100, at::Tensor()}) {
    const at::Tensor ours = liestack::detail::sparse_linear(features, centre, weight);
    const at::Tensor dense = at::linear(centre.defined() ? features - centre : features, weight);
    const auto gradient = [&](const at::Tensor& of) {
      return torch::autograd::grad({of.sin().sum()}, {weight})[0];
    };
    EXPECT_THAT(ours, IsNear(dense, 2e-5));
    EXPECT_THAT(gradient(ours), IsNear(gradient(dense), 1e-4));
  }
  EXPECT_FALSE(liestack::detail::sparse_linear(features + 1, {}, weight).defined());
  EXPECT_FALSE(liestack::detail::sparse_linear(features, at::full({1500}, 1e6), weight).defined());
}

} // namespace
