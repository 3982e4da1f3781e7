// What release 0.1.0 wrote opens, and gives what that release computed from it.
#include "io/release.h"
#include "io/version1/runs.h"

namespace {

class Version1 : public FilesOfARelease {
 protected:
  Version1() : FilesOfARelease("version1") {}

  [[nodiscard]] std::vector<AnyLayer> pretrained() const {
    std::vector<AnyLayer> layers = version1::layers();
    load_weights(layers[0].module(), file("rbm.pt"));
    load_weights(layers[1].module(), file("lie.pt"));
    return layers;
  }

  [[nodiscard]] TrainOptions resuming(const std::string& name) const {
    return version1::schedule().checkpoint(checkpoint_file(file(name + ".pt")));
  }

  at::Tensor inputs = version1::inputs();
};

TEST_F(Version1, StacksAndWeightsOpen) {
  EXPECT_THAT(load_stack(file("autoencoder.pt"))(inputs), IsNear(expected("autoencoder"), 1e-5));
  Stack classifier = load_stack(file("classifier.pt"));
  EXPECT_THAT(classifier(inputs), IsNear(expected("fine-tuning"), 1e-4));
  EXPECT_TRUE(is_tagged_orthonormal(classifier->layers()[1]->weight));
  EXPECT_THAT(make_encoder(pretrained())(inputs), IsNear(expected("pretraining"), 1e-4));
}

TEST_F(Version1, AStackThatPythonWroteToTheFormatOpens) {
  Stack stack = load_stack(file("from-python.pt"));
  // One unit of weight (0.6, 0.8), centre (1, 1), gain 0.5 and bias −0.1; its logits are y and 1 −
  // 2y.
  const double y = std::tanh((0.5 * ((0.6 * 1) + (0.8 * 2))) - 0.1);
  EXPECT_THAT(stack(at::tensor({2.F, 3.F})), IsNear(at::tensor({y, 1 - (2 * y)}), 1e-6));
  EXPECT_EQ(stack->kind(), StackKind::Classifier);
  EXPECT_TRUE(is_tagged_orthonormal(stack->layers()[0]->weight));
}

TEST_F(Version1, PretrainingResumesAndCanBeStoppedAgain) {
  const TrainOptions options = resuming("pretraining");
  pretrain(version1::layers(), inputs, TrainOptions(options).on_progress([](Progress& progress) {
    EXPECT_EQ(progress.stage, "layer 2");
    progress.stop = true;
  }));
  const std::vector<AnyLayer> layers = version1::layers();
  EXPECT_EQ(pretrain(layers, inputs, options).epochs.size(), 6U);
  EXPECT_THAT(make_encoder(layers)(inputs), IsNear(expected("pretraining"), 1e-4));
}

TEST_F(Version1, FineTuningResumes) {
  for (const bool keep : {true, false}) {
    const std::string name = keep ? "fine-tuning" : "free-fine-tuning";
    Stack stack = make_classifier(pretrained(), 3);
    fine_tune(stack, inputs, version1::labels(), version1::fine_tuning(resuming(name), keep));
    EXPECT_THAT(stack(inputs), IsNear(expected(name), 1e-4));
  }
}

TEST_F(Version1, ASnapshotOfAnotherRunIsStillRefused) {
  const std::vector<AnyLayer> layers = version1::layers();
  EXPECT_ERROR(pretrain(layers, inputs, resuming("pretraining").seed(8)), "seed 7, not 8");
  EXPECT_ERROR(pretrain(layers, inputs, resuming("pretraining").lr(0.5)), "lr unset, not 0.5");
  EXPECT_ERROR(pretrain(layers, inputs.flip(0), resuming("pretraining")), "other data");
  EXPECT_ERROR(pretrain({layers[0]}, inputs, resuming("pretraining")), "other layers");
}

TEST_F(Version1, OptimizersResume) {
  const auto go_on = [](auto& optimizer) { version1::take_steps(optimizer, 5, 10); };
  expect_optimizer_resumes("sgd", StiefelSGD(version1::parameters(), 1), go_on);
  expect_optimizer_resumes("adam", StiefelAdam(version1::parameters()), go_on);
  expect_optimizer_resumes("adamw", StiefelAdamW(version1::parameters()), go_on);
}

} // namespace
