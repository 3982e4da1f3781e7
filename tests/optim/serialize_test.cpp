#include "support/fixtures.h"

#include <torch/serialize.h>

namespace {

// Tied, half-precision, batched and untagged parameters under one optimizer.
template <typename Optimizer> struct Session {
  template <typename Options>
  explicit Session(const Options& options, Retraction retraction = Retraction::Geodesic)
      : optimizer(std::vector{parameters[0], parameters[0], parameters[1], parameters[2],
                              parameters[3], parameters[4], parameters[5]},
                  options, retraction) {
    make_orthogonal(parameters[5]);
  }

  void run(int64_t begin, int64_t end) {
    for (int64_t step = begin; step < end; ++step) {
      for (const at::Tensor& parameter : parameters) {
        parameter.mutable_grad() = Noise(step).normal_like(parameter);
      }
      optimizer.step();
    }
  }

  std::vector<at::Tensor> parameters{tagged_parameter(9, 4, at::kFloat),
                                     tagged_parameter(9, 4, at::kFloat),
                                     tagged_parameter(5, 8, at::kBFloat16),
                                     tagged_parameter(4, 4, at::kDouble),
                                     at::randn({3}),
                                     at::randn({3, 7}, at::kHalf)};
  Optimizer optimizer;
};

template <typename Optimizer, typename Options>
void expect_exact_resume_in_a_new_process(const Options& options,
                                          Retraction retraction = Retraction::Geodesic) {
  // The child runs this test again from its start, and finds the folder in its environment.
  const TemporaryFolder own_folder;
  setenv("LIESTACK_TEST_FOLDER", own_folder.path().c_str(), /*overwrite=*/0);
  const std::filesystem::path folder = std::getenv("LIESTACK_TEST_FOLDER");
  seed_torch(0);
  Session<Optimizer> unbroken(options, retraction);
  const auto first_half = [&] {
    unbroken.run(0, 10);
    torch::save(unbroken.parameters, folder / "parameters.pt");
    torch::save(unbroken.optimizer, folder / "optimizer.pt");
    std::filesystem::remove(own_folder.path());
    std::_Exit(0);
  };
  EXPECT_EXIT(first_half(), testing::ExitedWithCode(0), "");
  unsetenv("LIESTACK_TEST_FOLDER");
  unbroken.run(0, 20);

  Session<Optimizer> resumed(Options(123));
  std::vector<at::Tensor> saved;
  torch::load(saved, folder / "parameters.pt");
  for (size_t i = 0; i < saved.size(); ++i) {
    resumed.parameters[i].detach().copy_(saved[i].detach());
  }
  torch::load(resumed.optimizer, folder / "optimizer.pt");
  resumed.run(10, 20);
  for (size_t i = 0; i < saved.size(); ++i) {
    EXPECT_THAT(resumed.parameters[i], IsBitEqual(unbroken.parameters[i])) << i;
  }
}

TEST(SavedOptimizer, SGDResumesBitForBit) {
  expect_exact_resume_in_a_new_process<StiefelSGD>(torch::optim::SGDOptions(0.01).momentum(0.9));
}

TEST(SavedOptimizer, PolarSGDResumesBitForBit) {
  expect_exact_resume_in_a_new_process<StiefelSGD>(torch::optim::SGDOptions(0.01).momentum(0.9),
                                                   Retraction::Polar);
}

TEST(SavedOptimizer, MuonResumesBitForBit) {
  expect_exact_resume_in_a_new_process<StiefelMuon>(torch::optim::AdamWOptions(0.01),
                                                    Retraction::Polar);
}

TEST(SavedOptimizer, AdamResumesBitForBit) {
  expect_exact_resume_in_a_new_process<StiefelAdam>(torch::optim::AdamOptions(0.01).amsgrad(true));
}

TEST(SavedOptimizer, AdamWResumesBitForBit) {
  expect_exact_resume_in_a_new_process<StiefelAdamW>(torch::optim::AdamWOptions(0.01));
}

TEST(SavedOptimizer, RMSpropResumesBitForBit) {
  expect_exact_resume_in_a_new_process<StiefelRMSprop>(
      torch::optim::RMSpropOptions(0.01).momentum(0.5).centered(true));
}

TEST(SavedOptimizer, AdagradResumesBitForBit) {
  expect_exact_resume_in_a_new_process<StiefelAdagrad>(
      torch::optim::AdagradOptions(0.01).lr_decay(0.1));
}

TEST(SavedOptimizer, StateOfAnotherShapeIsRefusedAndChangesNothing) {
  StiefelAdam saved({tagged_parameter(6, 2)}, 0.5);
  step_with(saved, at::ones({6, 2}, at::kDouble));
  std::stringstream file;
  torch::save(saved, file);
  StiefelAdam other({tagged_parameter(4, 3)}, 0.1);
  EXPECT_ERROR(torch::load(other, file), "[6, 2]");
  EXPECT_TRUE(other.state().empty());
  EXPECT_EQ(other.param_groups().front().options().get_lr(), 0.1);
}

} // namespace
