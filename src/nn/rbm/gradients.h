#pragma once

#include "nn/closed_form.h"
#include "nn/rbm/units.h"

/// The learning rules of an RBM, outside autograd.
namespace liestack::detail {

/// x(0) → y(0) → x(1) → … → y(k)
struct Chain {
  std::vector<Activity> x, y;
};

/// Runs k steps from `batch`. Without `keep_all`, only steps 0, 1 and k are kept.
Chain run_chain(const RBMImpl& rbm, const at::Tensor& batch, States states, const Noise& noise,
                bool keep_all);

/// What the optimizer's step means for a rule's gradients.
struct StepTerms {
  /// Whether to centre them although the RBM's options do not ask for it. It needs the offsets.
  bool centres = false;

  /// Whether there is a gradient for any `log_variance`.
  bool learns_variance = true;

  /// Whether all parameters share one rate, as under SGD.
  bool has_one_rate = false;

  /// SGD's. Centred biases must make up for the weight that it takes away.
  double weight_decay = 0;
};

/// The value that the RBM reports for the raw `batch`, and its rule's gradients. It also advances
/// the RBM's chains and offsets.
ClosedForm rule_of(RBMImpl& rbm, const at::Tensor& batch, const Noise& noise, StepTerms terms = {});

} // namespace liestack::detail
