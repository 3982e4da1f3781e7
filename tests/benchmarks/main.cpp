// Usage: benchmarks [--device DEVICE] [--blas | --own-products] [--accuracy DIR [--validate]]
// [--large FILE]
//                   [options of Google Benchmark]
#include "backend/cpu/processor.h"
#include "suites.h"

#include <CLI/CLI.hpp>
#include <benchmark/benchmark.h>

using liestack::detail::OwnProducts;
using liestack::detail::processor;

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  CLI::App app;
  std::string device = "cpu";
  app.add_option("--device", device, "For the steps of many weights; other devices run only those");
  app.add_flag_callback(
      "--blas", [] { processor().own_products = OwnProducts::Small; },
      "Take LibTorch's products, as on a processor where ours are no faster");
  app.add_flag_callback(
      "--own-products", [] { processor().own_products = OwnProducts::All; },
      "Take our own products, as on a processor where they are faster");
  std::string images;
  bool validates = false;
  app.add_option("--accuracy", images, "Instead, train free and tagged models on these IDX files");
  app.add_flag("--validate", validates, "Score those on held-out training images");
  std::string file;
  app.add_option("--large", file, "Instead, train on large data, with 4 GB of it in this new file")
      ->check(CLI::NonexistentPath);
  CLI11_PARSE(app, argc, argv);

  if (!images.empty()) {
    bench::add_tagged_models(images, validates);
  } else if (!file.empty()) {
    bench::add_large_data(file);
  } else if (device != "cpu") {
    bench::add_many_weights(c10::Device(device));
  } else {
    bench::add_many_weights(c10::kCPU);
    bench::add_step_costs();
    bench::add_replays();
    bench::add_small_matrices();
    bench::add_pretraining_steps();
    bench::add_eigenvectors();
    bench::add_lbfgs();
    bench::add_scaling();
    bench::add_files();
    bench::add_features();
  }
  benchmark::RunSpecifiedBenchmarks();
}
