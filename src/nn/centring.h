#pragma once

#include "liestack/nn/stack.h"

namespace liestack::detail {

/// Steps each free layer as if its inputs were centred. Otherwise the mean of sigmoid codes, which
/// is many times their spread, takes up the whole step.
class Centring {
 public:
  explicit Centring(const Stack& stack);

  /// Takes the means from a `sample` of the stack's inputs.
  void calibrate(const at::Tensor& sample) const;

  /// Calls `step` with the layers' gradients and biases in their centred form.
  void around(const std::function<void()>& step) const;

  /// The mean input of each layer; undefined where it is not centred here.
  [[nodiscard]] const std::vector<at::Tensor>& means() const { return means_; }

 private:
  Stack stack_;
  std::vector<at::Tensor> means_;
};

} // namespace liestack::detail
