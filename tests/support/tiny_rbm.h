#pragma once

#include "support/fixtures.h"

namespace test {

/// A float64 RBM with normal parameters of this spread.
inline RBM random_rbm(const RBMOptions& options, double spread = 0.7) {
  RBM rbm(options);
  rbm->to(at::kDouble);
  for (const at::Tensor& parameter : rbm->parameters()) {
    parameter.detach().normal_(0, spread);
  }
  return rbm;
}

/// Row i is the number i in binary, lowest digit first.
inline at::Tensor all_states(int64_t units) {
  return at::arange(1 << units)
      .unsqueeze(1)
      .bitwise_right_shift(at::arange(units))
      .bitwise_and(1)
      .to(at::kDouble);
}

/// log Σₕ exp(−E(v, h)) for all v, straight from the energy of every pair of binary states.
inline at::Tensor enumerated_log_marginals(const RBM& rbm) {
  const at::Tensor v = all_states(rbm->options.visible());
  const at::Tensor h = all_states(rbm->options.hidden());
  return (v.mm(rbm->weight.t()).mm(h.t()) + v.mv(rbm->visible_bias).unsqueeze(1) +
          h.mv(rbm->hidden_bias))
      .logsumexp(1);
}

inline at::Tensor state_numbers(const at::Tensor& states) {
  return states.mv(at::arange(states.size(1), at::kDouble).exp2()).to(at::kLong);
}

inline at::Tensor enumerated_log_likelihood(const RBM& rbm, const at::Tensor& rows) {
  return enumerated_log_marginals(rbm).log_softmax(0).index_select(0, state_numbers(rows)).mean();
}

inline std::vector<at::Tensor> gradients_of(const at::Tensor& loss, const RBM& rbm) {
  return torch::autograd::grad({loss}, rbm->parameters());
}

inline void expect_same_gradients(const std::vector<at::Tensor>& actual,
                                  const std::vector<at::Tensor>& expected, double tolerance) {
  ASSERT_EQ(actual.size(), 3U);
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_THAT(actual[i], IsNear(expected[i], tolerance)) << "parameter " << i;
  }
}

} // namespace test
