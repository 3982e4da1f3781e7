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

/// The value that the RBM reports for the raw `batch`, and its rule's gradients. It also advances
/// the RBM's chains and offsets.
ClosedForm rule_of(RBMImpl& rbm, const at::Tensor& batch, const Noise& noise);

} // namespace liestack::detail
