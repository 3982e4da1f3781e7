// How many times faster 1,000 small matrices step together than each under its own optimizer.
#include "suites.h"
#include "timing.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <liestack/optim/adam.h>
#include <liestack/optim/sgd.h>
#include <liestack/stiefel/tag.h>

namespace bench {
namespace {

constexpr int64_t kMatrices = 1000;

at::Tensor small_parameter(at::IntArrayRef sizes, int64_t stack) {
  at::Tensor parameter = at::randn(sizes);
  liestack::make_orthonormal(parameter, liestack::OrthonormalOptions().stack(stack));
  parameter.mutable_grad() = at::randn(sizes);
  return parameter;
}

void small_matrices(benchmark::State& state, int64_t m, int64_t n, bool stacked) {
  at::set_num_threads(1);
  at::manual_seed(0);
  const torch::optim::SGDOptions options(0.03 / (std::sqrt(m) + std::sqrt(n)));
  std::vector<at::Tensor> parameters;
  std::vector<liestack::StiefelSGD> singles;
  singles.reserve(kMatrices);
  for (int64_t i = 0; i < kMatrices; ++i) {
    parameters.push_back(small_parameter({n, m}, 1));
    singles.emplace_back(std::vector{small_parameter({n, m}, 1)}, options);
  }
  if (stacked) {
    parameters = {small_parameter({kMatrices, n, m}, kMatrices)};
  }
  liestack::StiefelSGD together(parameters, options);
  // Steps go back and forth, so that they keep their size.
  const auto step = [](liestack::StiefelSGD& optimizer) {
    auto& group = optimizer.param_groups().front().options();
    group.set_lr(-group.get_lr());
    optimizer.step();
  };
  report_ratio(state, [&] { step(together); }, [&] { std::ranges::for_each(singles, step); });
  state.counters["speedup"] = 1 / state.counters["ratio"];
}

// A step with next to no arithmetic, which from_python.py repeats.
void overhead(benchmark::State& state, int count) {
  at::set_num_threads(1);
  std::vector<at::Tensor> parameters(count);
  std::ranges::generate(parameters, [] { return small_parameter({4, 8}, 1); });
  liestack::StiefelAdam optimizer(parameters);
  state.counters["microseconds"] = 1e6 * report_ratio(state, [&] { optimizer.step(); }, [] {});
}

} // namespace

void add_small_matrices() {
  for (const int count : {1, 10, 100}) {
    add(fmt::format("overhead/{}", count), [=](auto& state) {
      overhead(state, count);
    })->Iterations(2000);
  }
  for (const int m : {16, 64}) {
    for (const bool stacked : {true, false}) {
      add(fmt::format("small/{}/{}x16", stacked ? "stacked" : "separate", m),
          [=](benchmark::State& state) { small_matrices(state, m, 16, stacked); })
          ->Iterations(15);
    }
  }
}

} // namespace bench
