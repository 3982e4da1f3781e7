// Usage: benchmarks [--device DEVICE] [--blas] [options of Google Benchmark]
#include "backend/cpu/processor.h"
#include "suites.h"

#include <CLI/CLI.hpp>
#include <benchmark/benchmark.h>

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  CLI::App app;
  std::string device = "cpu";
  app.add_option("--device", device, "For the steps of many weights; other devices run only those");
  app.add_flag_callback(
      "--blas", [] { liestack::detail::processor().outruns_blas = false; },
      "Take LibTorch's products, as on a processor where ours are no faster");
  CLI11_PARSE(app, argc, argv);

  bench::add_many_weights(c10::Device(device));
  if (device == "cpu") {
    bench::add_step_costs();
    bench::add_replays();
    bench::add_small_matrices();
    bench::add_pretraining_steps();
    bench::add_eigenvectors();
    bench::add_scaling();
    bench::add_files();
  }
  benchmark::RunSpecifiedBenchmarks();
}
