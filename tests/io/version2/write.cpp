// Wrote the .pt files of this folder, as its working directory, when built against c0604d8.
// expected.pt holds what that release computed from each of the others.
#include "runs.h"

#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/serialize.h>
#include <torch/utils.h>

namespace {

using namespace version2;
using Expected = c10::Dict<std::string, at::Tensor>;

// Leaves `train` unfinished in `name`.pt, in the third epoch from the end of `stage`, and then
// finishes it in memory.
void stop_and_finish(const std::string& name, const std::string& stage, Expected& expected,
                     const std::function<History(const TrainOptions&)>& train) {
  const Checkpointer file = checkpoint_file(name + ".pt");
  const History stopped = train(TrainOptions().checkpoint(file).on_progress(
      [&](Progress& now) { now.stop = now.stage == stage && now.epoch + 2 == now.epochs; }));
  TORCH_CHECK(stopped.stopped, name, " ran to its end");
  const History whole = train(TrainOptions().checkpoint({file.load, {}}));
  expected.insert(name + "/epochs",
                  at::tensor({std::ssize(stopped.epochs), std::ssize(whole.epochs)}));
}

void write_runs(Expected& expected) {
  const std::vector<AnyLayer> pretrained = layers();
  for (size_t i = 0; i < pretrained.size(); ++i) {
    save_weights(pretrained[i].module(), c10::str("untrained-", i, ".pt"));
  }
  stop_and_finish("pretraining", "layer 2", expected, [&](const TrainOptions& options) {
    return pretrain(pretrained, table(), options);
  });
  for (size_t i = 0; i < pretrained.size(); ++i) {
    save_weights(pretrained[i].module(), c10::str("pretrained-", i, ".pt"));
  }
  expected.insert("pretraining", predict(make_encoder({pretrained[0], pretrained[1]}), table()));
  expected.insert("pretrained", predict(make_encoder(pretrained), table()));

  const auto tune = [&](const std::string& name, const Stack& stack, const std::string& stage,
                        const std::function<History(const TrainOptions&)>& train) {
    stop_and_finish(name + "-run", stage, expected, train);
    save_stack(stack, name + ".pt");
    expected.insert(name, predict(stack, table()));
  };
  const Stack classifier = make_classifier(pretrained, 3);
  tune("classifier", classifier, "fine-tuning",
       [&](const auto& options) { return fine_tune(classifier, table(), labels(), options); });
  const Stack regressor = make_regressor(pretrained, 2);
  tune("regressor", regressor, "fine-tuning", [&](const auto& options) {
    return fine_tune(regressor, table(), targets(), FineTuneOptions(options).validation_split(0.2));
  });
  const Stack autoencoder = make_autoencoder(pretrained);
  tune("autoencoder", autoencoder, "fine-tuning",
       [&](const auto& options) { return fine_tune(autoencoder, table(), options); });
  const Stack head = make_classifier(pretrained, 3);
  tune("head", head, "head",
       [&](const auto& options) { return train_head(head, table(), labels(), options); });
}

void write_models(Expected& expected) {
  const RBM categorical(RBMOptions(4, 5).visible_units(Units::Categorical).categories(3));
  pretrain({categorical}, states());
  save_stack(make_encoder({categorical}), "categorical.pt");
  expected.insert("categorical", predict(make_encoder({categorical}), states()));

  const Stack certified = make_classifier(
      {LieAutoencoder(LieAutoencoderOptions(6, 8).gain(false).activation(Activation::MaxMin))}, 3,
      true);
  fine_tune(certified, table(), labels(), FineTuneOptions().radius(1));
  save_stack(certified, "certified.pt");
  expected.insert("certified", predict(certified, table()));

  Tagged tagged;
  make_orthonormal(tagged.heads->weight, OrthonormalOptions().stack(3));
  make_orthogonal(tagged, [](const std::string& name) { return name != "free.weight"; });
  make_orthonormal(tagged.heads->weight);
  save_weights(tagged, "tagged.pt");
  for (const auto& parameter : tagged.named_parameters()) {
    expected.insert("tagged/" + parameter.key(), parameter.value().detach());
  }
}

void write_optimizers(Expected& expected) {
  using namespace torch::optim;
  const auto record = [&](const std::string& name, Optimizer&& optimizer) {
    const std::vector<at::Tensor>& all = optimizer.param_groups().front().params();
    take_steps(optimizer, 3);
    torch::save(optimizer, name + ".pt");
    for (const std::string when : {"/saved/", "/resumed/"}) {
      for (size_t i = 0; i < all.size(); ++i) {
        expected.insert(name + when + std::to_string(i), all[i].clone());
      }
      take_steps(optimizer, 2);
    }
  };
  record("sgd", StiefelSGD(parameters(), SGDOptions(0.02).momentum(0.9)));
  record("adam", StiefelAdam(parameters(), AdamOptions(0.02).amsgrad(true)));
  record("adamw", StiefelAdamW(parameters(), AdamWOptions(0.02)));
  record("rmsprop",
         StiefelRMSprop(parameters(), RMSpropOptions(0.01).centered(true).momentum(0.5)));
  record("adagrad", StiefelAdagrad(parameters(), AdagradOptions(0.05)));
  const std::vector<at::Tensor> all = parameters();
  record("lbfgs", StiefelLBFGS({all[0], all[2]}, LBFGSOptions().max_iter(1)));
}

} // namespace

int main() {
  torch::manual_seed(0);
  Expected expected;
  write_runs(expected);
  write_models(expected);
  write_optimizers(expected);
  const std::vector<char> bytes = torch::jit::pickle_save(expected);
  write_atomically("expected.pt", {bytes.data(), bytes.size()});
}
