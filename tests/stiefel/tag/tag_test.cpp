#include "support/fixtures.h"

#include <torch/nn/modules/linear.h>
#include <torch/serialize.h>

namespace {

TEST(Tag, AnOrthonormalWeightIsLeftBitForBit) {
  for (const auto type : {at::kFloat, at::kDouble, at::kBFloat16, at::kHalf, at::kComplexFloat}) {
    const at::Tensor weight = random_point(20, 50, type);
    const at::Tensor before = weight.clone();
    EXPECT_FALSE(is_tagged_orthonormal(weight));
    make_orthonormal(weight);
    EXPECT_TRUE(is_tagged_orthonormal(weight));
    EXPECT_THAT(weight, IsBitEqual(before));
  }
}

TEST(Tag, ZerosAndDeficientRankBecomeOrthonormal) {
  for (const at::Tensor& weight : {at::zeros({5, 9}), at::ones({9, 5}), at::zeros({4, 4})}) {
    make_orthonormal(weight);
    EXPECT_THAT(weight, IsOrthonormal(1e-6));
  }
}

TEST(Tag, WhatIsNoMatrixIsRefused) {
  const at::Tensor unset = at::full({3, 2}, NAN);
  EXPECT_ERROR(make_orthonormal(unset), "NaN");
  EXPECT_ERROR(make_orthonormal(at::ones({3, 2}, at::kLong)), "Long");
  EXPECT_ERROR(make_orthonormal(at::ones({3})), "[3]");
  EXPECT_ERROR(make_orthonormal(at::ones({0, 3})), "[0, 3]");
  EXPECT_ERROR(make_orthonormal(at::ones({1, 3, 4}), OrthonormalOptions().stack(1)), "as one row");
  EXPECT_ERROR(make_orthonormal(at::Tensor()), "undefined");
  EXPECT_ERROR(make_orthonormal(at::ones({6, 3}), OrthonormalOptions().stack(4)), "got 4");
  EXPECT_ERROR(make_orthonormal(at::ones({6, 3}).requires_grad_().slice(0, 3)), "parameter itself");
}

TEST(Tag, AConvolutionGetsOrthonormalFilters) {
  const at::Tensor weight = at::randn({40, 20, 3, 3});
  make_orthonormal(weight);
  EXPECT_THAT(weight.view({40, 180}), IsOrthonormal(1e-6));
}

TEST(Tag, AStackIsConstrainedMatrixByMatrix) {
  for (const at::Tensor& weight : {at::randn({4, 3, 8}), at::randn({12, 8})}) {
    make_orthonormal(weight, OrthonormalOptions().stack(4));
    EXPECT_THAT(weight.view({4, 3, 8}), IsOrthonormal(1e-6));
    EXPECT_THAT(weight.view({12, 8}), testing::Not(IsOrthonormal(0.1)));
    EXPECT_LT(orthogonality_error(weight), 1e-6);
  }
}

TEST(Tag, TheErrorIsTheLargestEntryOfTheGramMatrixLessTheIdentity) {
  EXPECT_NEAR(orthogonality_error(2 * random_point(3, 7)), 3, 1e-12);
}

TEST(Tag, ItSurvivesCastsLoadsAndFreezing) {
  torch::nn::Linear layer(6, 3);
  make_orthonormal(layer->weight);
  layer->to(at::kDouble);
  std::stringstream file;
  torch::save(layer, file);
  torch::load(layer, file);
  layer->weight.requires_grad_(false);
  EXPECT_TRUE(is_tagged_orthonormal(layer->weight));
}

TEST(Tag, ItCanBeCarriedToACloneAndRemoved) {
  const torch::nn::Linear layer(6, 4);
  make_orthonormal(layer->weight, OrthonormalOptions().stack(2));
  const auto clone = layer->clone();
  EXPECT_FALSE(is_tagged_orthonormal(clone->parameters()[0]));
  copy_orthonormal_tags(layer->parameters(), clone->parameters());
  EXPECT_TRUE(is_tagged_orthonormal(clone->parameters()[0]));
  EXPECT_FALSE(is_tagged_orthonormal(clone->parameters()[1]));
  EXPECT_LT(orthogonality_error(clone->parameters()[0]), 1e-6);
  untag_orthonormal(layer->weight);
  EXPECT_FALSE(is_tagged_orthonormal(layer->weight));
  EXPECT_ERROR(copy_orthonormal_tags(layer->parameters(), torch::nn::Linear(2, 2)->parameters()),
               "shape");
}

} // namespace
