#include "support/script_file.h"

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/functional.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/rnn.h>

namespace {

class TorchScript : public ScriptFile {
 protected:
  [[nodiscard]] at::Tensor run(const char* method, const at::Tensor& input) const {
    return call({input}, method).toTensor();
  }
};

TEST_F(TorchScript, AnExportedStackGivesTheSameOutputs) {
  const Clusters data;
  const auto lie = [](int64_t inputs, Activation activation) {
    return LieAutoencoder(LieAutoencoderOptions(inputs, inputs - 2).activation(activation));
  };
  const std::vector<AnyLayer> layers{RBM(20, 12), lie(12, Activation::Sigmoid),
                                     lie(10, Activation::Tanh), lie(8, Activation::ReLU)};
  pretrain(layers, data.inputs);
  const Stack classifier = make_classifier(layers, 3);
  fine_tune(classifier, data.inputs, data.labels);
  for (Stack stack : {make_encoder(layers), classifier, make_autoencoder(layers)}) {
    export_torchscript(stack, file);
    for (const int64_t rows : {1, 7, 240}) {
      const at::Tensor x = data.inputs.slice(0, 0, rows);
      EXPECT_THAT(run("forward", x), IsNear(stack(x), 1e-5));
      EXPECT_THAT(run("encode", x), IsNear(stack->encode(x), 1e-5));
    }
  }
  const at::Tensor code = at::rand({3, 6});
  EXPECT_THAT(run("decode", code), IsNear(make_autoencoder(layers)->decode(code), 1e-5));
}

TEST_F(TorchScript, AnyModuleIsTracedInEvaluationModeAndLeftAsItWas) {
  namespace nn = torch::nn;
  nn::Sequential model(nn::Conv2d(nn::Conv2dOptions(1, 4, 3).bias(false)), nn::BatchNorm2d(4),
                       nn::Dropout(0.5), nn::Flatten(), nn::Linear(36, 2));
  make_orthonormal(model->parameters().front());
  model->forward(at::randn({8, 1, 5, 5}));
  model[2]->eval();
  const auto before = model->clone();
  export_torchscript(model, at::randn({1, 1, 5, 5}), file);
  expect_same_tensors(*model, *before);
  EXPECT_TRUE(model->is_training() && model[1]->is_training() && !model[2]->is_training());
  EXPECT_TRUE(is_tagged_orthonormal(model->parameters().front()));

  model->eval();
  const at::Tensor images = at::randn({6, 1, 5, 5});
  EXPECT_THAT(run("forward", images), IsNear(model->forward(images), 1e-5));
  EXPECT_EQ(torch::jit::load(file.string()).parameters().size(), model->parameters().size());
}

TEST_F(TorchScript, ARecurrentModuleIsTracedThroughAFunction) {
  torch::nn::GRU model(torch::nn::GRUOptions(3, 4).batch_first(true));
  const auto forward = [&](const at::Tensor& x) {
    // Zeros made from the input, since the module's own would fix the batch size.
    return std::get<0>(model(x, x.select(1, 0).slice(1, 0, 1).repeat({1, 1, 4}) * 0));
  };
  export_torchscript(*model, forward, at::randn({2, 5, 3}), file);
  const at::Tensor x = at::randn({7, 5, 3});
  EXPECT_THAT(run("forward", x), IsNear(forward(x), 1e-5));
}

TEST_F(TorchScript, ASaturatedHalfPrecisionAutoencoderDecodesAsInCpp) {
  for (const auto type : {at::kBFloat16, at::kHalf}) {
    for (const auto activation : {Activation::Tanh, Activation::Sigmoid}) {
      Stack stack =
          make_autoencoder({LieAutoencoder(LieAutoencoderOptions(7, 3).activation(activation))});
      stack->to(type);
      export_torchscript(stack, file);
      const at::Tensor x = 10 * at::randn({50, 7}, type);
      EXPECT_THAT(run("forward", x), IsBitEqual(stack(x)));
    }
  }
}

TEST_F(TorchScript, VectorsOfTensorsGoInAndOut) {
  torch::nn::Linear layer(3, 2);
  const auto forward = [&](const std::vector<at::Tensor>& parts) {
    return std::vector{layer(parts[0] + parts[1]), parts[1] * 2};
  };
  export_torchscript(*layer, forward,
                     std::make_tuple(std::vector{at::rand({2, 3}), at::rand({2, 3})}), file);
  const std::vector parts{at::rand({5, 3}), at::rand({5, 3})};
  EXPECT_THAT(call({parts}).toTensorVector().at(0), IsNear(forward(parts)[0], 1e-6));
}

TEST_F(TorchScript, NamesNeverBecomeCode) {
  torch::nn::Module model;
  for (const char* name :
       {"in", "a b", "a_b", "x\"]\n  def f(self): pass", "training", "größe", "1st"}) {
    model.register_parameter(name, at::rand({2}));
  }
  const auto forward = [&](at::Tensor x) {
    for (const at::Tensor& parameter : model.parameters()) {
      x = x * 2 + parameter;
    }
    return x;
  };
  export_torchscript(model, forward, at::rand({3, 2}), file);
  const at::Tensor x = at::rand({5, 2});
  EXPECT_THAT(run("forward", x), IsNear(forward(x), 1e-4));
}

} // namespace
