// Time and peak memory at ten times the size. Memory is read from Linux's /proc.
#include "methods.h"
#include "suites.h"
#include "timing.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <liestack/nn/lie_autoencoder.h>
#include <liestack/train/pretrain.h>
#include <malloc.h>

#include <fstream>

namespace bench {
namespace {

double status_megabytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) {
      return std::stod(line.substr(field.size())) / 1024;
    }
  }
  return NAN;
}

// `prepare` allocates the inputs, which count as memory, and returns the work to time.
void report_growth(benchmark::State& state, const std::function<Action()>& prepare) {
  at::set_num_threads(1);
  prepare()(); // Pages in the code and the BLAS's buffers.
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5; // Resets the peak.
  const double before = status_megabytes("VmRSS:");
  const Action work = prepare();
  std::vector<double> times;
  for ([[maybe_unused]] const auto iteration : state) {
    times.push_back(seconds_of(work));
    state.SetIterationTime(times.back());
  }
  state.counters["seconds"] = median(times);
  state.counters["megabytes"] = status_megabytes("VmHWM:") - before;
}

void scale_rows(benchmark::State& state, int64_t m) {
  const at::Tensor start = random_weight(m, 128);
  report_growth(state, [&]() -> Action {
    return [step = make_stepper("adam", start.clone(), 1e-5), gradient = at::randn({128, m})] {
      step(gradient);
    };
  });
}

void scale_data(benchmark::State& state, int64_t rows) {
  const std::vector<liestack::AnyLayer> layers{liestack::LieAutoencoder(784, 128),
                                               liestack::LieAutoencoder(128, 64)};
  report_growth(state, [&]() -> Action {
    return [&, inputs = at::rand({rows, 784})] {
      liestack::pretrain(layers, inputs, liestack::TrainOptions().epochs(1));
    };
  });
}

} // namespace

void add_scaling() {
  for (const int size : {10'000, 100'000}) {
    add(fmt::format("scale/rows/{}", size), [=](auto& state) {
      scale_rows(state, size);
    })->Iterations(5);
    add(fmt::format("scale/data/{}", size), [=](auto& state) {
      scale_data(state, size);
    })->Iterations(1);
  }
}

} // namespace bench
