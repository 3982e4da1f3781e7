#pragma once

#include "step/bucket.h"

namespace liestack::detail {

/// The memory that steps use again. It holds nothing that a result depends on.
struct Workspace {
  /// One for each thread.
  std::vector<Backends> backends;
  Scratch batches;
};

/// One step of tagged weights along geodesics. It knows no optimizer class: it is a function of
/// `weights`, in two halves, so that an optimizer can step its other parameters in between.
class Step {
 public:
  /// Throws, and changes nothing, if a gradient is not finite or a weight is off the manifold.
  Step(std::span<Weight> weights, Workspace& workspace);

  /// Moves the weights and updates their state.
  void take();

 private:
  struct Checked {
    Bucket bucket;
    bool has_drifted = false;
  };

  void sort_into_buckets(std::span<Weight> weights);
  void check();

  Workspace& workspace_;
  std::vector<Checked> buckets_;
};

} // namespace liestack::detail
