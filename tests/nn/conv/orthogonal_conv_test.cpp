// The Python tests run the same code over random arguments.
#include "support/script_file.h"

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/pooling.h>
#include <torch/serialize.h>

#include <numbers>

namespace {

using torch::nn::Sequential;

// Of the linear part of `network`, for rows of that shape.
at::Tensor singular_values_of(Sequential network, std::vector<int64_t> shape) {
  const int64_t entries = c10::multiply_integers(shape);
  shape.insert(shape.begin(), entries);
  const at::Tensor units = at::eye(entries).view(shape);
  return at::linalg_svdvals(
      exact(network->forward(units) - network->forward(0 * units)).flatten(1));
}

void train_a_little(Sequential network, const at::Tensor& x) {
  StiefelAdam optimizer(network->parameters(), 0.05);
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    network->forward(x).sin().square().sum().backward();
    optimizer.step();
  }
}

TEST(OrthogonalConv, AllSingularValuesAreOneAfterTraining) {
  using Options = OrthogonalConv2dOptions;
  for (const auto& options :
       {Options(3, 3, 3), Options(2, 7, {2, 4}).bias(false), Options(6, 2, 3).groups(2).dilation(2),
        Options(1, 11, 3).stride(2), Options(4, 2, 3).padding(torch::kValid),
        Options(2, 2, 3).padding({1, 0})}) {
    const Sequential layer(OrthogonalConv2d{options});
    train_a_little(layer, at::randn({2, options.in_channels(), 6, 4}));
    const at::Tensor values = singular_values_of(layer, {options.in_channels(), 6, 4});
    EXPECT_THAT(values, IsNear(at::ones_like(values), 1e-5)) << *layer;
  }
  const at::Tensor values = singular_values_of(Sequential(OrthogonalConv1d(3, 5, 4)), {3, 7});
  EXPECT_THAT(values, IsNear(at::ones(21), 1e-5));
  EXPECT_ERROR(OrthogonalConv2d(Options(2, 8, 1).stride(2)), "would skip pixels");
}

Sequential convolutional_classifier() {
  const NestedSequential block(Sequential(OrthogonalConv2d(4, 4, 3), MaxMin()));
  const torch::nn::Linear head(36, 3);
  make_orthonormal(head->weight);
  return Sequential(OrthogonalConv2d(OrthogonalConv2dOptions(1, 4, 2).stride(2)), MaxMin(), block,
                    torch::nn::Flatten(), head);
}

class ConvolutionalNetwork : public ScriptFile {
 protected:
  Sequential network = convolutional_classifier();
  at::Tensor images = at::randn({3, 1, 6, 6});
};

TEST_F(ConvolutionalNetwork, AClonedOrLoadedOneTrainsAlike) {
  torch::save(network, file.string());
  Sequential loaded = convolutional_classifier();
  torch::load(loaded, file.string());
  Sequential clone(std::dynamic_pointer_cast<torch::nn::SequentialImpl>(network->clone()));
  make_orthonormal(*clone);
  for (const Sequential& each : {network, loaded, clone}) {
    train_a_little(each, images);
  }
  EXPECT_THAT(loaded->forward(images), IsBitEqual(network->forward(images)));
  EXPECT_THAT(clone->forward(images), IsBitEqual(network->forward(images)));
}

TEST_F(ConvolutionalNetwork, ItsExportedFileTakesOtherBatches) {
  network->eval();
  export_torchscript(network, images, file);
  const at::Tensor others = at::randn({7, 1, 6, 6});
  EXPECT_THAT(call({others}).toTensor(), IsNear(network->forward(others), 1e-5));
}

TEST_F(ConvolutionalNetwork, ItsRadiusIsTheLeadOverTheDistanceOfTheHeadsRows) {
  EXPECT_NEAR(lipschitz_bound(network, images), 1, 1e-5);
  const at::Tensor best = std::get<0>(network->forward(images).topk(2));
  const at::Tensor radii = (best.select(1, 0) - best.select(1, 1)) / std::numbers::sqrt2;
  EXPECT_THAT(certified_radius(network, images), IsNear(radii, 3e-3));
  EXPECT_TRUE(certified_radius(network, images).lt(radii).all().item<bool>());
}

TEST(LipschitzBound, KnowsTorchsModules) {
  using namespace torch::nn;
  BatchNorm2d normalisation(2);
  normalisation->running_var.uniform_(0.1, 2);
  const auto plain = Conv2dOptions(2, 3, 3);
  for (Sequential layer :
       {Sequential(Conv2d(Conv2dOptions(plain).stride(2).padding(1))),
        Sequential(
            Conv2d(Conv2dOptions(plain).padding(torch::kSame).padding_mode(torch::kReflect))),
        Sequential(AvgPool2d(2)), Sequential(normalisation), Sequential(Dropout()),
        Sequential(Linear(10, 4))}) {
    layer->eval();
    const auto norm = singular_values_of(layer, {2, 10, 10})[0].item<double>();
    EXPECT_THAT(lipschitz_bound(layer, at::ones({1, 2, 10, 10})) / norm,
                testing::AllOf(testing::Gt(1 - 1e-6), testing::Lt(1.3)))
        << *layer;
  }
  const Sequential activations(Sigmoid(), LeakyReLU(LeakyReLUOptions().negative_slope(3)),
                               ELU(ELUOptions().alpha(2)), ReLU6(), Tanh());
  EXPECT_NEAR(lipschitz_bound(activations, at::ones({1, 2})), 1.5, 1e-9);
}

struct DoubledLinear : torch::nn::LinearImpl {
  using LinearImpl::LinearImpl;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): that is the case under test.
  at::Tensor forward(const at::Tensor& x) { return 2 * LinearImpl::forward(x); }
};

TEST(LipschitzBound, RefusesOtherModulesByName) {
  const at::Tensor rows = at::ones({1, 4});
  EXPECT_ERROR(lipschitz_bound(Sequential(DoubledLinear(4, 4)), rows), "DoubledLinear");
  const Sequential nested(torch::nn::Tanh{}, NestedSequential(Sequential(torch::nn::Dropout{})));
  EXPECT_ERROR(certified_radius(nested, rows),
               R"("1.0" (torch::nn::DropoutImpl) is in training mode)");
}

TEST(LipschitzBound, ASequentialGetsTheRadiiAndTheLossOfAnEqualStack) {
  torch::nn::Linear hidden(5, 6);
  torch::nn::Linear head(6, 3);
  make_orthonormal(hidden->weight);
  const Sequential network(hidden, MaxMin(), head);
  const Stack stack(StackOptions(
      {Dense(DenseOptions(hidden->weight, hidden->bias).activation(Activation::MaxMin)),
       Dense(DenseOptions(head->weight, head->bias))},
      StackKind::Classifier));
  const at::Tensor rows = at::randn({20, 5});
  const at::Tensor labels = at::randint(3, {20}, at::kLong);
  EXPECT_THAT(certified_radius(network, rows), IsNear(certified_radius(stack, rows), 1e-12));
  EXPECT_THAT(radius_loss(network, rows, labels, 0.5),
              IsNear(radius_loss(stack, rows, labels, 0.5), 1e-5));
}

} // namespace
