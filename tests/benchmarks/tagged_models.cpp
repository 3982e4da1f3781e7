// What tagging a whole model costs in accuracy, at the stock optimizers' own settings.
#include "data/dataset.h"
#include "suites.h"
#include "timing.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <liestack/optim/adam.h>
#include <liestack/optim/sgd.h>
#include <liestack/stiefel/tag.h>
#include <torch/nn.h>

namespace bench {
namespace {

namespace nn = torch::nn;

nn::Sequential perceptron(int depth) {
  constexpr int64_t kWidth = 64;
  nn::Sequential model;
  for (int i = 0; i < depth; ++i) {
    nn::Linear layer(i == 0 ? 784 : kWidth, i + 1 == depth ? 10 : kWidth);
    // From torch's own start, a free network of depth 16 hardly learns.
    nn::init::kaiming_normal_(layer->weight);
    nn::init::zeros_(layer->bias);
    model->push_back(layer);
    if (i + 1 < depth) {
      model->push_back(nn::ReLU());
    }
  }
  return model;
}

nn::Sequential convolutional_network() {
  return nn::Sequential(nn::Unflatten(1, std::vector<int64_t>{1, 28, 28}),
                        nn::Conv2d(nn::Conv2dOptions(1, 16, 5).stride(2)), nn::ReLU(),
                        nn::Conv2d(nn::Conv2dOptions(16, 32, 3).stride(2)), nn::ReLU(),
                        nn::Flatten(), nn::Linear(800, 64), nn::ReLU(), nn::Linear(64, 10));
}

/// Predicts each pixel of a 7×7 image of 16 greys from those before it.
struct PixelTransformer : nn::Module {
  static at::Tensor tokens_of(const at::Tensor& images) {
    return at::avg_pool2d(images.view({-1, 28, 28}), 4).flatten(1).mul(15.99).to(at::kLong);
  }

  at::Tensor forward(const at::Tensor& images) {
    const at::Tensor tokens = tokens_of(images).slice(1, 0, -1).t();
    const at::Tensor future = at::full({48, 48}, -HUGE_VALF).triu(1);
    return head(second(first(greys(tokens) + places, future), future)).permute({1, 2, 0});
  }

  nn::TransformerEncoderLayerOptions options =
      nn::TransformerEncoderLayerOptions(48, 2).dim_feedforward(96).dropout(0);
  nn::Embedding greys = register_module("greys", nn::Embedding(16, 48));
  at::Tensor places = register_parameter("places", at::randn({48, 1, 48}));
  nn::TransformerEncoderLayer first = register_module("1", nn::TransformerEncoderLayer(options));
  nn::TransformerEncoderLayer second = register_module("2", nn::TransformerEncoderLayer(options));
  nn::Linear head = register_module("head", nn::Linear(48, 16));
};

struct Trial {
  std::string model, optimizer, tag;
};

std::unique_ptr<torch::optim::Optimizer> optimizer_for(nn::Module& model, const Trial& trial) {
  const auto sgd = torch::optim::SGDOptions(0.01).momentum(0.9);
  if (trial.tag == "free") {
    if (trial.optimizer == "adam") {
      return std::make_unique<torch::optim::Adam>(model.parameters());
    }
    return std::make_unique<torch::optim::SGD>(model.parameters(), sgd);
  }
  trial.tag == "orthogonal" ? liestack::make_orthogonal(model) : liestack::make_orthonormal(model);
  if (trial.optimizer == "adam") {
    return std::make_unique<liestack::StiefelAdam>(model.parameters());
  }
  return std::make_unique<liestack::StiefelSGD>(model.parameters(), sgd);
}

// The accuracy in %, or the transformer's loss. At a constant rate it jumps by half a point from
// step to step, so it is the mean of ten times during the last tenth of the run.
double trained_score(const Trial& trial, const mnist::Dataset& data) {
  const bool is_transformer = trial.model == "transformer";
  nn::Sequential model = is_transformer         ? nn::Sequential(PixelTransformer())
                         : trial.model == "cnn" ? convolutional_network()
                                                : perceptron(trial.model == "depth4" ? 4 : 16);
  const auto optimizer = optimizer_for(*model, trial);
  const auto loss_of = [&](const at::Tensor& images, const at::Tensor& labels) {
    return at::cross_entropy_loss(model->forward(images),
                                  is_transformer ? PixelTransformer::tokens_of(images).slice(1, 1)
                                                 : labels);
  };
  const int64_t steps = is_transformer ? 1000 : 2000;
  const mnist::Split test = data.test.rows(0, is_transformer ? 500 : data.test.size());
  double score = 0;
  for (int64_t left = steps - 1; left >= 0; --left) {
    const at::Tensor rows = at::randint(data.train.size(), is_transformer ? 16 : 64, at::kLong);
    optimizer->zero_grad();
    loss_of(data.train.images.index_select(0, rows), data.train.labels.index_select(0, rows))
        .backward();
    optimizer->step();
    if (left < steps / 10 && left % (steps / 100) == 0) {
      const at::NoGradGuard no_grad;
      score += is_transformer
                   ? loss_of(test.images, {}).item<double>()
                   : model->forward(test.images).argmax(1).eq(test.labels).sum().item<double>() *
                         100 / static_cast<double>(test.size());
    }
  }
  return score / 10;
}

} // namespace

void add_tagged_models(const std::string& folder, bool validates) {
  const mnist::Dataset whole = mnist::load_dataset(folder, "");
  const mnist::Dataset data = validates ? whole.for_validation() : whole;
  for (const auto& [model, optimizer] : {std::pair("depth4", "adam"),
                                         {"depth4", "sgd"},
                                         {"depth16", "adam"},
                                         {"depth16", "sgd"},
                                         {"cnn", "adam"},
                                         {"cnn", "sgd"},
                                         {"transformer", "adam"}}) {
    for (const char* tag : {"free", "orthogonal", "orthonormal"}) {
      const auto run = [data, trial = Trial{model, optimizer, tag}](benchmark::State& state) {
        at::set_num_threads(1);
        double sum = 0;
        for (uint64_t seed = 0; [[maybe_unused]] const auto iteration : state) {
          at::manual_seed(seed++);
          state.SetIterationTime(seconds_of([&] { sum += trained_score(trial, data); }));
        }
        state.counters["score"] = {sum, benchmark::Counter::kAvgIterations};
      };
      add(fmt::format("tagged/{}/{}/{}", model, optimizer, tag), run)->Iterations(3);
    }
  }
}

} // namespace bench
