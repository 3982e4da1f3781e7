// The work and the time that StiefelLBFGS takes to a gradient norm of 1e-8, in float64.
#include "suites.h"
#include "timing.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <liestack/optim/lbfgs.h>
#include <liestack/stiefel/geometry.h>
#include <liestack/stiefel/tag.h>

namespace bench {
namespace {

// manifold_peers.py builds the same problems from the same seeds.
struct Problem {
  std::function<at::Tensor(const at::Tensor&)> loss;
  at::Tensor start;
};

at::Tensor normal(at::IntArrayRef sizes) {
  return at::randn(sizes, at::kDouble);
}

at::Tensor orthonormal(int64_t rows, int64_t columns) {
  return liestack::nearest_orthonormal(normal({rows, columns}));
}

Problem ica() {
  const at::Tensor sources = normal({2000, 6}).pow(3);
  const at::Tensor white =
      liestack::nearest_orthonormal(sources.mm(normal({6, 6}))) * std::sqrt(2000);
  return {[=](const at::Tensor& x) { return white.mm(x).cosh().log().mean(0).sum(); },
          orthonormal(6, 6)};
}

Problem joint_diagonalisation() {
  const at::Tensor axes = orthonormal(12, 12);
  const at::Tensor noise = 0.01 * normal({10, 12, 12});
  const at::Tensor matrices = (axes * normal({10, 1, 12})).matmul(axes.t()) + noise + noise.mT();
  const at::Tensor off_diagonal = 1 - at::eye(12, at::kDouble);
  return {[=](const at::Tensor& x) {
            return (x.t().matmul(matrices).matmul(x) * off_diagonal).square().sum();
          },
          orthonormal(12, 12)};
}

Problem procrustes() {
  const at::Tensor a = orthonormal(30, 30) * at::logspace(0, -2, 30, 10, at::kDouble);
  const at::Tensor b = a.mm(orthonormal(30, 5));
  return {[=](const at::Tensor& x) { return (a.mm(x) - b).square().sum(); }, orthonormal(30, 5)};
}

Problem brockett() {
  const at::Tensor half = normal({100, 100}) / 20;
  const at::Tensor a = half + half.t();
  const at::Tensor order = at::arange(1, 11, at::kDouble);
  return {[=](const at::Tensor& x) { return (x * a.mm(x) * order).sum(); }, orthonormal(100, 10)};
}

Problem leading_eigenvectors() {
  const at::Tensor axes = orthonormal(1000, 1000);
  const at::Tensor spectrum =
      at::cat({at::linspace(1, 0.6, 100, at::kDouble), at::linspace(0.5, 0, 900, at::kDouble)});
  const at::Tensor a = (axes * spectrum).mm(axes.t());
  return {[=](const at::Tensor& x) { return -(x * a.mm(x)).sum(); }, orthonormal(1000, 100)};
}

// Takes up to `most` evaluations, and returns how many it took to that norm if it `measures` it.
int64_t solve(const Problem& problem, int64_t most, bool measures) {
  const at::Tensor x = problem.start.clone().requires_grad_();
  liestack::make_orthonormal(x);
  liestack::StiefelLBFGS optimizer({x}, torch::optim::LBFGSOptions()
                                            .max_iter(most)
                                            .max_eval(most)
                                            .tolerance_grad(1e-11)
                                            .tolerance_change(0));
  int64_t needed = 0;
  optimizer.step([&] {
    optimizer.zero_grad();
    at::Tensor loss = problem.loss(x);
    loss.backward();
    if (measures && needed == 0 &&
        liestack::project_tangent(x, x.grad()).norm().item<double>() <= 1e-8) {
      needed = optimizer.status().evaluations + 1;
    }
    return loss;
  });
  return needed;
}

void work_and_time(benchmark::State& state, Problem (*make)()) {
  at::set_num_threads(1);
  double work = 0;
  for (uint64_t seed = 0; [[maybe_unused]] const auto iteration : state) {
    at::manual_seed(seed++);
    const Problem problem = make();
    const int64_t needed = solve(problem, 5000, true);
    if (needed == 0) {
      state.SkipWithError("it did not reach the norm");
      return;
    }
    work += 3 * static_cast<double>(needed); // A loss counts 1, and its gradient 2 more.
    state.SetIterationTime(seconds_of([&] { solve(problem, needed, false); }));
  }
  state.counters["work"] = {work, benchmark::Counter::kAvgIterations};
}

} // namespace

void add_lbfgs() {
  for (const auto& [name, make, seeds] : {std::tuple("ica", &ica, 10),
                                          {"diagonalisation", &joint_diagonalisation, 10},
                                          {"procrustes", &procrustes, 3},
                                          {"brockett", &brockett, 3},
                                          {"eigenvectors", &leading_eigenvectors, 3}}) {
    add(std::string("lbfgs/") + name, [make = make](benchmark::State& state) {
      work_and_time(state, make);
    })->Iterations(seeds);
  }
}

} // namespace bench
