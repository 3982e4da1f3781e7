// The cost of a whole step of spectral norm 0.03, in units of one m×n×n product.
#include "methods.h"
#include "suites.h"
#include "timing.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <liestack/stiefel/tag.h>

namespace bench {
namespace {

constexpr double kStepNorm = 0.03;

void step_cost(benchmark::State& state, const std::string& variant, int64_t m, int64_t n,
               int threads) {
  at::set_num_threads(threads);
  at::manual_seed(0);
  const std::string method = variant == "momentum" ? "sgd" : variant;
  const at::Tensor start = random_weight(m, n);
  const at::Tensor gradient = at::randn({n, m});
  const at::Tensor weight = start.clone();
  const auto distance = [&] { return at::linalg_matrix_norm(weight - start, 2).item<double>(); };

  // Every step starts from the same point with the same gradient, so all have one size.
  constexpr double kTrialLr = 1e-4;
  make_stepper(method == "adam" ? "adam" : "sgd", weight, kTrialLr)(gradient);
  const Stepper step = make_stepper(method, weight, kTrialLr * kStepNorm / distance(),
                                    variant == "momentum" ? 0.9 : 0);
  const at::Tensor tall = start.t().contiguous();
  const at::Tensor square = at::randn({n, n});
  at::Tensor product = at::empty({m, n});
  if (method != "dense") {
    step(gradient); // Allocates what is reused.
  }
  report_ratio(
      state, [&] { step(gradient); }, [&] { at::mm_out(product, tall, square); },
      [&] { weight.copy_(start); });
  state.counters["step_norm"] = distance();
  state.counters["drift"] = liestack::orthogonality_error(weight);
}

void add_step_cost(const std::string& method, int64_t m, int64_t n, int threads) {
  // A fixed count, so that the set-up runs once: about a second's work.
  const auto size = static_cast<double>(method == "dense" ? m * m * m : m * n * n);
  add(fmt::format("step/{}/{}x{}/threads:{}", method, m, n, threads), [=](benchmark::State& state) {
    step_cost(state, method, m, n, threads);
  })->Iterations(static_cast<int64_t>(std::clamp(4e9 / size, 1.0, 500.0)));
}

} // namespace

void add_step_costs() {
  for (const auto& [m, n] : {std::pair(784, 64), {784, 256}, {512, 512}, {4096, 256}}) {
    for (const char* ours : {"sgd", "momentum", "adam"}) {
      add_step_cost(ours, m, n, 1);
      add_step_cost(ours, m, n, 2);
    }
    for (const char* rival : {"qr", "cayley", "newton_schulz", "dense"}) {
      add_step_cost(rival, m, n, 1);
    }
  }
  for (const int m : {257, 341, 342, 384, 512}) {
    add_step_cost("sgd", m, 256, 1);
  }
  add_step_cost("sgd", 683, 512, 1);
  add_step_cost("sgd", 171, 128, 1);
  add_step_cost("sgd", 86, 64, 1);
}

} // namespace bench
