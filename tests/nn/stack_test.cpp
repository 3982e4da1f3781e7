#include "support/fixtures.h"

namespace {

TEST(Stack, LayersOfDifferentKindsComposeLikeTheirSources) {
  const RBM first(20, 15);
  const SparseAutoencoder second(15, 9);
  const LieAutoencoder third(9, 4);
  const at::Tensor x = Clusters().inputs;
  pretrain({first, second, third}, x, TrainOptions().epochs(1));
  const at::Tensor code = third->encode(second->encode(first->encode(x)));

  Stack autoencoder = make_autoencoder({first, second, third});
  EXPECT_THAT(autoencoder->encode(x), IsNear(code, 1e-5));
  EXPECT_THAT(autoencoder(x), IsNear(first->decode(second->decode(third->decode(code))), 1e-5));
  EXPECT_THAT(make_encoder({first, second, third})(x), IsNear(code, 1e-5));
  EXPECT_EQ(make_classifier({first, second, third}, 7)(x).sizes(), at::IntArrayRef({240, 7}));
}

TEST(Stack, TheHeadIsOrthonormalWhenAllBelowItAre) {
  const auto head_is_tagged = [](const Stack& stack) {
    return is_tagged_orthonormal(stack->layers().back()->weight);
  };
  EXPECT_TRUE(head_is_tagged(make_classifier({LieAutoencoder(8, 6)}, 3)));
  EXPECT_FALSE(head_is_tagged(make_classifier({LieAutoencoder(8, 6)}, 3, false)));
  EXPECT_FALSE(head_is_tagged(make_classifier({RBM(8, 6), LieAutoencoder(6, 4)}, 3)));
}

TEST(Stack, ACloneIsIndependentAndHasTheSameTags) {
  Stack stack = make_classifier({LieAutoencoder(8, 6), LieAutoencoder(6, 4)}, 3);
  untag_orthonormal(stack->layers()[1]->weight);
  Stack clone(std::dynamic_pointer_cast<StackImpl>(stack->clone()));
  expect_same_tensors(*clone, *stack);
  EXPECT_TRUE(is_tagged_orthonormal(clone->layers()[0]->weight));
  EXPECT_FALSE(is_tagged_orthonormal(clone->layers()[1]->weight));

  const at::Tensor x = at::rand({5, 8});
  const at::Tensor before = stack(x);
  for (const at::Tensor& parameter : clone->parameters()) {
    parameter.detach().zero_();
  }
  EXPECT_THAT(stack(x), IsBitEqual(before));
  EXPECT_THAT(clone(x), IsBitEqual(at::zeros({5, 3})));
}

TEST(Stack, LayersThatDoNotFitAreRefused) {
  EXPECT_ERROR(make_encoder({RBM(8, 6), RBM(5, 4)}), "layer 2 takes 5 inputs, but layer 1 gives 6");
  EXPECT_ERROR(make_encoder({}), "empty");
  EXPECT_ERROR(make_classifier({RBM(8, 6)}, 1), "classes");
  EXPECT_ERROR(Dense(DenseOptions(at::ones({3, 2}), at::ones({2}))), "bias must have shape [3]");
}

} // namespace
