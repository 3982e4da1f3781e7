// The cost of a whole step of a given spectral norm, in units of one m×n×n product by torch::mm.
#include "backend/products.h"
#include "methods.h"
#include "suites.h"
#include "timing.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <liestack/stiefel/tag.h>
#include <torch/nn/init.h>

namespace bench {
namespace {

struct StepCase {
  std::string variant;
  int64_t m, n;
  double norm = 0.03;
  int threads = 1;

  /// Otherwise the gradient's k-th singular value is 1/k, as is usual in training.
  bool flat = false;
};

at::Tensor gradient_for(const StepCase& step) {
  return step.flat ? at::randn({step.n, step.m})
                   : (random_weight(step.n, step.n) / at::arange(1, step.n + 1))
                         .mm(random_weight(step.m, step.n));
}

void step_cost(benchmark::State& state, const StepCase& each) {
  at::set_num_threads(each.threads);
  at::manual_seed(0);
  const bool has_momentum = each.variant.ends_with("momentum");
  const std::string method =
      has_momentum ? each.variant.substr(0, each.variant.find("momentum")) + "sgd" : each.variant;
  const at::Tensor start = random_weight(each.m, each.n);
  const at::Tensor gradient = gradient_for(each);
  const at::Tensor weight = start.clone();

  // Every step starts from the same point with the same gradient, so all have one size.
  constexpr double kTrialLr = 1e-4;
  make_stepper(method.ends_with("adam") ? "adam" : "sgd", weight, kTrialLr)(gradient);
  const auto trial_norm = at::linalg_matrix_norm(weight - start, 2).item<double>();
  const Stepper step =
      make_stepper(method, weight, kTrialLr * each.norm / trial_norm, has_momentum ? 0.9 : 0);
  if (method != "dense") {
    weight.copy_(start);
    step(gradient); // Allocates what is reused.
  }
  report_ratio(
      state, [&] { step(gradient); }, unit_product(each.m, each.n), [&] { weight.copy_(start); });
  state.counters["drift"] = liestack::orthogonality_error(weight);
}

void add_step_cost(const StepCase& each) {
  // A fixed count, so that the set-up runs once: under a second's work.
  const auto size =
      static_cast<double>(each.m * (each.variant == "dense" ? each.m * each.m : each.n * each.n));
  add(fmt::format("{}/{}/{}x{}/norm:{}/threads:{}", each.flat ? "flat" : "step", each.variant,
                  each.m, each.n, each.norm, each.threads),
      [=](benchmark::State& state) { step_cost(state, each); })
      ->Iterations(
          static_cast<int64_t>(std::clamp(2e9 / size, each.variant == "dense" ? 1.0 : 7.0, 500.0)));
}

// A step with learnt lengths against the same one without.
void cost_of_lengths(benchmark::State& state, const std::string& variant, int64_t m, int64_t n) {
  at::set_num_threads(1);
  at::manual_seed(0);
  const at::Tensor start = random_weight(m, n);
  const at::Tensor gradient = gradient_for({variant, m, n});
  const auto stepper = [&](const at::Tensor& weight) {
    return make_stepper(variant, weight,
                        variant.ends_with("adam") ? 0.03 / std::sqrt(m * n) : 0.03);
  };
  const at::Tensor unit = start.clone();
  const at::Tensor scaled = start.clone();
  const Stepper without = stepper(unit);
  const Stepper with = stepper(scaled);
  liestack::make_orthogonal(scaled);
  // Each weight is warm in the cache, and each step starts from the same point.
  const auto timed = [&](const Stepper& step, const at::Tensor& weight) {
    step(gradient);
    weight.copy_(start);
    return seconds_of([&] { step(gradient); });
  };
  std::vector<double> ratios;
  for ([[maybe_unused]] const auto iteration : state) {
    const double seconds = timed(with, scaled);
    state.SetIterationTime(seconds);
    ratios.push_back(seconds / timed(without, unit));
  }
  state.counters["ratio"] = median(ratios);
}

void products(benchmark::State& state) {
  constexpr int64_t kM = 784;
  constexpr int64_t kN = 256;
  at::set_num_threads(1);
  const at::Tensor left = at::randn({kM, kN});
  const at::Tensor right = at::randn({kN, kN});
  const at::Tensor out = at::empty({kM, kN});
  const double seconds = report_ratio(
      state, [&] { liestack::detail::add_product(out, 0, 1, left, right); }, unit_product(kM, kN));
  state.counters["ours"] = 2e-9 * kM * kN * kN / seconds;
  state.counters["mm"] = state.counters["ours"] * state.counters["ratio"];
}

// Against torch::nn::init::orthogonal_, which draws a matrix and takes its QR.
void tagging(benchmark::State& state, int64_t m, int64_t n) {
  at::set_num_threads(1);
  const at::Tensor weight = at::empty({n, m});
  report_ratio(
      state, [&] { liestack::make_orthonormal(weight); },
      [&] { torch::nn::init::orthogonal_(weight); }, [&] { weight.uniform_(-1, 1); });
  state.counters["drift"] = liestack::orthogonality_error(weight);
}

} // namespace

void add_step_costs() {
  add("products", products)->Iterations(200);
  for (const auto& [m, n] : {std::pair(784, 64), {784, 256}, {784, 512}, {512, 512}, {2048, 512}}) {
    for (const double norm : {0.03, 0.2, 1.0, 4.0}) {
      for (const std::string retraction : {"polar-", ""}) {
        for (const char* rule : {"sgd", "momentum", "adam"}) {
          add_step_cost({retraction + rule, m, n, norm});
        }
        add_step_cost({retraction + "sgd", m, n, norm, 2});
        add_step_cost({retraction + "sgd", m, n, norm, 1, /*flat=*/true});
      }
    }
    for (const char* ours : {"sgd", "adam", "polar-sgd", "polar-adam"}) {
      add(fmt::format("lengths/{}/{}x{}", ours, m, n), [ours, m = m, n = n](auto& state) {
        cost_of_lengths(state, ours, m, n);
      })->Iterations(n > 256 ? 15 : 60);
    }
    for (const char* rival : {"qr", "cayley", "newton_schulz", "dense"}) {
      add_step_cost({rival, m, n});
    }
  }
  for (const auto& [m, n] : {std::pair(342, 256), {86, 64}, {4096, 256}, {4096, 16}, {1000, 10}}) {
    add_step_cost({"sgd", m, n});
    add_step_cost({"polar-sgd", m, n});
  }
  for (const auto& [m, n] :
       {std::pair(784, 256), {784, 512}, {2048, 512}, {512, 512}, {2048, 2048}}) {
    add(fmt::format("tagging/{}x{}", m, n), [m = m, n = n](auto& state) {
      tagging(state, m, n);
    })->Iterations(n > 512 ? 1 : 5);
  }
}

} // namespace bench
