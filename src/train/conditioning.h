#pragma once

#include "liestack/nn/stack.h"
#include "support/named_tensors.h"
#include "train/task.h"

#include <span>

/// What makes fine-tuning work at its default rate on stacks of any width and data of any size.
namespace liestack::detail {

/// Adam moves each entry by about the rate, and the entries of a narrow layer are larger. This is
/// the factor on the default rate that suits the widest of the stack's layers.
double narrowness(const Stack& stack);

/// Whether the hidden units are as large or small as the inputs, since no gain, bounded activation
/// or free weight sets their size.
bool inherits_scale(const Stack& stack);

/// The spread of such a unit over the usual one, for a `sample` of the inputs.
double inherited_scale(const Stack& stack, const at::Tensor& sample);

/// The parameters of `layers` by their factors on the rate. With `by_width` of the whole stack, a
/// free layer takes the rate of its own width. With an `inherited_scale`, the hidden biases and
/// the head's gain take rates in their own units.
std::vector<ParameterSet> parameter_sets(std::span<const Dense> layers,
                                         std::optional<double> by_width,
                                         std::optional<double> scale);

/// Steps each free layer as if its inputs were centred. Otherwise the mean of sigmoid codes, which
/// is many times their spread, takes up the whole step.
class Centring {
 public:
  explicit Centring(const Stack& stack);

  /// The means, which a snapshot must hold. Their names begin with `kTrainingPrefix`.
  [[nodiscard]] NamedTensors tensors() const;

  /// Takes the means from a `sample` of the stack's inputs.
  void calibrate(const at::Tensor& sample) const;

  /// Calls `step` with the layers' gradients and biases in their centred form.
  void around(const std::function<void()>& step) const;

 private:
  Stack stack_;

  /// For each layer; undefined where it is not centred here.
  std::vector<at::Tensor> means_;
};

} // namespace liestack::detail
