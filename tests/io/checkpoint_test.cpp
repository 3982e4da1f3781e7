#include "io/archive.h"
#include "support/fixtures.h"

#include <sys/resource.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <csignal>

namespace {

class Checkpoint : public testing::Test {
 protected:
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
  future.insert("liestack_version", 4);
  const std::vector<char> bytes = torch::jit::pickle_save(future);
  write_file(file, {bytes.begin(), bytes.end()});
  EXPECT_ERROR(load_weights(*rbm, file), "format version 4");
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

TEST_F(Checkpoint, WeightsThatMeanSomethingElseInThisModelAreRefused) {
  const auto lie = [](Activation activation) {
    return LieAutoencoder(LieAutoencoderOptions(6, 4).activation(activation));
  };
  Stack sigmoid = make_classifier({lie(Activation::Sigmoid)}, 3);
  const auto before = sigmoid->clone();
  const Stack relu = make_classifier({lie(Activation::ReLU)}, 3);
  save_stack(relu, file);
  EXPECT_ERROR(load_weights(*sigmoid, file), "has 0.activation relu, but the model has sigmoid");
  save_weights(*relu, file);
  EXPECT_ERROR(load_weights(*sigmoid, file), "has 0.activation relu");
  expect_same_tensors(*sigmoid, *before);

  save_weights(*lie(Activation::Tanh), file);
  EXPECT_ERROR(load_weights(*lie(Activation::Sigmoid), file), "has activation tanh");
  save_weights(*RBM(RBMOptions(6, 4).visible_units(Units::Gaussian)), file);
  EXPECT_ERROR(load_weights(*RBM(6, 4), file), "has visible_mean identity");
}

TEST_F(Checkpoint, AFileOfAnotherKindIsNamedAsWhatItIs) {
  const Stack stack = make_encoder({RBM(3, 2)});
  export_torchscript(stack, file);
  EXPECT_ERROR(load_stack(file), "is a TorchScript model");
  write_file(file, "<html>");
  EXPECT_ERROR(load_stack(file), "is not a liestack checkpoint");
}

TEST_F(Checkpoint, SavingThroughSymbolicLinksWritesTheirTarget) {
  std::filesystem::create_directory(folder / "store");
  std::filesystem::create_symlink("store/link.pt", file);
  std::filesystem::create_symlink("../real.pt", folder / "store/link.pt");
  for (const int64_t width : {2, 5}) { // Dangling, and then not.
    save_stack(make_encoder({RBM(3, width)}), file);
    EXPECT_TRUE(is_symlink(file) && is_symlink(folder / "store/link.pt"));
    EXPECT_EQ(load_stack(folder / "real.pt")->layers()[0]->outputs(), width);
  }
  std::filesystem::create_symlink("loop.pt", folder / "loop.pt");
  EXPECT_ERROR(write_atomically(folder / "loop.pt", "x"), "form a loop");
}

TEST_F(Checkpoint, AViewIsSavedWithoutTheRestOfItsMemory) {
  torch::nn::Module saved;
  torch::nn::Module loaded;
  saved.register_buffer("row", at::randn({1000, 100})[7]);
  loaded.register_buffer("row", at::zeros({100}));
  save_weights(saved, file);
  load_weights(loaded, file);
  expect_same_tensors(loaded, saved);
  EXPECT_LT(file_size(file), 4000U);
}

} // namespace
