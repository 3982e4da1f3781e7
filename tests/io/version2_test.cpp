// What release 0.2.0 wrote opens, and gives what that release computed from it.
#include "io/release.h"
#include "io/version2/runs.h"

namespace {

class Version2 : public FilesOfARelease {
 protected:
  Version2() : FilesOfARelease("version2") {}

  [[nodiscard]] std::vector<AnyLayer> layers(const std::string& stage) const {
    std::vector<AnyLayer> all = version2::layers();
    for (size_t i = 0; i < all.size(); ++i) {
      load_weights(all[i].module(), file(c10::str(stage, "-", i, ".pt")));
    }
    return all;
  }

  // Over the size of each column, since the table's units differ.
  void expect_outputs(const Stack& stack, const std::string& name, double tolerance) const {
    const at::Tensor sizes = expected(name).abs().amax(0);
    EXPECT_THAT(predict(stack, table) / sizes, IsNear(expected(name) / sizes, tolerance)) << name;
  }

  void expect_resumes(const std::string& name,
                      const std::function<History(const TrainOptions&)>& train) const {
    int64_t epochs_run = 0;
    const History history = train(
        TrainOptions()
            .checkpoint(checkpoint_file(file(name + ".pt")))
            .on_progress([&](Progress& now) { epochs_run += now.step == now.steps ? 1 : 0; }));
    EXPECT_EQ(std::ssize(history.epochs) - epochs_run,
              expected(name + "/epochs")[0].item<int64_t>())
        << name;
    EXPECT_GE(epochs_run, 2) << name;
  }

  at::Tensor table = version2::table();
};

TEST_F(Version2, StacksOpen) {
  for (const std::string name : {"classifier", "regressor", "autoencoder", "head", "certified"}) {
    expect_outputs(load_stack(file(name + ".pt")), name, 1e-4);
  }
  EXPECT_GT(largest(certified_radius(load_stack(file("certified.pt")), table)), 1);
  EXPECT_THAT(predict(load_stack(file("categorical.pt")), version2::states()),
              IsNear(expected("categorical"), 1e-5));
}

TEST_F(Version2, WeightsOpenWithTheirTags) {
  expect_outputs(make_encoder(layers("pretrained")), "pretrained", 1e-4);
  version2::Tagged model;
  load_weights(model, file("tagged.pt"));
  for (const auto& parameter : model.named_parameters()) {
    EXPECT_THAT(parameter.value(), IsBitEqual(expected("tagged/" + parameter.key())));
  }
  EXPECT_TRUE(is_tagged_orthogonal(model.grouped->weight) &&
              is_tagged_orthogonal(model.up->weight));
  EXPECT_TRUE(is_tagged_orthonormal(model.heads->weight));
  EXPECT_FALSE(is_tagged_orthogonal(model.free->weight));
  for (const at::Tensor& weight : {model.grouped->weight, model.up->weight, model.heads->weight}) {
    EXPECT_LT(orthogonality_error(weight), 1e-5); // Only if it is read as the same matrices.
  }
}

TEST_F(Version2, DefaultPretrainingResumes) {
  const std::vector<AnyLayer> all = layers("untrained");
  expect_resumes("pretraining", [&](const auto& options) { return pretrain(all, table, options); });
  expect_outputs(make_encoder({all[0], all[1]}), "pretraining", 1e-3);
}

TEST_F(Version2, DefaultFineTuningResumes) {
  const std::vector<AnyLayer> pretrained = layers("pretrained");
  const at::Tensor labels = version2::labels();
  const auto check = [&](const std::string& name, const Stack& stack,
                         const std::function<History(const Stack&, const TrainOptions&)>& train) {
    expect_resumes(name + "-run", [&](const auto& options) { return train(stack, options); });
    expect_outputs(stack, name, 1e-3);
  };
  check("classifier", make_classifier(pretrained, 3), [&](const auto& stack, const auto& options) {
    return fine_tune(stack, table, labels, options);
  });
  check("regressor", make_regressor(pretrained, 2), [&](const auto& stack, const auto& options) {
    return fine_tune(stack, table, version2::targets(),
                     FineTuneOptions(options).validation_split(0.2));
  });
  check("autoencoder", make_autoencoder(pretrained),
        [&](const auto& stack, const auto& options) { return fine_tune(stack, table, options); });
  check("head", make_classifier(pretrained, 3), [&](const auto& stack, const auto& options) {
    return train_head(stack, table, labels, options);
  });
}

TEST_F(Version2, OptimizersResume) {
  const auto go_on = [](torch::optim::Optimizer& optimizer) { version2::take_steps(optimizer, 2); };
  expect_optimizer_resumes("sgd", StiefelSGD(version2::parameters(), 1), go_on);
  expect_optimizer_resumes("adam", StiefelAdam(version2::parameters()), go_on);
  expect_optimizer_resumes("adamw", StiefelAdamW(version2::parameters()), go_on);
  expect_optimizer_resumes("rmsprop", StiefelRMSprop(version2::parameters()), go_on);
  expect_optimizer_resumes("adagrad", StiefelAdagrad(version2::parameters()), go_on);
  const std::vector<at::Tensor> all = version2::parameters();
  expect_optimizer_resumes("lbfgs", StiefelLBFGS({all[0], all[2]}), go_on);
}

} // namespace
