// Two ranks as two threads, each with its own Gloo backend on the loopback interface. The tests of
// the example run them as processes.
#include "support/fixtures.h"

#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include <future>

namespace {

void on_two_ranks(const std::function<void(int rank, c10d::Backend& backend)>& work) {
  using Gloo = c10d::ProcessGroupGloo;
  const auto store = c10::make_intrusive<c10d::HashStore>();
  const auto run = [&](int rank) {
    const auto options = Gloo::Options::create(std::chrono::seconds(60));
    options->devices.push_back(Gloo::createDeviceForHostname("127.0.0.1"));
    work(rank, *c10::make_intrusive<Gloo>(store, rank, 2, options));
  };
  auto other = std::async(std::launch::async, run, 1);
  run(0);
  other.get();
}

TEST(Distributed, GradientsAreAveragedWhateverTheirStridesOrPresence) {
  const at::Tensor values = at::randn({2, 3, 4});
  on_two_ranks([&](int rank, c10d::Backend& backend) {
    const std::vector parameters{at::zeros({3, 4}), at::zeros({2}, at::kComplexDouble),
                                 at::zeros({5})};
    parameters[0].mutable_grad() = rank == 0 ? values[0].clone() : values[1].t().contiguous().t();
    if (rank == 1) {
      parameters[1].mutable_grad() = at::ones_like(parameters[1]);
    }
    average_gradients(parameters, backend);
    EXPECT_THAT(parameters[0].grad(), IsNear(values.mean(0), 1e-6));
    EXPECT_THAT(parameters[1].grad(), IsBitEqual(at::full_like(parameters[1], 0.5)));
    EXPECT_FALSE(parameters[2].grad().defined());
  });
}

TEST(Distributed, ReplicasStayBitEqualAndMatchOneProcess) {
  // 101 rows end each epoch on a batch of one, which leaves a rank idle.
  const Clusters data(101, 20, 3, at::kDouble);
  std::vector<std::vector<AnyLayer>> layers;
  for (const int seed : {1, 2, 1}) {
    seed_torch(seed);
    layers.push_back({RBM(20, 15), RBM(RBMOptions(15, 12).rule(RBMRule::PCD).centred(true)),
                      LieAutoencoder(12, 6)});
    for (const AnyLayer& layer : layers.back()) {
      layer.module().to(at::kDouble);
    }
  }
  std::vector<Stack> stacks(3, nullptr);
  const auto train = [&](int replica, c10d::Backend* backend) {
    const auto options = TrainOptions().epochs(2).batch_size(25).backend(backend);
    pretrain(layers[replica], data.inputs, options);
    stacks[replica] = make_classifier(layers[replica], 3);
    fine_tune(stacks[replica], data.inputs, data.labels, FineTuneOptions(options).dropout(0.2));
  };
  on_two_ranks([&](int rank, c10d::Backend& backend) { train(rank, &backend); });
  train(2, nullptr);
  expect_same_tensors(*stacks[1], *stacks[0]);
  expect_same_tensors(*stacks[2], *stacks[0], 1e-7);
}

TEST(Distributed, CentredCDOnBinarizedRowsMatchesOneProcess) {
  const at::Tensor inputs = Clusters(101, 20, 3, at::kDouble).inputs;
  std::vector<RBM> rbms;
  for (int replica = 0; replica < 3; ++replica) {
    seed_torch(1);
    rbms.emplace_back(RBMOptions(20, 15).k(3).states(States::Sampled).centred(true).binarize(true));
    rbms.back()->to(at::kDouble);
  }
  const auto train = [&](int replica, c10d::Backend* backend) {
    pretrain({rbms[replica]}, inputs, TrainOptions().epochs(2).batch_size(25).backend(backend));
  };
  on_two_ranks([&](int rank, c10d::Backend& backend) { train(rank, &backend); });
  train(2, nullptr);
  expect_same_tensors(*rbms[1], *rbms[0]);
  expect_same_tensors(*rbms[2], *rbms[0], 1e-12);
}

TEST(Distributed, LBFGSSharesItsPiecesAndMatchesOneProcess) {
  const Clusters data(2500, 20, 3, at::kDouble);
  const std::vector<AnyLayer> layers{SparseAutoencoder(20, 4)};
  layers[0].module().to(at::kDouble);
  const std::vector stacks{make_classifier(layers, 3), make_classifier(layers, 3),
                           make_classifier(layers, 3)};
  const auto train = [&](int replica, c10d::Backend* backend) {
    fine_tune(stacks[replica], data.inputs, data.labels,
              TrainOptions()
                  .optimizer(OptimizerKind::LBFGS)
                  .epochs(5)
                  .weight_decay(0.01)
                  .backend(backend));
  };
  on_two_ranks([&](int rank, c10d::Backend& backend) { train(rank, &backend); });
  train(2, nullptr);
  expect_same_tensors(*stacks[1], *stacks[0]);
  expect_same_tensors(*stacks[2], *stacks[0], 1e-9);
}

TEST(Distributed, OneRanksRequestStopsBoth) {
  const at::Tensor inputs = Clusters().inputs;
  const std::vector<AnyLayer> layers{RBM(20, 5), RBM(20, 5)};
  on_two_ranks([&](int rank, c10d::Backend& backend) {
    const auto stop = [&](Progress& progress) { progress.stop = rank == 1; };
    EXPECT_TRUE(pretrain({layers[rank]}, inputs, TrainOptions().backend(&backend).on_progress(stop))
                    .stopped);
  });
}

} // namespace
