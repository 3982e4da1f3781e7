#pragma once

/// Each registers the benchmarks of one file.
namespace bench {

void add_step_costs();
void add_small_matrices();
void add_pretraining_steps();
void add_eigenvectors();
void add_scaling();
void add_files();

} // namespace bench
