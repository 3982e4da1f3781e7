#include "support/fixtures.h"

namespace {

class Resume : public testing::Test {
 protected:
  [[nodiscard]] TrainOptions saving() const {
    return TrainOptions().epochs(3).checkpoint(checkpoint_file(file));
  }

  static void stop_in_epoch_2(Progress& progress) { progress.stop = progress.epoch == 2; }

  [[nodiscard]] std::vector<AnyLayer> pretrained() const {
    std::vector<AnyLayer> layers = mixed_layers();
    pretrain(layers, data.inputs, TrainOptions().epochs(1));
    return layers;
  }

  Clusters data{100};
  TemporaryFolder folder;
  std::filesystem::path file = folder / "run.pt";
};

TEST_F(Resume, ARunStoppedAfterEveryStepEndsBitEqualToAnUnbrokenOne) {
  // Each attempt builds its models anew, as a new process would.
  const auto attempt = [&](bool broken) -> std::optional<std::pair<Stack, History>> {
    const auto options = [&](const char* name) {
      return TrainOptions()
          .epochs(2)
          .batch_size(40)
          .checkpoint(broken ? checkpoint_file(folder / name) : Checkpointer())
          .on_progress([=](Progress& progress) { progress.stop = broken; });
    };
    seed_torch(1);
    const std::vector<AnyLayer> layers = mixed_layers();
    if (pretrain(layers, data.inputs, options("pretrain.pt")).stopped) {
      return std::nullopt;
    }
    const Stack stack = make_classifier(layers, 3);
    const History history =
        fine_tune(stack, data.inputs, data.labels,
                  FineTuneOptions(options("tune.pt")).dropout(0.2).validation_split(0.1));
    return history.stopped ? std::nullopt : std::optional(std::pair(stack, history));
  };
  for (int step = 0; step < 4 * 6; ++step) {
    ASSERT_FALSE(attempt(true)) << step;
  }
  const auto resumed = attempt(true);
  const auto unbroken = attempt(false);
  if (!resumed || !unbroken) {
    FAIL() << "the run did not end";
  }
  expect_same_tensors(*resumed->first, *unbroken->first);
  ASSERT_EQ(resumed->second.epochs.size(), 2U);
  EXPECT_EQ(resumed->second.epochs[0].loss, unbroken->second.epochs[0].loss);
  EXPECT_EQ(resumed->second.epochs[0].validation, unbroken->second.epochs[0].validation);
}

TEST_F(Resume, ResumingWithOtherSettingsOrDataIsRefusedAndChangesNothing) {
  const auto options = TrainOptions().epochs(1).checkpoint(checkpoint_file(file));
  pretrain({RBM(20, 5)}, data.inputs, options);
  RBM rbm(20, 5);
  const at::Tensor before = rbm->weight.detach().clone();
  EXPECT_ERROR(pretrain({rbm}, data.inputs, TrainOptions(options).seed(4)),
               "made with seed 0, not 4");
  EXPECT_ERROR(pretrain({rbm}, data.inputs.flip(1), options), "other data");
  EXPECT_ERROR(pretrain({RBM(20, 6)}, data.inputs, options), "other layers");
  EXPECT_ERROR(pretrain({RBM(RBMOptions(20, 5).rule(RBMRule::REBA))}, data.inputs, options),
               "other layers");
  EXPECT_THAT(rbm->weight, IsBitEqual(before));
}

TEST_F(Resume, TheCheckpointOfOtherStartingWeightsIsRefusedAndChangesNothing) {
  const auto options = FineTuneOptions(saving()).keep_orthonormal(false);
  fine_tune(make_classifier(pretrained(), 3), data.inputs, data.labels, options);
  const Stack other = make_classifier(pretrained(), 3);
  const auto before = other->clone();
  EXPECT_ERROR(fine_tune(other, data.inputs, data.labels, options), "started from other weights");
  expect_same_tensors(*other, *before);
  EXPECT_TRUE(is_tagged_orthonormal(other->layers()[2]->weight));

  std::filesystem::remove(file);
  pretrain(pretrained(), data.inputs, saving());
  EXPECT_ERROR(pretrain(pretrained(), data.inputs, saving()), "started from other weights");
}

TEST_F(Resume, AStartThatDiffersByRoundingIsTheSameButOneChangedEntryIsNot) {
  const std::vector<AnyLayer> layers = pretrained();
  Stack first = make_autoencoder(layers);
  fine_tune(first, data.inputs, saving());
  const Stack rounded = make_autoencoder(layers);
  const Stack changed = make_autoencoder(layers);
  for (const at::Tensor& parameter : rounded->parameters()) {
    parameter.detach().mul_(1 + (1e-6 * at::randn_like(parameter)));
  }
  changed->layers()[1]->weight.detach()[3][2] += 0.01;
  fine_tune(rounded, data.inputs, saving());
  expect_same_tensors(*rounded, *first);
  EXPECT_ERROR(fine_tune(changed, data.inputs, saving()), "\"1.weight\" differs");
}

TEST_F(Resume, TheModelInHandGoesOnAfterAStopOrAThrowingCallback) {
  seed_torch(1);
  const std::vector<AnyLayer> unbroken = mixed_layers();
  pretrain(unbroken, data.inputs, TrainOptions().epochs(3).batch_size(30));
  seed_torch(1);
  const std::vector<AnyLayer> layers = mixed_layers();
  const TrainOptions options = saving().batch_size(30);
  EXPECT_TRUE(
      pretrain(layers, data.inputs, TrainOptions(options).on_progress(stop_in_epoch_2)).stopped);
  const auto give_up = [](const Progress& progress) {
    TORCH_CHECK(progress.stage != "layer 3", "enough");
  };
  EXPECT_ERROR(pretrain(layers, data.inputs, TrainOptions(options).on_progress(give_up)), "enough");
  for (int calls = 0; calls < 2; ++calls) {
    pretrain(layers, data.inputs, options);
    expect_same_tensors(*make_encoder(layers), *make_encoder(unbroken));
  }
}

TEST_F(Resume, AfterAnyFailedWriteTheSameCallEndsAsAnUnbrokenRun) {
  using Train = std::function<void(const TrainOptions&)>;
  // Each gives a new model, and the call that trains it.
  const auto layers = [&] {
    const std::vector<AnyLayer> all = mixed_layers();
    return std::pair(
        std::function([=] { return make_encoder(all); }),
        Train([=, this](const TrainOptions& options) { pretrain(all, 7 * data.inputs, options); }));
  };
  const auto stack = [&](bool keeps) {
    const Stack model =
        make_classifier({LieAutoencoder(LieAutoencoderOptions(20, 6).gain(false))}, 3);
    return std::pair(std::function([=] { return Stack(model.ptr()); }),
                     Train([=, this](const TrainOptions& options) {
                       fine_tune(model, 7 * data.inputs, data.labels,
                                 FineTuneOptions(options).keep_orthonormal(keeps));
                     }));
  };
  for (int kind = 0; kind < 3; ++kind) {
    const auto make = [&] {
      seed_torch(1);
      return kind == 0 ? layers() : stack(kind == 1);
    };
    const auto [unbroken, train_unbroken] = make();
    train_unbroken(TrainOptions().epochs(3));
    for (const bool has_written : {false, true}) {
      for (int failing = 0; failing < (kind == 0 ? 9 : 3); ++failing) {
        SCOPED_TRACE(c10::str("kind ", kind, ", write ", failing, has_written ? ", written" : ""));
        std::filesystem::remove(file);
        Checkpointer checkpoint = checkpoint_file(file);
        checkpoint.save = [&, save = checkpoint.save,
                           writes = 0](const Snapshot& snapshot) mutable {
          if (writes != failing || has_written) {
            save(snapshot);
          }
          TORCH_CHECK(writes++ != failing, "the disk is full");
        };
        const auto broken = make();
        EXPECT_ERROR(broken.second(saving().checkpoint(checkpoint)), "the disk is full");
        broken.second(saving());
        expect_same_tensors(*broken.first(), *unbroken());
      }
    }
  }
}

TEST_F(Resume, AProgramThatDrawsOtherLayersStillResumesButNotFromOtherTrainedWeights) {
  const auto program = [&](bool stops) {
    const std::vector<AnyLayer> layers{LieAutoencoder(20, 6)};
    pretrain(layers, data.inputs, saving().checkpoint(checkpoint_file(folder / "layers.pt")));
    return fine_tune(make_classifier(layers, 3), data.inputs, data.labels,
                     stops ? saving().on_progress(stop_in_epoch_2) : saving());
  };
  const History stopped = program(true);
  EXPECT_EQ(program(false).epochs.at(0).loss, stopped.epochs.at(0).loss);

  const std::vector<AnyLayer> trained{LieAutoencoder(20, 6)};
  pretrain(trained, data.inputs);
  EXPECT_ERROR(
      pretrain(trained, data.inputs, saving().checkpoint(checkpoint_file(folder / "layers.pt"))),
      "started from other weights");
}

TEST_F(Resume, LayersThatTookNoStepComeBackFromTheCheckpointToo) {
  const auto drawn = [&] {
    const std::vector<AnyLayer> layers{LieAutoencoder(20, 30), RBM(30, 4)};
    pretrain(layers, data.inputs, saving().epochs(0));
    return make_encoder(layers);
  };
  expect_same_tensors(*drawn(), *drawn());
}

TEST_F(Resume, SeedsThatAFloat64CannotTellApartDiffer) {
  constexpr uint64_t kSeed = uint64_t{1} << 60U;
  pretrain({RBM(20, 5)}, data.inputs, saving().seed(kSeed));
  EXPECT_ERROR(pretrain({RBM(20, 5)}, data.inputs, saving().seed(kSeed + 1)), "made with seed");
}

} // namespace
