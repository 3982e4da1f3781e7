#pragma once

#include "nn/rbm/units.h"

namespace liestack::detail {

/// The distributions between independent visible units, at β = 0, and an RBM, at β = 1. The energy
/// is linear in the inverse temperature β, of which each row has its own. It computes outside
/// autograd, and in float32, whose rounding is far below the noise of sampling.
class AnnealingPath {
 public:
  /// The independent units have the `base` bias and, if Gaussian, a variance of 1 once scaled. It
  /// is to take this many `rows` in all.
  AnnealingPath(const RBMImpl& rbm, const at::Tensor& base, int64_t rows);

  [[nodiscard]] at::TensorOptions options() const { return base_.options(); }

  /// log Z at β = 0, in float64.
  [[nodiscard]] at::Tensor base_log_partition() const;

  /// The visible activity given `hidden` states.
  [[nodiscard]] Activity visible(const at::Tensor& hidden, const at::Tensor& betas,
                                 const Noise& noise) const;

  /// The hidden units' total input at β = 1.
  [[nodiscard]] at::Tensor input(const at::Tensor& visible) const;

  /// Hidden states for that `input`, which it overwrites.
  [[nodiscard]] at::Tensor hidden(const at::Tensor& input, const at::Tensor& betas,
                                  const Noise& noise) const;

  /// How far the free energy of each row of `visible`, with that `input`, falls between two β.
  [[nodiscard]] at::Tensor gain(const at::Tensor& visible, const at::Tensor& input,
                                const at::Tensor& from, const at::Tensor& to) const;

 private:
  Side visible_side_, hidden_side_;

  /// Of the visible states at β = 0. The precision is undefined if it is 1, as it is at β = 1.
  at::Tensor base_, base_precision_;
  at::Tensor bias_change_, hidden_bias_, no_bias_;
  Couplings couplings_;
};

} // namespace liestack::detail
