#include "methods.h"
#include "suites.h"
#include "timing.h"

#include <ATen/Parallel.h>
#include <liestack/nn/rbm.h>
#include <liestack/stiefel/low_rank.h>
#include <torch/optim/sgd.h>

namespace bench {
namespace {

// How many times faster the low-rank step is than the general one, which is given its gradient.
void low_rank(benchmark::State& state) {
  at::set_num_threads(1);
  at::manual_seed(0);
  const at::Tensor start = random_weight(784, 256);
  const at::Tensor batch = at::rand({8, 784});
  const at::Tensor codes = batch.mm(start.t());
  const at::Tensor errors = codes.mm(start) - batch;
  const at::Tensor residuals = errors / (8 * errors.norm(2, 1, true));
  const at::Tensor gradient = codes.t().mm(residuals);
  const double lr = 0.03 / at::linalg_matrix_norm(gradient, 2).item<double>();
  const at::Tensor weight = start.clone();
  const Stepper general = make_stepper("sgd", weight, lr);
  int64_t step = 0;
  report_ratio(
      state, [&] { liestack::low_rank_step(weight, codes, residuals, lr, step++); },
      [&] { general(gradient); }, [&] { weight.copy_(start); });
  state.counters["speedup"] = 1 / state.counters["ratio"];
}

// A whole training step, as a user's loop takes it, against its five matrix products alone.
void rbm_step(benchmark::State& state, liestack::RBMRule rule) {
  at::set_num_threads(1);
  at::manual_seed(0);
  liestack::RBM rbm(liestack::RBMOptions(784, 500).rule(rule));
  torch::optim::SGD optimizer(rbm->parameters(), torch::optim::SGDOptions(0.01).momentum(0.9));
  const at::Tensor batch = at::rand({100, 784});
  const at::Tensor weight = at::randn({500, 784});
  at::Tensor hidden = at::empty({100, 500});
  at::Tensor visible = at::empty({100, 784});
  at::Tensor gradient = at::empty({500, 784});
  const auto step = [&] {
    optimizer.zero_grad();
    rbm->loss(batch).backward();
    optimizer.step();
  };
  report_ratio(state, step, [&] {
    at::mm_out(hidden, batch, weight.t());
    at::mm_out(visible, hidden, weight);
    at::mm_out(hidden, visible, weight.t());
    at::mm_out(gradient, hidden.t(), batch);
    at::mm_out(gradient, hidden.t(), visible);
  });
}

} // namespace

void add_pretraining_steps() {
  add("low_rank/784x256", low_rank)->Iterations(100);
  add("rbm/cd", [](auto& state) { rbm_step(state, liestack::RBMRule::CD); })->Iterations(150);
  add("rbm/reba", [](auto& state) { rbm_step(state, liestack::RBMRule::REBA); })->Iterations(150);
}

} // namespace bench
