#pragma once

#include "stiefel/algebra.h"

#include <unordered_map>
#include <vector>

namespace liestack::detail {

/// The float32 copies of tagged half-precision weights, by parameter.
using Masters = std::unordered_map<void*, at::Tensor>;

/// Tagged parameters that step as one batch of matrices: one large one, or many small ones of the
/// same shape, type, device, group and age.
class Bucket {
 public:
  /// `age` tells apart optimizer states that one formula cannot serve.
  Bucket(const at::Tensor& parameter, size_t group, int64_t age);

  /// Adds `parameter` if it fits.
  bool try_add(const at::Tensor& parameter, size_t group, int64_t age);

  /// Gathers `x()` and `gradient()` and starts to measure them. It changes no parameter.
  void open(Algebra& algebra, const Masters& masters, std::vector<Measurement*>& measurements);

  /// Throws if the measurements forbid a step.
  void check() const;

  /// Removes rounding that came from outside, by a cast or a load.
  void absorb_rounding() const;

  /// Writes `x()` back to the parameters.
  void close(Masters& masters) const;

  /// One tensor per parameter, and of its shape, as one batch of tall matrices; a view if possible.
  at::Tensor gather(Algebra& algebra, const std::vector<at::Tensor>& tensors) const;

  /// The inverse of `gather`.
  void scatter(const at::Tensor& matrices, const std::vector<at::Tensor>& tensors) const;

  /// Makes `state` fit `parameter`: zeros if it is undefined, and converted after a cast or a move.
  void fit_state(at::Tensor& state, const at::Tensor& parameter) const;

  [[nodiscard]] const std::vector<at::Tensor>& parameters() const { return parameters_; }
  [[nodiscard]] const at::Tensor& x() const { return x_; }
  [[nodiscard]] const at::Tensor& gradient() const { return gradient_; }
  [[nodiscard]] size_t group() const { return group_; }
  [[nodiscard]] int64_t age() const { return age_; }

 private:
  [[nodiscard]] bool has_masters() const { return type_ != parameters_.front().scalar_type(); }
  [[nodiscard]] bool has_drifted() const;

  std::vector<at::Tensor> parameters_;
  size_t group_;
  int64_t age_;
  int64_t stack_;
  int64_t rows_;
  at::ScalarType type_;
  at::Tensor x_, gradient_;
  Measurement drift_, gradient_size_;
};

} // namespace liestack::detail
