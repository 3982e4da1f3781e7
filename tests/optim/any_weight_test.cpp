#include "support/fixtures.h"

#include <ATen/autocast_mode.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/rnn.h>
#include <torch/version.h>

namespace {

void expect_training_on_the_manifold(const torch::nn::Module& module, const at::Tensor& weight,
                                     const std::function<at::Tensor()>& output) {
  make_orthonormal(weight);
  const at::Tensor start = weight.detach().clone();
  StiefelAdam optimizer(module.parameters(), 0.02);
  std::vector<double> losses;
  for (int step = 0; step < 30; ++step) {
    optimizer.zero_grad();
    const at::Tensor loss = (output() - 0.3).square().mean();
    loss.backward();
    optimizer.step();
    losses.push_back(loss.item<double>());
  }
  EXPECT_LT(losses.back(), 0.9 * losses.front());
  EXPECT_THAT(weight.flatten(1), IsOrthonormal(5e-6));
  EXPECT_THAT(weight, testing::Not(IsNear(start, 0.01)));
}

TEST(AnyWeight, ConvolutionsTrainInEitherMemoryFormat) {
  for (const auto format : {at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast}) {
    torch::nn::Conv2d layer(4, 6, 3);
    layer->weight.set_data(layer->weight.detach().contiguous(format));
    const at::Tensor images = at::randn({2, 4, 5, 5});
    expect_training_on_the_manifold(*layer, layer->weight, [&] { return layer(images); });
  }
}

TEST(AnyWeight, EmbeddingsTrainWithDenseOrSparseGradients) {
  for (const bool sparse : {false, true}) {
    torch::nn::Embedding layer(torch::nn::EmbeddingOptions(30, 4).sparse(sparse));
    expect_training_on_the_manifold(*layer, layer->weight, [&] { return layer(at::arange(3)); });
  }
}

TEST(AnyWeight, RecurrentWeightsTrain) {
  torch::nn::LSTM layer(3, 5);
  const at::Tensor sequence = at::randn({6, 2, 3});
  expect_training_on_the_manifold(*layer, layer->named_parameters()["weight_hh_l0"],
                                  [&] { return std::get<0>(layer(sequence)); });
}

TEST(AnyWeight, StridesOfWeightAndGradientDoNotMatter) {
  using Layout = std::function<at::Tensor(const at::Tensor&)>;
  const std::vector<Layout> layouts{
      [](const at::Tensor& t) { return t.clone(); },
      [](const at::Tensor& t) { return t.t().contiguous().t(); },
      [](const at::Tensor& t) { return t.repeat_interleave(3, 1).slice(1, 0, 3 * t.size(1), 3); }};
  const at::Tensor start = random_point(5, 12);
  const at::Tensor gradient = at::randn_like(start);
  const auto end = [&](const Layout& of_weight, const Layout& of_gradient) {
    at::Tensor weight = of_weight(start);
    make_orthonormal(weight);
    StiefelAdam optimizer({weight}, 0.05);
    step_with(optimizer, of_gradient(gradient));
    step_with(optimizer, of_gradient(gradient));
    return weight;
  };
  for (const Layout& of_weight : layouts) {
    for (const Layout& of_gradient : layouts) {
      EXPECT_THAT(end(of_weight, of_gradient), IsNear(end(layouts[0], layouts[0]), 1e-12));
    }
  }
}

template <typename Optimizer, typename Options>
void expect_batches_to_step_like_single_matrices(const Options& options, int64_t rows,
                                                 int64_t columns, at::ScalarType type) {
  constexpr int64_t kCount = 5;
  std::vector<at::Tensor> separate;
  std::vector<at::Tensor> singles;
  std::vector<Optimizer> single_optimizers;
  for (int64_t i = 0; i < kCount; ++i) {
    separate.push_back(tagged_parameter(rows, columns, type));
    singles.push_back(copy_of(separate.back()));
    single_optimizers.emplace_back(std::vector{singles.back()}, options);
  }
  const at::Tensor stacked = at::stack(separate).detach();
  make_orthonormal(stacked, OrthonormalOptions().stack(kCount));
  Optimizer separate_optimizer(separate, options);
  Optimizer stacked_optimizer({stacked}, options);
  for (int step = 0; step < 4; ++step) {
    const at::Tensor gradients = at::randn_like(stacked);
    for (int64_t i = 0; i < kCount; ++i) {
      separate[i].mutable_grad() = gradients[i];
      step_with(single_optimizers[i], gradients[i]);
    }
    separate_optimizer.step();
    step_with(stacked_optimizer, gradients);
  }
  const double rounding = type == at::kBFloat16 ? 0x1p-8 : 1e-5;
  EXPECT_THAT(stacked, IsNear(at::stack(singles), rounding)) << type << stacked.sizes();
  EXPECT_THAT(at::stack(separate), IsNear(at::stack(singles), rounding)) << type << stacked.sizes();
}

TEST(ManyMatrices, StepTogetherAsTheyWouldAlone) {
  for (const auto type : {at::kFloat, at::kComplexDouble, at::kBFloat16}) {
    for (const auto& [rows, columns] : {std::pair(16, 64), {64, 16}, {16, 16}, {7, 3}}) {
      expect_batches_to_step_like_single_matrices<StiefelSGD>(
          torch::optim::SGDOptions(0.01).momentum(0.9), rows, columns, type);
      expect_batches_to_step_like_single_matrices<StiefelAdam>(
          torch::optim::AdamOptions(0.01).eps(1e-2).amsgrad(true), rows, columns, type);
      expect_batches_to_step_like_single_matrices<StiefelRMSprop>(
          torch::optim::RMSpropOptions(0.002).eps(1e-2).momentum(0.5).centered(true), rows, columns,
          type);
      expect_batches_to_step_like_single_matrices<StiefelAdagrad>(
          torch::optim::AdagradOptions(0.01).initial_accumulator_value(0.1), rows, columns, type);
    }
  }
}

TEST(ManyMatrices, OneThatSkippedAStepKeepsItsOwnCount) {
  const at::Tensor early = tagged_parameter(6, 3);
  const at::Tensor late = tagged_parameter(6, 3);
  const at::Tensor alone = copy_of(late);
  StiefelAdam together({early, late}, 0.01);
  StiefelAdam apart({alone}, 0.01);
  step_with(together, at::randn_like(early));
  late.mutable_grad() = at::randn_like(late);
  together.step();
  step_with(apart, late.grad());
  EXPECT_THAT(late, IsNear(alone, 1e-14));
}

TEST(TensorPath, AutocastDoesNotBlurTheStep) {
  const at::Tensor weight = tagged_parameter(40, 10, at::kFloat);
  const at::Tensor expected = copy_of(weight);
  const at::Tensor gradient = at::randn_like(weight);
  StiefelSGD plain({expected}, 0.5);
  StiefelSGD under_autocast({weight}, 0.5);
  step_with(plain, gradient);
  at::autocast::set_autocast_enabled(at::kCPU, true);
  step_with(under_autocast, gradient);
  at::autocast::set_autocast_enabled(at::kCPU, false);
  EXPECT_THAT(weight, IsBitEqual(expected));
}

// On a CPU with AVX-512 or AMX, this setting hands float32 products to oneDNN.
TEST(TensorPath, LowerMatmulPrecisionDoesNotBlurTheStep) {
  const at::Tensor weight = tagged_parameter(200, 50, at::kFloat);
  const at::Tensor expected = copy_of(weight);
  const at::Tensor gradient = at::randn_like(weight);
  StiefelSGD plain({expected}, 0.01);
  StiefelSGD under_medium({weight}, 0.01);
  step_with(plain, gradient);
  at::globalContext().setFloat32MatmulPrecision("medium");
  step_with(under_medium, gradient);
  at::globalContext().setFloat32MatmulPrecision("highest");
  EXPECT_THAT(weight, IsBitEqual(expected));
  EXPECT_TRUE(at::globalContext().userEnabledMkldnn());
}

#if TORCH_VERSION_MINOR >= 9
TEST(TensorPath, APrecisionSetPerBackendDoesNotStopOrBlurTheStep) {
  const auto set_precision = [](bool lowered) {
#if TORCH_VERSION_MINOR == 9
    at::globalContext().setFloat32Precision("mkldnn", "matmul", lowered ? "bf16" : "none");
#else
    at::globalContext().setFloat32Precision(at::Float32Backend::MKLDNN, at::Float32Op::MATMUL,
                                            lowered ? at::Float32Precision::BF16
                                                    : at::Float32Precision::NONE);
#endif
  };
  const at::Tensor weight = tagged_parameter(200, 50, at::kFloat);
  StiefelSGD optimizer({weight}, 0.01);
  set_precision(true);
  EXPECT_NO_THROW(step_with(optimizer, at::randn_like(weight)));
  set_precision(false);
  EXPECT_THAT(weight, IsOrthonormal(2e-6));
}
#endif

} // namespace
