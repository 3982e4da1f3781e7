#include "backend/products.h"
#include "methods.h"
#include "suites.h"
#include "timing.h"

#include <ATen/Parallel.h>
#include <liestack/nn/rbm_likelihood.h>
#include <liestack/stiefel/low_rank.h>
#include <liestack/train/pretrain.h>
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

constexpr int64_t kRows = 100;

/// An RBM of 784 by 500, and its matrix products alone, by the backend that it uses.
struct Machine {
  explicit Machine(const liestack::RBMOptions& options) : rbm(options) { at::set_num_threads(1); }

  // `passes` times up and down, then up again and the two of the gradient if it `learns`.
  void products(int64_t passes, bool learns) const {
    using liestack::detail::add_product;
    for (int64_t pass = 0; pass < passes; ++pass) {
      add_product(hidden, 0, 1, batch, weight.t());
      add_product(visible, 0, 1, hidden, weight);
      if (learns) {
        add_product(hidden, 0, 1, visible, weight.t());
        add_product(gradient, 0, 1, hidden.t(), batch);
        add_product(gradient, 0, 1, hidden.t(), visible);
      }
    }
  }

  liestack::RBM rbm;
  at::Tensor batch = at::rand({kRows, 784}), weight = at::randn({500, 784});
  at::Tensor hidden = at::empty({kRows, 500}), visible = at::empty({kRows, 784});
  at::Tensor gradient = at::empty({500, 784});
};

// From the first step's end to the last one's, so that neither set-up counts.
void rbm_in_pretrain(benchmark::State& state, liestack::RBMRule rule) {
  constexpr int64_t kSteps = 40;
  const Machine machine(liestack::RBMOptions(784, 500).rule(rule));
  const at::Tensor data = at::rand({(kSteps + 2) * kRows, 784}).round();
  std::vector<double> ratios;
  for ([[maybe_unused]] const auto iteration : state) {
    std::vector<std::chrono::steady_clock::time_point> times;
    const auto note = [&](liestack::Progress&) {
      times.push_back(std::chrono::steady_clock::now());
    };
    liestack::pretrain({machine.rbm}, data, liestack::TrainOptions().epochs(1).on_progress(note));
    const double seconds = std::chrono::duration<double>(times[kSteps] - times[0]).count();
    state.SetIterationTime(seconds / kSteps);
    ratios.push_back(seconds / seconds_of([&] { machine.products(kSteps, true); }));
  }
  state.counters["ratio"] = median(ratios);
}

void rbm_in_a_users_loop(benchmark::State& state, liestack::RBMRule rule) {
  Machine machine(liestack::RBMOptions(784, 500).rule(rule));
  torch::optim::SGD optimizer(machine.rbm->parameters(),
                              torch::optim::SGDOptions(0.01).momentum(0.9));
  const auto step = [&] {
    optimizer.zero_grad();
    machine.rbm->loss(machine.batch).backward();
    optimizer.step();
  };
  report_ratio(state, step, [&] { machine.products(1, true); });
}

void rbm_sampling(benchmark::State& state, bool anneals, int64_t categories) {
  constexpr int64_t kSteps = 50;
  const Machine machine(categories == 0 ? liestack::RBMOptions(784, 500)
                                        : liestack::RBMOptions(784 / categories, 500)
                                              .visible_units(liestack::Units::Categorical)
                                              .categories(categories));
  const at::Tensor start = at::zeros({kRows, machine.rbm->options.visible()});
  const auto sample = [&] {
    if (anneals) {
      estimate_log_partition(machine.rbm, liestack::AISOptions().steps(kSteps).chains(kRows));
    } else {
      benchmark::DoNotOptimize(machine.rbm->gibbs(start, kSteps));
    }
  };
  report_ratio(state, sample, [&] { machine.products(kSteps, false); });
}

} // namespace

void add_pretraining_steps() {
  add("low_rank/784x256", low_rank)->Iterations(100);
  using liestack::RBMRule;
  for (const auto& [name, rule] : {std::pair<std::string, RBMRule>("cd", RBMRule::CD),
                                   {"reba", RBMRule::REBA},
                                   {"pcd", RBMRule::PCD}}) {
    add("rbm/pretrain/" + name, [rule = rule](auto& state) {
      rbm_in_pretrain(state, rule);
    })->Iterations(9);
    add("rbm/own_loop/" + name, [rule = rule](auto& state) {
      rbm_in_a_users_loop(state, rule);
    })->Iterations(150);
  }
  for (const int64_t categories : {0, 16}) {
    const std::string units = categories == 0 ? "bernoulli" : "categorical";
    add("rbm/gibbs/" + units, [=](auto& state) {
      rbm_sampling(state, false, categories);
    })->Iterations(9);
    add("rbm/ais/" + units, [=](auto& state) {
      rbm_sampling(state, true, categories);
    })->Iterations(9);
  }
}

} // namespace bench
