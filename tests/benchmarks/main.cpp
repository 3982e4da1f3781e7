#include "suites.h"

#include <benchmark/benchmark.h>

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  bench::add_step_costs();
  bench::add_small_matrices();
  bench::add_pretraining_steps();
  bench::add_eigenvectors();
  bench::add_scaling();
  bench::add_files();
  benchmark::RunSpecifiedBenchmarks();
}
