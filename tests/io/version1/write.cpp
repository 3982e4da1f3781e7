// Wrote the .pt files of this folder, as its working directory, when built against be28d60.
// expected.pt holds what that release computed from each of the others.
#include "runs.h"

#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/serialize.h>
#include <torch/utils.h>

namespace {

using namespace version1;

TrainOptions stopped_in(const std::string& stage, const std::string& file) {
  return schedule().checkpoint(checkpoint_file(file)).on_progress([=](Progress& progress) {
    progress.stop = progress.stage == stage && progress.epoch == 2;
  });
}

} // namespace

int main() {
  torch::manual_seed(0);
  c10::Dict<std::string, at::Tensor> expected;
  const std::vector<AnyLayer> pretrained = layers();
  pretrain(pretrained, inputs(), stopped_in("layer 2", "pretraining.pt"));
  pretrain(pretrained, inputs(),
           schedule().checkpoint({checkpoint_file("pretraining.pt").load, {}}));
  expected.insert("pretraining", make_encoder(pretrained)(inputs()).detach());
  save_weights(pretrained[0].module(), "rbm.pt");
  save_weights(pretrained[1].module(), "lie.pt");
  save_stack(make_autoencoder(pretrained), "autoencoder.pt");
  expected.insert("autoencoder", make_autoencoder(pretrained)(inputs()).detach());

  for (const bool keep : {true, false}) {
    const std::string name = keep ? "fine-tuning" : "free-fine-tuning";
    Stack stack = make_classifier(pretrained, 3);
    fine_tune(stack, inputs(), labels(),
              fine_tuning(stopped_in("fine-tuning", name + ".pt"), keep));
    const Checkpointer only_load{checkpoint_file(name + ".pt").load, {}};
    fine_tune(stack, inputs(), labels(), fine_tuning(schedule().checkpoint(only_load), keep));
    expected.insert(name, stack(inputs()).detach());
    if (keep) {
      save_stack(stack, "classifier.pt");
    }
  }

  const auto record = [&](const std::string& name, torch::optim::Optimizer&& optimizer) {
    const std::vector<at::Tensor>& all = optimizer.param_groups().front().params();
    take_steps(optimizer, 0, 5);
    torch::save(optimizer, name + ".pt");
    for (const std::string when : {"/saved/", "/resumed/"}) {
      for (size_t i = 0; i < all.size(); ++i) {
        expected.insert(name + when + std::to_string(i), all[i].clone());
      }
      take_steps(optimizer, 5, 10);
    }
  };
  record("sgd", StiefelSGD(parameters(), torch::optim::SGDOptions(0.02).momentum(0.9)));
  record("adam", StiefelAdam(parameters(), torch::optim::AdamOptions(0.02).amsgrad(true)));
  record("adamw", StiefelAdamW(parameters(), torch::optim::AdamWOptions(0.02)));

  const std::vector<char> bytes = torch::jit::pickle_save(expected);
  write_atomically("expected.pt", {bytes.data(), bytes.size()});
}
