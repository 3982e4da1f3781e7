#include "data/dataset.h"
#include "support/fixtures.h"

namespace {

double pca_loss(const at::Tensor& data, int64_t components) {
  const at::Tensor x = data - data.mean(0);
  const at::Tensor axes =
      std::get<1>(at::linalg_eigh(exact(x.t().mm(x)))).slice(1, -components).to(x);
  return (x.mm(axes).mm(axes.t()) - x).norm(2, 1).mean().item<double>();
}

TEST(Pretrain, GeodesicDescentComesWithin1PercentOfPCAOnMNIST) {
  const at::Tensor images =
      mnist::load_split(mnist::find_files(MNIST_DIRECTORY, "", "train")).images;
  const double target = pca_loss(images, 64);
  for (const bool from_eigenvectors : {false, true}) {
    LieAutoencoder layer(784, 64);
    ASSERT_GT(layer->loss(images).item<double>(), 2 * target);
    const History history = pretrain({layer}, images, TrainOptions().automatic(from_eigenvectors));
    EXPECT_EQ(history.plans.at(0).from_eigenvectors, from_eigenvectors);
    EXPECT_NEAR(layer->loss(images).item<double>() / target, 1, 0.01) << from_eigenvectors;
    EXPECT_THAT(layer->weight, IsOrthonormal(5e-6));
  }
}

TEST(Pretrain, TheLieDefaultsSuitDataOfAnyScale) {
  const at::Tensor data = at::randn({20'000, 20}) * at::logspace(0, -1, 20);
  for (const double scale : {1e-3, 1.0, 255.0}) {
    LieAutoencoder layer(LieAutoencoderOptions(20, 5).scaled(false));
    pretrain({layer}, scale * data);
    EXPECT_NEAR(layer->loss(scale * data).item<double>() / pca_loss(scale * data, 5), 1, 0.01)
        << scale;
  }
}

TEST(Pretrain, TheLieDefaultsFindFaintAxesBesideStrongOnes) {
  const at::Tensor data =
      (at::randn({600, 12}, at::kDouble) * at::logspace(3, -3, 12)).mm(random_point(12, 12));
  LieAutoencoder layer(LieAutoencoderOptions(12, 8).scaled(false));
  layer->to(at::kDouble);
  pretrain({layer}, data);
  EXPECT_LT(layer->loss(data).item<double>(), 1.02 * pca_loss(data, 8));
}

TEST(Pretrain, OrderedComponentsAreThePrincipalAxesWithinTheSubspace) {
  const at::Tensor data = at::randn({500, 6}, at::kDouble).mm(at::randn({6, 6}, at::kDouble));
  for (const int64_t hidden : {3, 6}) {
    LieAutoencoder layer(LieAutoencoderOptions(6, hidden).activation(Activation::Identity));
    layer->to(at::kDouble);
    pretrain({layer}, data);
    const at::Tensor before = layer(data);
    const at::Tensor variances = order_components(layer, data);
    EXPECT_THAT(layer(data), IsNear(before, 1e-6));
    const at::Tensor codes = layer->encode(data) / layer->gain;
    EXPECT_THAT(codes.t().mm(codes) / 500, IsNear(variances.diag(), 1e-8));
    EXPECT_TRUE(variances.diff().le(0).all().item<bool>());
    EXPECT_THAT(layer->weight.amax(1), IsBitEqual(layer->weight.abs().amax(1)));
  }
}

TEST(Pretrain, PlainDescentOnSmallBatchesTakesTheLowRankStepToTheSamePlace) {
  struct Counting : LieAutoencoderImpl {
    explicit Counting(bool fast) : LieAutoencoderImpl(40, 20), fast(fast) {}
    std::optional<ResidualGradient> residual_gradient(const at::Tensor& batch) const override {
      return fast ? LieAutoencoderImpl::residual_gradient(batch) : std::nullopt;
    }
    at::Tensor objective(const at::Tensor& batch, const Noise& noise) override {
      ++general_steps;
      return LieAutoencoderImpl::objective(batch, noise);
    }
    bool fast;
    int general_steps = 0;
  };
  const at::Tensor data = at::randn({41, 40}, at::kDouble);
  const auto trained = [&](bool fast) {
    seed_torch(1);
    torch::nn::ModuleHolder<Counting> layer(fast);
    layer->to(at::kDouble);
    make_orthonormal(layer->weight);
    pretrain({layer}, data, TrainOptions().momentum(0).batch_size(4).epochs(1).lr(0.05));
    EXPECT_EQ(layer->general_steps, fast ? 0 : 11);
    return layer->weight;
  };
  EXPECT_THAT(trained(true), IsNear(trained(false), 1e-11));
}

TEST(Pretrain, AnRbmsFusedStepIsThatOfTorchsSGD) {
  struct Derived : RBMImpl { // It might change the objective, so it goes through autograd.
    using RBMImpl::RBMImpl;
  };
  const at::Tensor data = Clusters(240, 20, 3, at::kDouble).inputs;
  for (const auto& [momentum, batch] : {std::pair(0.0, 10), {0.9, 10}, {0.9, 100}}) {
    for (const bool centred : {false, true}) {
      const auto trained = [&, momentum = momentum,
                            batch = batch]<typename Impl>(std::type_identity<Impl>) {
        seed_torch(1);
        torch::nn::ModuleHolder<Impl> layer(RBMOptions(20, 9).k(2).centred(centred));
        layer->to(at::kDouble);
        const auto options = TrainOptions().epochs(2).momentum(momentum).batch_size(batch);
        pretrain({layer}, data, TrainOptions(options).weight_decay(centred ? 0 : 0.1));
        return layer.ptr();
      };
      expect_same_tensors(*trained(std::type_identity<RBMImpl>()),
                          *trained(std::type_identity<Derived>()), 1e-12);
    }
  }
}

TEST(Pretrain, ACentredRbmsWeightDecaysWithoutMovingItsCentredBiases) {
  const at::Tensor data = Clusters(240, 20, 3, at::kDouble).inputs;
  const auto after_one_step = [&](double decay) {
    seed_torch(1);
    RBM rbm(RBMOptions(20, 9).centred(true));
    rbm->to(at::kDouble);
    pretrain({rbm}, data, TrainOptions().max_steps(1).lr(0.1).weight_decay(decay));
    return std::tuple(rbm->weight, rbm->visible_bias.addmv(rbm->weight.t(), rbm->hidden_offset),
                      rbm->hidden_bias.addmv(rbm->weight, rbm->visible_offset));
  };
  const auto [weight, visible, hidden] = after_one_step(0);
  const auto [decayed, visible_then, hidden_then] = after_one_step(5);
  EXPECT_THAT(decayed, testing::Not(IsNear(weight, 1e-3)));
  EXPECT_THAT(visible_then, IsNear(visible, 1e-12));
  EXPECT_THAT(hidden_then, IsNear(hidden, 1e-12));
}

TEST(Pretrain, EachLayerLearnsFromTheCodesOfThoseBelow) {
  const at::Tensor data = Clusters().inputs;
  LieAutoencoder first(20, 10);
  LieAutoencoder second(10, 4);
  const History history = pretrain({first, second}, data, TrainOptions().epochs(2));
  EXPECT_THAT(second->centre, IsNear(first->encode(data).mean(0), 1e-6));
  ASSERT_EQ(history.epochs.size(), 4U);
  EXPECT_EQ(history.epochs[2].layer, 2);
}

TEST(Pretrain, StopsAtAStepLimitALossThresholdOrOnRequest) {
  const at::Tensor data = Clusters().inputs;
  int steps = 0;
  int stop_at = 0;
  const auto run = [&](TrainOptions options) {
    steps = 0;
    return pretrain({LieAutoencoder(20, 4)}, data,
                    options.automatic(false).epochs(50).batch_size(60).on_progress(
                        [&](Progress& progress) { progress.stop = ++steps == stop_at; }));
  };
  EXPECT_FALSE(run(TrainOptions().max_steps(7)).stopped);
  EXPECT_EQ(steps, 7);

  const History history = run(TrainOptions().loss_threshold(0.4));
  ASSERT_GE(history.epochs.size(), 2U);
  EXPECT_LE(history.epochs.back().loss, 0.4);
  EXPECT_GT(history.epochs.rbegin()[1].loss, 0.4);

  stop_at = 5;
  EXPECT_TRUE(run({}).stopped);
  EXPECT_EQ(steps, 5);
}

TEST(Pretrain, AnEpochsLossWeighsEveryRowAlike) {
  const at::Tensor data = Clusters(101).inputs;
  LieAutoencoder layer(20, 4);
  const History history = pretrain({layer}, data, TrainOptions().epochs(1).batch_size(100).lr(0));
  EXPECT_NEAR(history.epochs.at(0).loss, layer->loss(data).item<double>(), 1e-5);
}

TEST(Pretrain, DivergenceNamesTheLayerTheEpochAndTheStep) {
  RBM linear(RBMOptions(10, 5).visible_units(Units::Gaussian).hidden_units(Units::Gaussian));
  try {
    pretrain({LieAutoencoder(20, 10), linear}, Clusters().inputs, TrainOptions().lr(50));
    FAIL();
  } catch (const DivergenceError& error) {
    EXPECT_THAT(error.msg(),
                testing::ContainsRegex("layer 2, epoch [0-9]+, step [0-9]+: training diverged"));
  }
}

TEST(Pretrain, BadInputsAndOptionsAreRefused) {
  LieAutoencoder layer(4, 2);
  const at::Tensor data = at::rand({5, 4});
  EXPECT_ERROR(pretrain({layer}, at::rand({5, 3})), "width 4, got shape [5, 3]");
  EXPECT_ERROR(pretrain({layer}, at::rand({0, 4})), "one or more rows");
  EXPECT_ERROR(pretrain({layer}, data.to(at::kComplexFloat)), "real numbers");
  EXPECT_ERROR(pretrain({layer}, data / 0), "NaN or Inf");
  EXPECT_ERROR(pretrain({layer}, data, TrainOptions().batch_size(0)), "batch_size");
  EXPECT_ERROR(pretrain({layer}, data, TrainOptions().lr(-1)), "lr must be");
  EXPECT_ERROR(pretrain({layer}, data, TrainOptions().optimizer(OptimizerKind::Adam)),
               "set lr too");
}

} // namespace
