#pragma once

#include "liestack/step/lbfgs_status.h"
#include "step/lbfgs/pairs.h"
#include "step/weight.h"

#include <functional>
#include <optional>

namespace liestack::detail {

/// Torch's options of that optimizer.
struct LbfgsSettings {
  double lr;
  int64_t max_iter;
  std::optional<int64_t> max_eval;
  double tolerance_grad, tolerance_change;
  int64_t history_size;
  std::optional<std::string> line_search_fn;
  bool maximize = false;
};

/// L-BFGS on the product of the variables' manifolds. It knows no optimizer class.
class Lbfgs {
 public:
  /// As `StiefelLBFGS::step`. Of each variable it takes the value, the constraint and the place,
  /// and it reads the gradients from `grad()`.
  at::Tensor step(const std::vector<Weight>& variables, const LbfgsSettings& settings,
                  const std::function<at::Tensor()>& closure);

  [[nodiscard]] const LBFGSStatus& status() const { return status_; }

  /// All that a later step depends on.
  [[nodiscard]] std::vector<at::Tensor> state() const;

  /// If `state` is for other variables, it throws and changes nothing.
  void restore(const std::vector<Weight>& variables, const std::vector<at::Tensor>& state);

  /// Whether the first step looks for tags that were lost.
  bool checks_for_lost_tags = true;

 private:
  class Backup;
  class Descent;

  /// The best so far, by which a run knows that only rounding moves it.
  struct Records {
    double loss = HUGE_VAL;
    double gradient_norm = HUGE_VAL;
    int64_t iterations_since = 0;
  };

  LBFGSStatus status_;
  Records records_;
  CurvaturePairs pairs_;

  /// A checksum of the shapes and constraints that the pairs are for.
  int64_t layout_ = 0;
  Backends backends_;
};

} // namespace liestack::detail
