#include "io/archive.h"
#include "support/fixtures.h"

#include <sys/resource.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <csignal>

namespace {

class Checkpoint : public testing::Test {
 protected:
  static std::vector<AnyLayer> mixed_layers() {
    return {RBM(RBMOptions(20, 12).rule(RBMRule::PCD).centred(true)), SparseAutoencoder(12, 9),
            LieAutoencoder(LieAutoencoderOptions(9, 4).activation(Activation::Tanh))};
  }

  Clusters data{100};
  TemporaryFolder folder;
  std::filesystem::path file = folder / "model.pt";
};

TEST_F(Checkpoint, AStackComesBackWithItsArchitectureAndTags) {
  const std::vector<AnyLayer> layers = mixed_layers();
  pretrain(layers, data.inputs, TrainOptions().epochs(1));
  for (Stack stack : {make_encoder(layers), make_classifier(layers, 3), make_autoencoder(layers)}) {
    save_stack(stack, file);
    Stack loaded = load_stack(file);
    expect_same_tensors(*loaded, *stack);
    EXPECT_THAT(loaded(data.inputs), IsBitEqual(stack(data.inputs)));
    EXPECT_EQ(loaded->kind(), stack->kind());
    EXPECT_FALSE(is_tagged_orthonormal(loaded->layers()[1]->weight));
    EXPECT_TRUE(is_tagged_orthonormal(loaded->layers()[2]->weight));
  }
}

TEST_F(Checkpoint, AVersion1FileStillOpens) {
  Stack stack = load_stack(TESTS_DIRECTORY "/io/stack-v1.pt");
  const at::Tensor x = at::tensor({2.F, 3.F});
  // One unit of weight (0.6, 0.8), centre (1, 1), gain 0.5 and bias −0.1, then the logits (y, 1 −
  // 2y).
  const double y = std::tanh((0.5 * ((0.6 * 1) + (0.8 * 2))) - 0.1);
  EXPECT_THAT(stack(x), IsNear(at::tensor({y, 1 - (2 * y)}), 1e-6));
  EXPECT_EQ(stack->kind(), StackKind::Classifier);
  EXPECT_TRUE(is_tagged_orthonormal(stack->layers()[0]->weight));
}

TEST_F(Checkpoint, ALayerLoadsWithItsTagsIntoAnotherFloatType) {
  RBM saved(RBMOptions(6, 4).rule(RBMRule::PCD));
  saved->to(at::kDouble);
  make_orthonormal(saved->weight, OrthonormalOptions().stack(2));
  saved->loss(at::ones({2, 6}, at::kDouble));
  save_weights(*saved, file);
  RBM loaded(saved->options);
  load_weights(*loaded, file);
  expect_same_tensors(*loaded, *saved, 1e-7);
  EXPECT_EQ(loaded->weight.scalar_type(), at::kFloat);
  EXPECT_LT(orthogonality_error(loaded->weight), 1e-6);

  save_weights(*RBM(saved->options), file);
  load_weights(*loaded, file);
  EXPECT_TRUE(is_tagged_orthonormal(loaded->weight));
}

TEST_F(Checkpoint, AFileThatDoesNotFitIsRefusedAndChangesNothing) {
  RBM rbm(6, 4);
  const auto before = rbm->clone();
  EXPECT_ERROR(load_weights(*rbm, file), "No such file");

  RBM wider(7, 4);
  wider->hidden_bias.detach().fill_(1);
  save_weights(*wider, file);
  EXPECT_ERROR(load_weights(*rbm, file), "Float[7], but the model has Float[6]");
  EXPECT_ERROR(load_stack(file), "holds \"weights\", not \"stack\"");

  save_weights(*LieAutoencoder(6, 4), file);
  EXPECT_ERROR(load_weights(*rbm, file), "another model");

  save_weights(*RBM(6, 4), file);
  const std::string whole = read_file(file);
  for (size_t size = 0; size < whole.size(); size += 37) {
    write_file(file, whole.substr(0, size));
    EXPECT_ERROR(load_weights(*rbm, file), "cut short");
  }

  const RBM sevens(6, 4);
  sevens->weight.detach().view(at::kByte).fill_('7');
  save_weights(*sevens, file);
  std::string damaged = read_file(file);
  damaged.at(damaged.find("77777777")) = '8';
  write_file(file, damaged);
  EXPECT_ERROR(load_weights(*rbm, file), "damaged");

  c10::Dict<std::string, int64_t> future;
  future.insert("liestack_version", 2);
  const std::vector<char> bytes = torch::jit::pickle_save(future);
  write_file(file, {bytes.begin(), bytes.end()});
  EXPECT_ERROR(load_weights(*rbm, file), "format version 2");
  expect_same_tensors(*rbm, *before);
}

TEST_F(Checkpoint, AStackWithAMissingTensorIsRefused) {
  save_stack(make_classifier({LieAutoencoder(6, 4)}, 3), file);
  liestack::detail::Archive archive = liestack::detail::read_archive(file, {"stack"});
  archive.tensors.erase("1.bias");
  liestack::detail::write_archive(archive, file);
  EXPECT_ERROR(load_stack(file), "is damaged: bias");
}

TEST_F(Checkpoint, AFullDiskLeavesTheEarlierFileAndNothingElse) {
  save_stack(make_encoder({RBM(3, 2)}), file);
  const std::string earlier = read_file(file);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{10'000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_ERROR(save_stack(make_encoder({RBM(100, 100)}), file), "cannot write");
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(read_file(file), earlier);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST_F(Checkpoint, ARunStoppedAfterEveryStepEndsBitEqualToAnUnbrokenOne) {
  // Each attempt builds its models anew, as a new process would.
  const auto attempt = [&](bool broken) -> std::optional<std::pair<Stack, History>> {
    const auto options = [&](const char* name) {
      return TrainOptions()
          .epochs(2)
          .batch_size(40)
          .checkpoint(broken ? checkpoint_file(folder / name) : Checkpointer())
          .on_progress([=](Progress& progress) { progress.stop = broken; });
    };
    at::manual_seed(1);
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

TEST_F(Checkpoint, ResumingWithOtherSettingsOrDataIsRefusedAndChangesNothing) {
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

} // namespace
