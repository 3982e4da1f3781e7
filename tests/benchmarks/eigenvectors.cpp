// The time to the leading eigenvectors of a 1000×1000 matrix, with each method's best settings.
#include "methods.h"
#include "suites.h"
#include "timing.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>

namespace bench {
namespace {

// peers.py builds the same problem from the same seed.
struct EigenProblem {
  explicit EigenProblem(int64_t n) {
    at::manual_seed(0);
    axes = random_weight(1000, 1000).to(at::kDouble);
    spectrum = at::cat({at::linspace(1, 0.6, n), at::linspace(0.5, 0, 1000 - n)}).to(at::kDouble);
    negated = (axes.t() * -spectrum).mm(axes).to(at::kFloat);
    start = random_weight(1000, n);
    best = spectrum.slice(0, 0, n).sum().item<double>();
  }

  [[nodiscard]] double gap(const at::Tensor& weight, const at::Tensor& gradient) const {
    return std::abs(1 + (weight.to(at::kDouble).mul_(gradient).sum().item<double>() / best));
  }

  at::Tensor axes, spectrum, negated, start;
  double best = 0;
};

// The steps to a relative gap of 1e-6, or `limit`.
int64_t descend(const EigenProblem& problem, const std::string& method, double lr, double momentum,
                int64_t limit, bool measure_gap) {
  const at::Tensor weight = problem.start.clone();
  const Stepper step = make_stepper(method, weight, lr / (1 - momentum), momentum);
  for (int64_t steps = 0; steps < limit; ++steps) {
    const at::Tensor gradient = weight.mm(problem.negated);
    const double gap = measure_gap ? problem.gap(weight, gradient) : 1;
    if (gap <= 1e-6 || !(gap <= 1)) {
      return gap <= 1e-6 ? steps : limit;
    }
    step(gradient);
  }
  return limit;
}

void eigenvectors(benchmark::State& state, const std::string& method, int64_t n) {
  at::set_num_threads(1);
  const EigenProblem problem(n);
  constexpr int64_t kMostSteps = 200;
  int64_t fewest = kMostSteps;
  std::pair<double, double> best;
  for (const double momentum : {0.3, 0.5, 0.0}) {
    for (const double lr : {1.5, 2.0, 2.5, 1.0, 0.5}) {
      const int64_t steps = descend(problem, method, lr, momentum, fewest, true);
      if (steps < fewest) {
        fewest = steps;
        best = {lr, momentum};
      }
    }
  }
  if (fewest == kMostSteps) {
    state.SkipWithError("no setting reached the gap");
    return;
  }
  std::vector<double> times;
  for ([[maybe_unused]] const auto iteration : state) {
    times.push_back(
        seconds_of([&] { descend(problem, method, best.first, best.second, fewest, false); }));
    state.SetIterationTime(times.back());
  }
  state.counters["seconds"] = median(times);
  state.counters["steps"] = static_cast<double>(fewest);
  state.counters["lr"] = best.first;
  state.counters["momentum"] = best.second;
}

} // namespace

void add_eigenvectors() {
  for (const int n : {10, 100}) {
    for (const char* method : {"polar-sgd", "sgd", "qr", "cayley", "newton_schulz"}) {
      add(fmt::format("eigen/{}/1000x{}", method, n), [=](benchmark::State& state) {
        eigenvectors(state, method, n);
      })->Iterations(7);
    }
  }
}

} // namespace bench
