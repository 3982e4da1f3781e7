#pragma once

#include "backend/cpu/scratch.h"
#include "step/weight.h"
#include "stiefel/matrices.h"

namespace liestack::detail {

/// Weights that step as one batch of matrices: of the same shape, type, device, rule and age.
class Bucket {
 public:
  /// It takes others up to the `limits` of the backend for many such weights.
  Bucket(Weight& first, BatchLimits limits);

  /// Adds `weight` if it fits.
  bool try_add(Weight& weight);

  /// Gathers `x()`, `gradient()` and `state()`, unless they are there. It makes or converts what
  /// the weights lack of their state, and writes to no tensor.
  void open(Scratch& scratch);

  /// Lets go of them, to bound the memory.
  void put_aside();

  /// Writes `x()` and `state()` back to the weights, and puts the bucket aside.
  void close();

  /// It changes when a tensor of the state is replaced, or written to by anything but a step.
  [[nodiscard]] size_t state_fingerprint() const;

  /// Batches of tall matrices, of the type that they are computed in. Views where possible.
  [[nodiscard]] const at::Tensor& x() const { return x_; }
  [[nodiscard]] const at::Tensor& gradient() const { return gradient_; }
  [[nodiscard]] const std::vector<at::Tensor>& state() const { return state_; }

  [[nodiscard]] const std::vector<Weight*>& weights() const { return weights_; }
  [[nodiscard]] const Weight& first() const { return *weights_.front(); }
  [[nodiscard]] int64_t entries() const { return std::ssize(weights_) * first().value.numel(); }

 private:
  template <typename Member> [[nodiscard]] std::vector<at::Tensor> each(const Member& member) const;
  template <typename Member> void fit(const Member& member);
  [[nodiscard]] at::Tensor gathered(const std::vector<at::Tensor>& tensors, Scratch& scratch) const;
  void scatter_to(const std::vector<at::Tensor>& tensors, const at::Tensor& matrices) const;

  std::vector<Weight*> weights_;
  size_t capacity_;
  MatrixForm form_;
  at::ScalarType type_;
  at::Tensor x_, gradient_;
  std::vector<at::Tensor> state_;
};

} // namespace liestack::detail
