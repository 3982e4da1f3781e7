// The optimizers, layers, training and files on a device, against the CPU. The device is the
// stand-in, or the one that LIESTACK_TEST_DEVICE names, such as cuda.
#include "device/stand_in.h"
#include "support/script_file.h"

#include <torch/cuda.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/transformerlayer.h>
#include <torch/serialize.h>

namespace {

at::Device device = at::kCPU; // NOLINT(bugprone-throwing-static-initialization)

class OnDevice : public ScriptFile {
 protected:
  static bool is_counted() { return device.is_privateuseone(); }

  static at::Tensor tagged_on(at::Device where, const at::Tensor& values, int64_t count = 1) {
    at::Tensor weight = values.to(values.options().device(where), false, /*copy=*/true);
    make_orthonormal(weight, OrthonormalOptions().stack(count));
    return weight;
  }

  // Expects `compute` to give the same tensors on the device as on the CPU, from the same seed.
  static void expect_as_on_cpu(const std::function<std::vector<at::Tensor>(at::Device)>& compute,
                               double tolerance) {
    seed_torch(1);
    const std::vector<at::Tensor> expected = compute(at::kCPU);
    seed_torch(1);
    const std::vector<at::Tensor> actual = compute(device);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(actual.at(i).device().type(), device.type());
      EXPECT_THAT(actual[i].cpu(), IsNear(expected[i], tolerance)) << i;
    }
  }

  static std::vector<AnyLayer> moved(std::vector<AnyLayer> layers, at::Device where) {
    for (const AnyLayer& layer : layers) {
      layer.module().to(where);
    }
    return layers;
  }

  Clusters data;
};

template <typename Optimizer, typename Options>
std::vector<at::Tensor> stepped(std::vector<at::Tensor> parameters, const Options& options,
                                Retraction retraction = Retraction::Geodesic) {
  auto optimizer = std::make_unique<Optimizer>(parameters, options, retraction);
  for (int step = 0; step < 4; ++step) {
    for (const at::Tensor& parameter : parameters) {
      parameter.mutable_grad() = at::randn(parameter.sizes()).to(parameter.options());
    }
    optimizer->step();
    std::stringstream file;
    torch::save(*optimizer, file);
    optimizer = std::make_unique<Optimizer>(parameters, options);
    torch::load(*optimizer, file);
  }
  return parameters;
}

TEST_F(OnDevice, EveryOptimizerStepsEveryKindOfWeightAsOnTheCpu) {
  const auto weights = [](at::Device where) {
    const auto with_lengths = [&](at::IntArrayRef sizes) {
      at::Tensor weight = at::randn(sizes).to(where);
      make_orthogonal(weight);
      return weight;
    };
    return std::vector{at::randn({5}).to(where),
                       tagged_on(where, at::randn({9, 30})),
                       tagged_on(where, at::randn({9, 30})),
                       tagged_on(where, at::randn({30, 9})),
                       tagged_on(where, at::randn({8, 8})),
                       tagged_on(where, at::randn({13, 12}, at::kDouble)),
                       tagged_on(where, at::randn({20, 4, 3}), 20),
                       tagged_on(where, at::randn({6, 2, 3, 3})),
                       with_lengths({5, 11}),
                       with_lengths({5, 11}),
                       with_lengths({7, 7})};
  };
  const auto expect_steps_as_on_cpu = [&]<typename Optimizer>(std::type_identity<Optimizer>,
                                                              const auto& options) {
    for (const Retraction retraction : {Retraction::Geodesic, Retraction::Polar}) {
      expect_as_on_cpu(
          [&](at::Device where) { return stepped<Optimizer>(weights(where), options, retraction); },
          1e-3);
    }
  };
  using namespace torch::optim;
  for (const double lr : {1e-3, 0.05, 0.5}) {
    expect_steps_as_on_cpu(std::type_identity<StiefelSGD>(),
                           SGDOptions(lr / 4).momentum(0.9).nesterov(true));
    expect_steps_as_on_cpu(std::type_identity<StiefelAdam>(),
                           AdamOptions(lr).eps(0.1).amsgrad(true));
    expect_steps_as_on_cpu(std::type_identity<StiefelMuon>(), AdamWOptions(lr / 4).eps(0.1));
  }
}

TEST_F(OnDevice, LBFGSFindsTheCpusMinimum) {
  expect_as_on_cpu(
      [](at::Device where) {
        const at::Tensor target = at::randn({12, 3}, at::kDouble).to(where);
        const at::Tensor x = tagged_on(where, at::randn({12, 3}, at::kDouble)).requires_grad_();
        StiefelLBFGS optimizer({x}, torch::optim::LBFGSOptions().max_iter(50));
        optimizer.step([&] {
          optimizer.zero_grad();
          at::Tensor loss = (x - target).square().sum();
          loss.backward();
          return loss;
        });
        return std::vector{x};
      },
      1e-6);
}

TEST_F(OnDevice, HalfPrecisionAndHugeStepsStayOrthonormal) {
  for (const auto& [type, lr, rounding] :
       {std::tuple(at::kBFloat16, 0.01, 0x1p-7), {at::kFloat, 1e4, 5e-6}}) {
    const std::vector weights{at::zeros({1}, device), tagged_on(device, at::randn({20, 5}, type)),
                              tagged_on(device, at::randn({20, 5}, type))};
    stepped<StiefelSGD>(weights, torch::optim::SGDOptions(lr));
    EXPECT_THAT(weights[2].cpu(), IsOrthonormal(rounding));
  }
}

TEST_F(OnDevice, ABadGradientOrWeightIsRefused) {
  const at::Tensor weight = tagged_on(device, at::randn({20, 5}));
  StiefelAdam optimizer({weight});
  EXPECT_THROW(step_with(optimizer, at::full_like(weight, NAN)), NonFiniteGradientError);
  weight.mul_(2);
  EXPECT_ERROR(step_with(optimizer, at::ones_like(weight)), "not orthonormal");
}

TEST_F(OnDevice, AnAdamStepOfEqualWeightsTakesFewOperationsAndTwoWaits) {
  if (!is_counted()) {
    GTEST_SKIP() << "only the stand-in counts";
  }
  const at::Tensor start = random_point(96, 256, at::kFloat);
  for (const auto& [count, retraction] :
       {std::pair(1, Retraction::Geodesic), {24, Retraction::Polar}, {240, Retraction::Geodesic}}) {
    std::vector<at::Tensor> weights;
    for (int i = 0; i < count; ++i) {
      weights.push_back(tagged_on(device, start));
      weights.back().mutable_grad() = at::randn_like(start).to(device);
    }
    StiefelAdam optimizer(weights, 1e-3, retraction);
    for (int step = 0; step < 2; ++step) {
      take_device_counts();
      optimizer.step();
      const DeviceCounts counts = take_device_counts();
      RecordProperty("operations", std::to_string(counts.operations));
      EXPECT_THAT(counts.operations, testing::AllOf(testing::Gt(20), testing::Le(70))) << count;
      EXPECT_EQ(counts.waits, 2) << count;
    }
  }
}

TEST_F(OnDevice, WeightsOfManyShapesShareTheTwoWaits) {
  if (!is_counted()) {
    GTEST_SKIP() << "only the stand-in counts";
  }
  std::vector<at::Tensor> weights;
  for (int i = 0; i < 12; ++i) {
    weights.push_back(tagged_on(device, at::randn({4 + i, 4})));
    weights.back().mutable_grad() = at::randn({4 + i, 4}).to(device);
  }
  take_device_counts();
  StiefelAdam(weights, 0.1).step();
  EXPECT_EQ(take_device_counts().waits, 2);
  static_cast<void>(weights[0].sum().item<float>());
  EXPECT_EQ(take_device_counts().waits, 1);
  EXPECT_ERROR(weights[0].index_select(0, at::tensor({int64_t{0}})), "device");
}

TEST_F(OnDevice, ProductsThatRoundWhateverTheyAreToldAreAnError) {
  if (!is_counted()) {
    GTEST_SKIP() << "only the stand-in can be made to";
  }
  const at::Tensor weight = tagged_on(device, at::randn({60, 20}));
  StiefelSGD optimizer({weight}, 0.01);
  round_products_on_stand_in(true);
  EXPECT_ERROR(step_with(optimizer, at::ones_like(weight)), "round to less than float32");
  round_products_on_stand_in(false);
}

TEST_F(OnDevice, NoiseIsDrawnThereAndIsTheCpus) {
  expect_as_on_cpu(
      [](at::Device where) {
        const at::Tensor like = at::empty({9, 31}, where);
        take_device_counts();
        std::vector drawn{Noise(3).from_row(4).uniform_like(like),
                          Noise(4).dropout_mask_like(like, 0.2)};
        EXPECT_EQ(take_device_counts().uploaded, 0);
        return drawn;
      },
      0);
}

std::vector<AnyLayer> every_kind_of_layer() {
  return {RBM(RBMOptions(20, 18).centred(true).binarize(true)),
          RBM(RBMOptions(18, 16).rule(RBMRule::REBA)),
          RBM(RBMOptions(16, 15).rule(RBMRule::PCD).centred(true)),
          RBM(RBMOptions(15, 14).rule(RBMRule::Tempered).chains(3).visible_units(Units::Gaussian)),
          SparseAutoencoder(SparseAutoencoderOptions(14, 12).penalty(0.1)),
          LieAutoencoder(12, 5)};
}

TEST_F(OnDevice, EveryLayerHasTheCpusGradients) {
  expect_as_on_cpu(
      [&](at::Device where) {
        std::vector<at::Tensor> gradients;
        for (const AnyLayer& layer : moved(every_kind_of_layer(), where)) {
          const at::Tensor batch = at::rand({16, layer->encoder()->inputs()}).to(where);
          layer->prepare(batch);
          layer->objective(batch, Noise(1)).backward();
          for (const at::Tensor& parameter : layer.module().parameters()) {
            gradients.push_back(parameter.grad());
          }
        }
        return gradients;
      },
      1e-4);
}

TEST_F(OnDevice, AnOrthogonalConvolutionTrainsAndIsCertifiedAsOnTheCpu) {
  expect_as_on_cpu(
      [&](at::Device where) {
        torch::nn::Sequential network(OrthogonalConv2d(OrthogonalConv2dOptions(1, 8, 3).stride(2)),
                                      MaxMin(), torch::nn::Flatten());
        network->to(where);
        const at::Tensor images = at::rand({5, 1, 4, 4}).to(where);
        StiefelSGD optimizer(network->parameters(), 0.1);
        radius_loss(network, images, at::arange(5).to(where), 0.5).backward();
        optimizer.step();
        return std::vector{network->forward(images), certified_radius(network, images)};
      },
      1e-3);
}

TEST_F(OnDevice, AnRbmSamplesAndGivesItsLikelihoodAsOnTheCpu) {
  expect_as_on_cpu(
      [&](at::Device where) {
        RBM rbm(20, 6);
        rbm->to(where);
        const at::Tensor rows = data.inputs.slice(0, 0, 9).round().to(where);
        const double log_z =
            estimate_log_partition(rbm, AISOptions().steps(5).chains(4).data(rows)).value;
        return std::vector{rbm->gibbs(rows, 2, Noise(0)),
                           rbm->impute(rows.masked_fill(rows.cumsum(1).eq(3), NAN), 4, Noise(0)),
                           free_energy(rbm, rows) + exact_log_partition(rbm),
                           pseudo_log_likelihood(rbm, rows, Noise(0)) + log_z};
      },
      1e-3);
}

TEST_F(OnDevice, TrainingEndsWhereItDoesOnTheCpuAndResumesBitForBit) {
  const auto train = [&](at::Device where, const std::string& name, bool stops) {
    const auto options = [&](const char* stage) {
      return TrainOptions().epochs(2).batch_size(60).checkpoint(
          checkpoint_file(folder / (name + stage)));
    };
    const std::vector<AnyLayer> layers =
        moved({SparseAutoencoder(20, 12), LieAutoencoder(12, 6)}, where);
    pretrain(layers, data.inputs, options("layers"));
    Stack stack = make_classifier(layers, 3);
    FineTuneOptions tuning =
        FineTuneOptions(options("stack")).dropout(0.1).margin(0.1).validation_split(0.1);
    tuning.train().on_progress([=](Progress& progress) { progress.stop = stops; });
    while (fine_tune(stack, data.inputs, data.labels, tuning).stopped) {
    }
    return std::vector{stack(data.inputs.to(where))};
  };
  expect_as_on_cpu([&](at::Device where) { return train(where, where.str(), false); }, 1e-2);
  seed_torch(1);
  const at::Tensor broken = train(device, "broken", true)[0].cpu();
  seed_torch(1);
  EXPECT_THAT(broken, IsBitEqual(train(device, "whole", false)[0].cpu()));
}

TEST_F(OnDevice, TrainingAddsNoWaitToAStepUnlessACallbackIsThere) {
  if (!is_counted()) {
    GTEST_SKIP() << "only the stand-in counts";
  }
  const auto waits_per_step = [](const std::function<History(const TrainOptions&)>& train,
                                 TrainOptions options = {}) {
    const auto waits = [&](int64_t batch) {
      take_device_counts();
      EXPECT_TRUE(std::isfinite(train(options.epochs(1).batch_size(batch)).epochs.at(0).loss));
      return take_device_counts().waits;
    };
    waits(120); // The first call also prepares the model.
    return static_cast<double>(waits(40) - waits(120)) / 4;
  };
  for (const AnyLayer& layer : moved(every_kind_of_layer(), device)) {
    const at::Tensor rows = data.inputs.slice(1, 0, layer->encoder()->inputs());
    const int of_the_optimizer = is_tagged_orthonormal(layer->encoder()->weight) ? 2 : 0;
    EXPECT_EQ(waits_per_step([&](const auto& options) { return pretrain({layer}, rows, options); }),
              of_the_optimizer)
        << layer.module();
  }
  const Stack stack = make_classifier(moved({RBM(20, 8)}, device), 3);
  const auto tune = [&](const TrainOptions& options) {
    return fine_tune(stack, data.inputs, data.labels,
                     FineTuneOptions(options).dropout(0.1).label_smoothing(0.1));
  };
  EXPECT_EQ(waits_per_step(tune), 0);
  EXPECT_EQ(waits_per_step(tune, TrainOptions().on_progress([](const Progress&) {})), 1);
}

TEST_F(OnDevice, RawRowsTrainWhetherTheyFitOrNot) {
  const at::Tensor raw = data.inputs.mul(200).to(at::kByte);
  for (const int64_t budget : {0, 1 << 20}) {
    const auto train = [&](at::Device where) {
      const std::vector<AnyLayer> layers =
          moved({LieAutoencoder(20, 8), SparseAutoencoder(8, 4)}, where);
      const auto options =
          TrainOptions().epochs(2).memory_budget(budget).row_weights(data.labels + 0.37);
      pretrain(layers, raw, options);
      const Stack stack = make_regressor(layers, 1);
      const auto uploaded_in = [&](int64_t epochs) {
        take_device_counts();
        fine_tune(stack, raw, data.labels, TrainOptions(options).epochs(epochs));
        return take_device_counts().uploaded;
      };
      uploaded_in(1); // The first call also prepares the model.
      const int64_t in_one_epoch = uploaded_in(1);
      const int64_t for_an_epoch = uploaded_in(2) - in_one_epoch;
      if (is_counted() && !where.is_cpu()) { // Data that fits goes there once.
        EXPECT_EQ(for_an_epoch < raw.numel(), budget > 0) << for_an_epoch;
      }
      return std::vector{predict(stack, raw)};
    };
    expect_as_on_cpu(train, 1e-2);
  }
}

TEST_F(OnDevice, DivergenceIsStillAnError) {
  RBM linear(RBMOptions(20, 5).visible_units(Units::Gaussian).hidden_units(Units::Gaussian));
  EXPECT_THROW(pretrain(moved({linear}, device), data.inputs, TrainOptions().lr(50)),
               DivergenceError);
}

TEST_F(OnDevice, ASavedOrExportedStackLoadsOnTheCpu) {
  Stack stack = make_autoencoder(moved(mixed_layers(), device));
  const at::Tensor expected = stack(data.inputs.to(device)).cpu();
  save_stack(stack, file);
  EXPECT_EQ(read_file(file).find(c10::DeviceTypeName(device.type(), true)) != std::string::npos,
            device.is_cpu());
  EXPECT_THAT(load_stack(file)(data.inputs), IsNear(expected, 1e-5));
  export_torchscript(stack, file);
  EXPECT_THAT(call({data.inputs}).toTensor(), IsNear(expected, 1e-5));
}

TEST_F(OnDevice, AnExportedModuleRunsOnTheCpuWithAllThatItMakes) {
  torch::nn::TransformerEncoderLayer layer(
      torch::nn::TransformerEncoderLayerOptions(4, 2).dim_feedforward(4));
  layer->to(device);
  layer->eval();
  const at::Tensor constant = at::randn({4}).to(device);
  const Forward forward = [&](const at::Tensor& x) {
    return layer(x + constant, at::full({x.size(0), x.size(0)}, -HUGE_VALF, x.options()).triu(1));
  };
  export_torchscript(*layer, forward, at::randn({3, 2, 4}).to(device), file,
                     ExportOptions().pin(0, 1));
  const at::Tensor x = at::randn({7, 2, 4});
  EXPECT_THAT(call({x}).toTensor(), IsNear(forward(x.to(device)).cpu(), 1e-4));
}

} // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const char* named = std::getenv("LIESTACK_TEST_DEVICE");
  device = named != nullptr ? at::Device(named) : install_stand_in();
  if (device.is_cuda() && !torch::cuda::is_available()) {
    return 77; // CTest counts it as skipped.
  }
  seed_torch(0);
  return RUN_ALL_TESTS();
}
