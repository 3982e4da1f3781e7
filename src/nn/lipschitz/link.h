#pragma once

#include "nn/lipschitz/enclosure.h"
#include "nn/lipschitz/operator_norm.h"

#include <memory>

namespace liestack::detail {

/// What is known of one module of a user's network. Only the lists in `sequential.cpp` and in
/// Python know torch's classes. A `row` is float64, and shaped like the module's input for one row.
struct Link {
  /// A bound on how far the module stretches a distance. It trusts no tag.
  std::function<double(const at::Tensor& row)> stretch;

  /// Takes `x` through the module, given that bound.
  std::function<void(Enclosure& x, double stretch)> enclose;

  /// For a loss: the bound as autograd can follow it, or 1 where tags promise that. Without it, the
  /// loss takes `stretch`.
  Map stretch_to_train = nullptr;

  /// Of a linear layer, which may be a head.
  at::Tensor weight = {}, bias = {};

  /// The module itself.
  Map forward = nullptr;

  /// For errors, as in `"0.2" (Dropout)`.
  std::string name = {};

  /// Whether it returns its input, in evaluation mode.
  bool is_identity = false;

  /// If it is not empty, why the module has no bound just now. A loss does not mind.
  std::string flaw = {};
};

using Links = std::vector<Link>;

/// A module that only moves entries within each row, such as `Flatten`.
Link rearranging_link(Map apply);

/// `Identity`, or dropout, which must not be training.
Link identity_link(bool drops);

Link max_min_link(int64_t dim);

/// An activation by torch's name for its class. `apply` must take float64. `parameter` is the
/// negative slope, α or β of one that has it.
Link activation_link(const std::string& kind, Map apply, double parameter = 0);
Link prelu_link(const at::Tensor& slopes);

/// Any average pooling along one or two axes.
Link averaging_link(const Map& apply);

/// The weight and the bias may be undefined, as may the statistics of a layer that keeps none.
Link batch_norm_link(const at::Tensor& weight, const at::Tensor& bias, const at::Tensor& mean,
                     const at::Tensor& variance, double eps, bool is_training);

Link linear_link(const at::Tensor& weight, const at::Tensor& bias);

/// `kernel` gives the weight, which is made of `orthonormal_factors` if there are any.
Link convolution_link(const ConvGeometry& geometry, const std::function<at::Tensor()>& kernel,
                      const at::Tensor& bias,
                      const std::vector<at::Tensor>& orthonormal_factors = {});

} // namespace liestack::detail
