#include "support/fixtures.h"

namespace {

LieAutoencoder double_lie_layer(const LieAutoencoderOptions& options) {
  LieAutoencoder layer(options);
  layer->to(at::kDouble);
  make_orthonormal(layer->weight);
  return layer;
}

TEST(LieAutoencoder, Equation12EqualsAutogradsGradient) {
  LieAutoencoder layer = double_lie_layer({12, 5});
  const at::Tensor batch = at::randn({9, 12}, at::kDouble).requires_grad_();
  layer->prepare(batch);
  const at::Tensor x = batch - layer->centre;
  const at::Tensor code = x.mm(layer->weight.t()).sigmoid();
  const at::Tensor literal = (x - code.logit().mm(layer->weight)).norm(2, 1).mean(); // eq. 7
  const auto expected = torch::autograd::grad({3 * literal}, {layer->weight, batch});

  const at::Tensor loss = layer->loss(batch);
  (3 * loss).backward();
  EXPECT_THAT(loss, IsNear(literal, 1e-12));
  EXPECT_THAT(layer->weight.grad(), IsNear(expected[0], 1e-12));
  EXPECT_THAT(batch.grad(), IsNear(expected[1], 1e-12));
}

TEST(LieAutoencoder, RowsThatItReconstructsExactlyGiveNoGradient) {
  for (const int64_t hidden : {4, 10}) {
    LieAutoencoder layer(10, hidden);
    const at::Tensor in_the_span = at::randn({3, hidden}).mm(layer->weight.detach());
    layer->loss(at::cat({at::zeros({1, 10}), in_the_span})).backward();
    EXPECT_THAT(layer->weight.grad(), IsBitEqual(at::zeros({hidden, 10})));
  }
}

TEST(LieAutoencoder, DecodeInvertsTheActivationAndSurvivesSaturation) {
  for (const Activation activation : {Activation::Sigmoid, Activation::Tanh}) {
    LieAutoencoder layer = double_lie_layer(LieAutoencoderOptions(12, 5).activation(activation));
    const at::Tensor batch = at::rand({30, 12}, at::kDouble);
    layer->prepare(batch);
    layer->calibrate(batch);
    EXPECT_THAT(layer->decode(layer->encode(batch)), IsNear(layer(batch), 1e-10));
    EXPECT_THAT(layer->decoder()(layer->encoder()(batch)), IsNear(layer(batch), 1e-10));
    EXPECT_TRUE(layer->decode(layer->encode(1e4 * batch)).isfinite().all().item<bool>());
  }
}

TEST(LieAutoencoder, CentreAndGainStandardiseThePreactivations) {
  LieAutoencoder layer(12, 5);
  const at::Tensor batch = 7 + 3 * at::randn({100, 12});
  layer->prepare(batch);
  layer->calibrate(batch);
  const at::Tensor preactivation = layer->encoder()->preactivation(batch);
  EXPECT_THAT(preactivation.mean(0), IsNear(at::zeros({5}), 1e-5));
  EXPECT_THAT(preactivation.std(0, false), IsNear(at::ones({5}), 1e-5));
}

TEST(LieAutoencoder, ThePapersFormIsEquation2) {
  LieAutoencoder layer(LieAutoencoderOptions(12, 5).centred(false).gain(false));
  const at::Tensor batch = at::rand({30, 12});
  pretrain({layer}, batch);
  EXPECT_THAT(layer->encoder()(batch), IsNear(batch.mm(layer->weight.t()).sigmoid(), 1e-6));
  EXPECT_FALSE(layer->encoder()->gain.defined());
}

TEST(LieAutoencoder, BadShapesAreRefused) {
  EXPECT_ERROR(LieAutoencoder(4, 0), "positive widths");
  EXPECT_ERROR(LieAutoencoder(4, 2)->loss(at::ones({3, 5})), "width 4, got shape [3, 5]");
  EXPECT_ERROR(LieAutoencoder(4, 2)->loss(at::ones({0, 4})), "one or more rows");
  EXPECT_ERROR(LieAutoencoder(4, 2)->encode(at::ones({3, 4}, at::kDouble)), "got Double input");
}

TEST(SparseAutoencoder, ThePenaltyPullsActivityToItsTarget) {
  const Clusters data;
  const auto activity = [&](double penalty) {
    SparseAutoencoder layer(SparseAutoencoderOptions(20, 30).sparsity(0.1).penalty(penalty));
    const History history = pretrain({layer}, data.inputs, TrainOptions().epochs(60).lr(0.03));
    EXPECT_LT(history.epochs.back().loss, history.epochs.front().loss / 3);
    return layer->encode(data.inputs).mean().item<double>();
  };
  EXPECT_NEAR(activity(1), 0.1, 0.02);
  EXPECT_GT(activity(0), 0.25);
}

TEST(LieAutoencoder, AWiderLayerKeepsDistancesAndLosesNothing) {
  LieAutoencoder layer(LieAutoencoderOptions(4, 9).gain(false).activation(Activation::Identity));
  const at::Tensor x = at::rand({30, 4});
  const at::Tensor before = layer->weight.detach().clone();
  pretrain({layer}, x);
  EXPECT_THAT(layer->weight, IsNear(before, 1e-6));
  EXPECT_THAT(at::pdist(layer->encode(x)), IsNear(at::pdist(x), 1e-5));
  EXPECT_THAT(layer->decode(layer->encode(x)), IsNear(x, 1e-5));
}

} // namespace
