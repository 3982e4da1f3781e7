// Seconds for each public feature from C++, on the inputs of features.py.
#include "suites.h"
#include "timing.h"

#include <ATen/Parallel.h>
#include <liestack/liestack.h>
#include <torch/nn/modules/rnn.h>

#include <filesystem>
#include <map>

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
  return liestack::TrainOptions().automatic(false).epochs(5).batch_size(200).retraction(
      liestack::Retraction::Polar);
}

at::Tensor table_of(const Size& size) {
  return at::rand({size.rows, size.columns});
}

at::Tensor weight_of(const Size& size) {
  return liestack::nearest_orthonormal(at::randn({size.outputs, size.inputs}));
}

at::Tensor of_norm_1(const at::Tensor& matrix) {
  return matrix / at::linalg_matrix_norm(matrix, 2);
}

std::vector<liestack::AnyLayer> layers_for(const Size& size, const at::Tensor& table,
                                           bool gain = true) {
  std::vector<liestack::AnyLayer> layers;
  for (const auto& [inputs, hidden] :
       {std::pair(table.size(1), size.hidden), {size.hidden, size.hidden / 2}}) {
    layers.emplace_back(
        liestack::LieAutoencoder(liestack::LieAutoencoderOptions(inputs, hidden).gain(gain)));
  }
  liestack::pretrain(layers, table, liestack::TrainOptions().epochs(0));
  return layers;
}

liestack::Stack trained_stack(const Size& size, const at::Tensor& table) {
  liestack::Stack stack = liestack::make_classifier(layers_for(size, table), kClasses);
  liestack::fine_tune(stack, table, at::arange(table.size(0)) % kClasses, schedule());
  return stack;
}

liestack::RBM trained_rbm(const Size& size, const at::Tensor& table) {
  liestack::RBM rbm(
      liestack::RBMOptions(size.columns, size.hidden).rule(liestack::RBMRule::PCD).chains(50));
  liestack::pretrain({rbm}, table,
                     liestack::TrainOptions().epochs(2).batch_size(50).momentum(0).weight_decay(0));
  return rbm;
}

at::Tensor sparse_table_of(const Size& size) {
  return at::rand({size.rows / 4, 30 * size.columns}).lt(0.003).to(at::kFloat).to_sparse();
}

template <typename Optimizer> Action step_of(const Size& size, double lr) {
  const at::Tensor weight = weight_of(size).requires_grad_();
  liestack::make_orthonormal(weight);
  weight.mutable_grad() = of_norm_1(at::randn_like(weight));
  return [optimizer = std::make_shared<Optimizer>(
              std::vector{weight}, lr, liestack::Retraction::Polar)] { optimizer->step(); };
}

/// Makes a feature's inputs, and returns the call to time.
using Feature = std::function<Action(const Size&)>;

template <typename Call> Feature on_table(Call call, at::Tensor (*make)(const Size&) = table_of) {
  return [=](const Size& size) { return [=, table = make(size)] { call(size, table); }; };
}

template <typename Train, typename Call>
Feature on_model(Train train, Call call, at::Tensor (*make)(const Size&) = table_of) {
  return [=](const Size& size) {
    const at::Tensor table = make(size);
    return [=, model = train(size, table)] {
      const at::NoGradGuard no_grad;
      call(model, table);
    };
  };
}

std::map<std::string, Feature> features() {
  using namespace liestack;
  using at::Tensor;
  const auto certifiable = [](const Size& size, const Tensor& table) {
    return make_classifier(layers_for(size, table, /*gain=*/false), kClasses);
  };
  const auto lie_layer = [](const Size& size, const Tensor& table) {
    LieAutoencoder layer(size.columns, size.columns / 3);
    pretrain({layer}, table);
    return layer;
  };
  return {
      {"nearest_orthonormal",
       [](const Size& size) {
         return [matrix = at::randn({size.outputs, size.inputs})] { nearest_orthonormal(matrix); };
       }},
      {"geodesic",
       [](const Size& size) {
         const Tensor x = weight_of(size);
         return [x, v = of_norm_1(project_tangent(x, at::randn_like(x)))] { geodesic(x, v); };
       }},
      {"StiefelSGD", [](const Size& size) { return step_of<StiefelSGD>(size, 0.03); }},
      {"StiefelAdam", [](const Size& size) { return step_of<StiefelAdam>(size, 1e-3); }},
      {"StiefelRMSprop", [](const Size& size) { return step_of<StiefelRMSprop>(size, 1e-4); }},
      {"StiefelAdagrad", [](const Size& size) { return step_of<StiefelAdagrad>(size, 1e-3); }},
      {"RBM.fit", on_table(trained_rbm)},
      {"RBM.transform",
       on_model(trained_rbm, [](const RBM& rbm, const Tensor& x) { return rbm->encode(x); })},
      {"RBM.gibbs",
       on_model(trained_rbm, [](const RBM& rbm, const Tensor& x) { return rbm->gibbs(x, 1); })},
      {"RBM.log_likelihood", on_model(trained_rbm,
                                      [](const RBM& rbm, const Tensor& x) {
                                        free_energy(rbm, x);
                                        estimate_log_partition(rbm,
                                                               AISOptions().steps(1000).data(x));
                                      })},
      {"LieAutoencoder.transform",
       on_model(lie_layer,
                [](const LieAutoencoder& layer, const Tensor& x) { return layer->encode(x); })},
      {"StackClassifier.fit", on_table(trained_stack)},
      {"StackClassifier.predict", on_model(trained_stack, predict)},
      {"StackClassifier.fit, sparse", on_table(trained_stack, sparse_table_of)},
      {"StackClassifier.predict, sparse", on_model(trained_stack, predict, sparse_table_of)},
      {"StackRegressor.fit", on_table([](const Size& size, const Tensor& x) {
         fine_tune(make_regressor(layers_for(size, x), 1), x, x.select(1, 0) * x.select(1, 1),
                   schedule());
       })},
      {"certified_radius",
       on_model(certifiable,
                [](const Stack& stack, const Tensor& x) { return certified_radius(stack, x); })},
      {"save and load a stack", on_model(certifiable,
                                         [](const Stack& stack, const Tensor& /*x*/) {
                                           save_stack(stack, kFile);
                                           load_stack(kFile);
                                         })},
      {"export of a stack",
       on_model(certifiable,
                [](const Stack& stack, const Tensor& /*x*/) { export_torchscript(stack, kFile); })},
      {"export of a GRU", [](const Size& size) {
         return [gru = torch::nn::GRU(size.columns, size.hidden), size] {
           export_torchscript(gru, at::rand({3, 2, size.columns}), kFile);
         };
       }}};
}

} // namespace

void add_features() {
  for (const auto& feature : features()) {
    for (const Size& size : kSizes) {
      add("feature/" + feature.first + "/" + size.name, [=](benchmark::State& state) {
        at::set_num_threads(1);
        const Action work = feature.second(size);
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
