#pragma once

#include "step/bucket.h"
#include "step/headroom.h"

#include <list>

namespace liestack::detail {

/// A bound on the norms of a bucket's state, while its `Bucket::state_fingerprint` is this one.
struct StateBound {
  size_t fingerprint = 0;
  double norm = 0;
};

/// The memory that steps use again. It holds nothing that a result depends on.
struct Workspace {
  /// One for each thread.
  std::vector<Backends> backends;
  Scratch batches;

  /// For each bucket of the last step. Measuring the state each time would cost up to 6%.
  std::vector<StateBound> state_bounds;
};

/// One step of tagged weights. It knows no optimizer class: it is a function of
/// `weights`, in two halves, so that an optimizer can step its other parameters in between.
class Step {
 public:
  Step(std::span<Weight> weights, Workspace& workspace);

  /// Throws if a gradient is not finite, a weight is off the manifold, or the step would overflow.
  /// It changes nothing.
  void check();

  /// Moves the weights and updates their state. After `check`, only LibTorch can make it fail, as
  /// when memory runs out.
  void take();

 private:
  struct Checked {
    Bucket bucket;
    bool has_drifted = false;

    /// After the step.
    StateBound state_bound = {};
  };

  void add(Weight& weight);
  void check_for_overflow(Checked& checked, Sizes sizes);
  void check_on_a_copy(const Weight& weight, bool has_drifted);

  Workspace& workspace_;
  std::vector<Checked> buckets_;

  /// A weight of unequal blocks steps as its parts.
  std::vector<Weight*> wholes_;
  std::list<Weight> parts_;
};

} // namespace liestack::detail
