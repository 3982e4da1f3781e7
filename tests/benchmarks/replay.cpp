// The mean cost of the steps of a real training run, in the units of step_cost.cpp.
#include "data/dataset.h"
#include "methods.h"
#include "suites.h"
#include "timing.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <liestack/optim/adam.h>
#include <liestack/stiefel/tag.h>

namespace bench {
namespace {

constexpr int kReplayedSteps = 60;
constexpr std::array<int64_t, 5> kReplayedWidths{784, 512, 512, 256, 10};

struct Recording {
  at::Tensor start;
  std::vector<at::Tensor> gradients;
};

// The first steps of a ReLU network on MNIST under StiefelAdam, as one of its layers saw them.
Recording record(size_t layer, double lr) {
  static const mnist::Split data =
      mnist::load_split(mnist::find_files(MNIST_DIRECTORY, "", "train"));
  at::manual_seed(0);
  std::vector<at::Tensor> weights;
  for (size_t i = 1; i < kReplayedWidths.size(); ++i) {
    weights.push_back(random_weight(kReplayedWidths[i - 1], kReplayedWidths[i]).requires_grad_());
    liestack::make_orthonormal(weights.back());
  }
  Recording recording{weights[layer].detach().clone(), {}};
  liestack::StiefelAdam optimizer(weights, lr);
  for (int64_t step = 0; step < kReplayedSteps; ++step) {
    const mnist::Split batch = data.rows(256 * step, 256 * (step + 1));
    at::Tensor x = batch.images;
    for (const at::Tensor& weight : weights) {
      x = at::linear(x.relu(), weight);
    }
    optimizer.zero_grad();
    at::cross_entropy_loss(x, batch.labels).backward();
    recording.gradients.push_back(weights[layer].grad().clone());
    optimizer.step();
  }
  return recording;
}

void replay(benchmark::State& state, const char* method, size_t layer, double lr) {
  at::set_num_threads(1);
  const Recording recording = record(layer, lr);
  const Stepper step = make_stepper(method, recording.start, lr);
  const Action unit = unit_product(kReplayedWidths[layer], kReplayedWidths[layer + 1]);
  std::vector<double> units;
  double seconds = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    for (const at::Tensor& gradient : recording.gradients) {
      unit();
      units.push_back(seconds_of(unit));
      seconds += seconds_of([&] { step(gradient); });
    }
    state.SetIterationTime(seconds);
  }
  state.counters["ratio"] = seconds / kReplayedSteps / median(units);
}

} // namespace

void add_replays() {
  for (const double lr : {1e-3, 8e-3}) {
    for (size_t layer = 0; layer < 3; ++layer) {
      for (const char* method : {"polar-adam", "adam"}) {
        add(fmt::format("replay/{}/{}x{}/lr:{}", method, kReplayedWidths[layer],
                        kReplayedWidths[layer + 1], lr),
            [=](auto& state) { replay(state, method, layer, lr); })
            ->Iterations(1);
      }
    }
  }
}

} // namespace bench
