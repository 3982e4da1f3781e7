#pragma once

#include <ATen/TensorOperators.h>

namespace liestack::detail {

/// How one type rounds, together with the float64 in which a certificate follows it.
struct Arithmetic {
  explicit Arithmetic(at::ScalarType type);

  /// The relative error of one operation, and of one addition within a product.
  double of_value, of_sum;

  /// The absolute error of a result that underflows.
  double of_underflow;

  /// Numbers up to this are safe from overflow.
  double largest;
};

/// A bound on a Euclidean length for each row, which grows with the distance r that the row's input
/// moves: at_row + per_move · r.
struct Bound {
  Bound operator+(const Bound& other) const {
    return {at_row + other.at_row, per_move + other.per_move};
  }
  Bound operator+(const at::Tensor& length) const { return {at_row + length, per_move}; }
  Bound operator*(double factor) const { return {at_row * factor, per_move * factor}; }

  /// rows×1, in float64.
  at::Tensor at_row;
  double per_move = 0;
};

/// What a network's own type can compute, at some depth, for any input within r of each row. It
/// lies within `error` of what exact arithmetic gives for that input, which lies within
/// `stretch` · r of `values`. docs/certificates.md derives each step.
class Enclosure {
 public:
  /// Float64 `rows` as the user passed them, converted to the network's type and then scaled by a
  /// `scaling`, which may be undefined.
  Enclosure(const at::Tensor& rows, const at::Tensor& scaling, Arithmetic rounding);

  void scale(const at::Tensor& scaling);
  void subtract(const at::Tensor& centre);

  /// Takes the `result` of a product with a matrix of spectral norm at most `norm`, plus a bias of
  /// that length. For sparse rows, a vector of length `at_zero` is multiplied too, in one order.
  void multiply(const at::Tensor& result, double norm, double bias, double at_zero);

  /// Takes the `result` of a function that stretches by at most `slope`. Unless it `is_exact`, its
  /// values lie in [−1, 1].
  void activate(const at::Tensor& result, double slope, bool is_exact);

  /// A bound on the length of all that is enclosed.
  [[nodiscard]] Bound size() const;

  /// Lowers `limit` to where a number of that `size` would overflow.
  void keep_finite(const Bound& size);

  /// The relative error of a sum of products with all `values` of a row, whatever its order, as a
  /// share of its terms' sizes. It is infinite if there is no bound.
  [[nodiscard]] double error_of_sum(double orders = 1) const;

  /// The absolute error that underflows can add to such a sum.
  [[nodiscard]] double underflow_of_sum() const {
    return static_cast<double>(values.size(1) + 2) * rounding_.of_underflow;
  }

  at::Tensor values;
  double stretch = 1;
  Bound error;

  /// For each row, the r up to which all this holds.
  at::Tensor limit;

 private:
  void round(int times);
  void stretch_by(double factor);
  [[nodiscard]] double ones() const;

  Arithmetic rounding_;
};

} // namespace liestack::detail
