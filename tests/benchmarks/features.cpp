// Seconds for each public feature from C++, on the inputs of features.py.
#include "suites.h"
#include "timing.h"

#include <ATen/Parallel.h>
#include <liestack/liestack.h>
#include <torch/nn/modules/rnn.h>

#include <filesystem>

namespace bench {
namespace {

struct Size {
  const char* name;

  /// Of a weight.
  int64_t outputs, inputs;

  /// Of a table, and of the hidden layers on it.
  int64_t rows, columns, hidden;
};

constexpr std::array kSizes{Size{"small", 24, 90, 600, 18, 32},
                            Size{"large", 640, 2300, 20'000, 330, 192}};

constexpr int64_t kClasses = 7;
constexpr const char* kFile = "benchmark-feature.pt";

// Only the shape of the data decides these times, since every schedule is set.
liestack::TrainOptions schedule() {
  return liestack::TrainOptions().epochs(5).batch_size(200);
}

liestack::Stack trained_stack(const Size& size, const at::Tensor& table) {
  const std::vector<liestack::AnyLayer> layers{
      liestack::LieAutoencoder(size.columns, size.hidden),
      liestack::LieAutoencoder(size.hidden, size.hidden / 2)};
  liestack::pretrain(layers, table, liestack::TrainOptions().epochs(0));
  liestack::Stack stack = liestack::make_classifier(layers, kClasses);
  liestack::fine_tune(stack, table, table.slice(1, 0, kClasses).argmax(1), schedule());
  return stack;
}

template <typename Optimizer> Action step_of(const Size& size, double lr) {
  const at::Tensor weight = at::randn({size.outputs, size.inputs}).requires_grad_();
  liestack::make_orthonormal(weight);
  const at::Tensor gradient = at::randn_like(weight);
  weight.mutable_grad() = gradient / at::linalg_matrix_norm(gradient, 2);
  return [optimizer = std::make_shared<Optimizer>(std::vector{weight}, lr)] { optimizer->step(); };
}

Action feature(const std::string& name, const Size& size) {
  const at::Tensor matrix = at::randn({size.outputs, size.inputs});
  const at::Tensor table = at::rand({size.rows, size.columns});
  if (name == "nearest_orthonormal") {
    return [=] { liestack::nearest_orthonormal(matrix); };
  }
  if (name == "StiefelSGD") {
    return step_of<liestack::StiefelSGD>(size, 0.03);
  }
  if (name == "StiefelAdam") {
    return step_of<liestack::StiefelAdam>(size, 1e-3);
  }
  if (name == "RBM.fit") {
    return [=] {
      const liestack::RBM rbm(
          liestack::RBMOptions(size.columns, size.hidden).rule(liestack::RBMRule::PCD).chains(50));
      liestack::pretrain(
          {rbm}, table,
          liestack::TrainOptions().epochs(2).batch_size(50).momentum(0).weight_decay(0));
    };
  }
  if (name == "StackClassifier.fit") {
    return [=] { trained_stack(size, table); };
  }
  if (name == "export of a GRU") {
    return [gru = torch::nn::GRU(size.columns, size.hidden), size] {
      liestack::export_torchscript(gru, at::rand({3, 2, size.columns}), kFile);
    };
  }
  return [=, stack = trained_stack(size, table)] { liestack::predict(stack, table); };
}

} // namespace

void add_features() {
  for (const std::string name :
       {"nearest_orthonormal", "StiefelSGD", "StiefelAdam", "RBM.fit", "StackClassifier.fit",
        "StackClassifier.predict", "export of a GRU"}) {
    for (const Size& size : kSizes) {
      add("feature/" + name + "/" + size.name, [=](benchmark::State& state) {
        at::set_num_threads(1);
        const Action work = feature(name, size);
        std::vector<double> times{seconds_of(work)};
        for ([[maybe_unused]] const auto iteration : state) {
          double spent = 0;
          while (spent < 0.3) {
            spent += times.emplace_back(seconds_of(work));
          }
        }
        state.SetIterationTime(median(times));
        std::filesystem::remove(kFile);
      })->Iterations(1);
    }
  }
}

} // namespace bench
