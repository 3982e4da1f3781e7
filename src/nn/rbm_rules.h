#pragma once

#include "nn/closed_form.h"
#include "nn/rbm_units.h"

/// The learning rules of an RBM, outside autograd.
namespace liestack::detail {

/// x(0) → y(0) → x(1) → … → y(k)
struct Chain {
  std::vector<Activity> x, y;
};

/// The value to report, and the gradients as batch means.
struct RBMGradient {
  at::Tensor value;
  std::vector<OuterProduct> weight;
  at::Tensor visible_bias, hidden_bias;
};

/// Runs k steps from `batch`. Without `keep_all`, only steps 0, 1 and k are kept.
Chain run_chain(const RBMImpl& rbm, const at::Tensor& batch, States states, const Noise& noise,
                bool keep_all);

RBMGradient reba(const RBMImpl& rbm, const at::Tensor& batch, const Noise& noise);

/// It also updates the RBM's offsets.
RBMGradient contrastive_divergence(RBMImpl& rbm, const at::Tensor& batch, const Noise& noise);

/// It also advances the RBM's chains and offsets.
RBMGradient persistent_divergence(RBMImpl& rbm, const at::Tensor& batch, const Noise& noise);

} // namespace liestack::detail
