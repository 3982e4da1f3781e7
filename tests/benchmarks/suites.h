#pragma once

#include <c10/core/Device.h>

#include <string>

/// Each registers the benchmarks of one file.
namespace bench {

void add_many_weights(c10::Device device);
void add_step_costs();
void add_replays();
void add_small_matrices();
void add_pretraining_steps();
void add_eigenvectors();
void add_scaling();
void add_features();
void add_files();
void add_lbfgs();

/// It writes 4 GB to a new `file`, and then removes that.
void add_large_data(const std::string& file);

/// On the IDX files in `folder`. With `validates`, scored on held-out training images.
void add_tagged_models(const std::string& folder, bool validates);

} // namespace bench
