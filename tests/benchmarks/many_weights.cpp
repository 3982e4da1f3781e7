// The time of a step of many weights at once, on any device. peers.py times POGO on the same cases.
#include "methods.h"
#include "suites.h"
#include "timing.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <liestack/optim/sgd.h>
#include <liestack/stiefel/tag.h>

namespace bench {
namespace {

struct EqualWeights {
  int64_t count, m, n;

  /// As one parameter, not as `count` of them.
  bool stacked = false;
};

void many_weights(benchmark::State& state, const std::vector<EqualWeights>& model,
                  at::Device device, liestack::Retraction retraction) {
  at::set_num_threads(1);
  at::manual_seed(0);
  std::vector<at::Tensor> parameters;
  for (const auto& [count, m, n, stacked] : model) {
    const at::Tensor values =
        stacked ? at::randn({count, n, m}, device) : at::randn({n, m}, device);
    liestack::make_orthonormal(values, liestack::OrthonormalOptions().stack(stacked ? count : 1));
    for (int64_t i = 0; i < (stacked ? 1 : count); ++i) {
      const at::Tensor& parameter = parameters.emplace_back(values.clone());
      liestack::copy_orthonormal_tags({values}, {parameter});
      parameter.mutable_grad() = at::randn_like(parameter) / (std::sqrt(m) + std::sqrt(n));
    }
  }
  liestack::StiefelSGD optimizer(parameters, 0.03, retraction);
  const auto step = [&] {
    optimizer.step();
    static_cast<void>(parameters.back().flatten()[0].item<float>()); // Waits for the device.
  };
  step();
  state.counters["seconds"] = report_ratio(state, step, [] {});
}

} // namespace

void add_many_weights(at::Device device) {
  const std::vector<std::tuple<std::string, std::vector<EqualWeights>, int>> cases{
      {"200000 of 3x3", {{200'000, 3, 3, true}}, 15},
      {"4096 of 5x5", {{4096, 5, 5, true}}, 100},
      {"128 of 4096x16", {{128, 4096, 16}}, 7},
      {"48 of 768x768, 24 of 3072x768", {{48, 768, 768}, {24, 3072, 768}}, 3},
      {"1 of 4096x4096", {{1, 4096, 4096}}, 3}};
  for (const auto& [name, model, iterations] : cases) {
    for (const auto retraction : {liestack::Retraction::Polar, liestack::Retraction::Geodesic}) {
      add("many/" + name_of(retraction) + "/" + name, [=, model = model](auto& state) {
        many_weights(state, model, device, retraction);
      })->Iterations(iterations);
    }
  }
}

} // namespace bench
