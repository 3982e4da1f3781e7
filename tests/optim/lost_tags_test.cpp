// An untagged matrix is refused on evidence that it had a tag, and on nothing else.
#include "support/fixtures.h"

#include <torch/nn/init.h>
#include <torch/nn/modules/linear.h>
#include <torch/serialize.h>

namespace {

void step_once(const std::vector<at::Tensor>& parameters) {
  for (const at::Tensor& parameter : parameters) {
    parameter.mutable_grad() = at::randn_like(parameter);
  }
  StiefelSGD(parameters, 0.1).step();
}

// The values of a trained weight whose tag, like the weight itself, is gone.
at::Tensor reloaded(at::IntArrayRef sizes, int64_t stack, bool has_lengths, at::ScalarType type) {
  const at::Tensor weight = at::randn(sizes, type);
  const auto options = OrthonormalOptions().stack(stack);
  has_lengths ? make_orthogonal(weight, options) : make_orthonormal(weight, options);
  step_once({weight});
  return weight.clone();
}

TEST(LostTags, TheCloneOfATaggedModelIsRefusedUntilEitherMend) {
  for (const int64_t count : {1, 4}) {
    const torch::nn::Linear layer(8, 12);
    make_orthonormal(layer->weight, OrthonormalOptions().stack(count));
    for (const bool keeps : {true, false}) {
      std::vector<at::Tensor> cloned = layer->clone()->parameters();
      StiefelSGD optimizer({tagged_parameter(3, 2), cloned[0], cloned[1]}, 0.1);
      cloned[0].mutable_grad() = at::randn_like(cloned[0]);
      for (const char* said : {"(group 0, index 1) has no tag, but it is a copy",
                               "copy_orthonormal_tags", "untag_orthonormal"}) {
        EXPECT_ERROR(optimizer.step(), said);
      }
      EXPECT_THAT(cloned[0], IsBitEqual(layer->weight));
      keeps ? copy_orthonormal_tags(layer->parameters(), cloned) : untag_orthonormal(cloned[0]);
      optimizer.step();
      EXPECT_EQ(orthogonality_error(cloned[0]) < 1e-6, keeps);
    }
  }
}

TEST(LostTags, ACopyIsKnownInAnyTypeBesideOtherTaggedWeights) {
  const at::Tensor original = at::randn({2, 30});
  make_orthogonal(original);
  for (const at::ScalarType type : {at::kHalf, at::kBFloat16, at::kDouble}) {
    EXPECT_ERROR(step_once({tagged_parameter(3, 2), original.to(type)}), "call make_orthogonal");
    EXPECT_ERROR(step_once({original, original.to(type).to(at::kFloat)}), "is a copy");
  }
}

TEST(LostTags, AReloadedModelIsRefusedInAnyTypeAndAfterAnyCast) {
  for (const at::ScalarType type : {at::kFloat, at::kDouble, at::kHalf, at::kBFloat16}) {
    for (const bool has_lengths : {false, true}) {
      for (const auto& [sizes, stack] :
           std::vector<std::pair<std::vector<int64_t>, int64_t>>{{{30, 700}, 1},
                                                                 {{2, 784}, 1},
                                                                 {{9, 4}, 1},
                                                                 {{6, 6}, 1},
                                                                 {{12, 8}, 3},
                                                                 {{5, 3, 3, 3}, 1}}) {
        const at::Tensor values = reloaded(sizes, stack, has_lengths, type);
        for (const at::ScalarType cast : {type, at::kDouble, at::kBFloat16}) {
          EXPECT_ERROR(step_once({at::randn({3}), values.to(cast)}),
                       "no parameter of the optimizer")
              << type << " as " << cast << values.sizes() << has_lengths;
        }
      }
    }
  }
}

TEST(LostTags, TheStateOfATaggedWeightTellsWhereNothingElseDoes) {
  std::stringstream file;
  const at::Tensor values = [&] {
    const at::Tensor weight = tagged_parameter(6, 3);
    torch::save(StiefelSGD({tagged_parameter(3, 2), weight}, 0.1), file);
    return weight.detach().clone();
  }();
  StiefelSGD optimizer({tagged_parameter(3, 2), values}, 0.1);
  values.mutable_grad() = at::zeros_like(values);
  optimizer.step();
  torch::load(optimizer, file);
  EXPECT_ERROR(optimizer.step(), "the loaded state is that of a tagged weight");
  untag_orthonormal(values);
  optimizer.step();
}

TEST(LostTags, OrdinaryStartsTrainBesideTaggedWeights) {
  using namespace torch::nn::init;
  const at::Tensor tagged_eye = at::eye(5);
  make_orthonormal(tagged_eye);
  const at::Tensor filters = at::empty({4, 4, 3, 3});
  const std::vector starts{orthogonal_(at::empty({1, 64})),
                           orthogonal_(at::empty({4, 64})),
                           orthogonal_(at::empty({5, 5}), 1.4),
                           at::eye(5),
                           dirac_(filters),
                           random_point(30, 700, at::kBFloat16)};
  for (const at::Tensor& start : starts) {
    const at::Tensor free = start.clone();
    step_once({tagged_parameter(3, 2), free});
    EXPECT_THAT(free, IsNear(start - (0.1 * free.grad()), 0.01));
  }
}

TEST(LostTags, WithoutAnyTagOnlyAnOrthogonalMatrixIsRefused) {
  const at::Tensor rows = at::randn({6, 9});
  step_once(
      {at::ones({1, 1}), at::ones({5, 1, 1}), rows / rows.norm(2, 1, true), at::zeros({4, 4})});
  std::vector<at::Tensor> heads(60); // By chance, a few are as orthogonal as bfloat16 can be.
  std::ranges::generate(heads, [] { return (at::randn({2, 25088}) / 100).to(at::kBFloat16); });
  step_once(heads);
  torch::nn::Linear layer(6, 4);
  torch::nn::init::orthogonal_(layer->weight);
  EXPECT_ERROR(step_once(layer->parameters()), "has no tag");
  untag_orthonormal(*layer);
  step_once(layer->parameters());
}

} // namespace
