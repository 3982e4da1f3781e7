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

/// What is known of a product with a matrix, or of a convolution.
struct ProductBounds {
  /// Of the whole map.
  double norm;

  /// In the sum for one output.
  int64_t terms;

  /// Of the map that stops all those sums at any one term.
  double partial_norm;

  /// The length of all that the bias adds to a row.
  double bias;

  /// For sparse rows, a vector of this length is multiplied too, in one order.
  double at_zero = 0;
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

  /// Takes the `result` of a product.
  void multiply(const at::Tensor& result, const ProductBounds& bounds);

  /// Takes the `result` of a function that stretches by at most `slope`. Its error is at most that
  /// many `roundings` of its input times `slope`, and of constants with the length `constants`.
  void transform(const at::Tensor& result, double slope, double constants, double roundings);

  /// Takes the `result` of a function that stretches by at most `slope`. Unless it `is_exact`, its
  /// values lie in [−1, 1].
  void activate(const at::Tensor& result, double slope, bool is_exact);

  /// A bound on the length of all that is enclosed.
  [[nodiscard]] Bound size() const;

  /// Lowers `limit` to where a number of that `size` would overflow.
  void keep_finite(const Bound& size);

  /// The relative error of a sum of that many products, whatever its order, as a
  /// share of its terms' sizes. It is infinite if there is no bound.
  [[nodiscard]] double error_of_sum(int64_t terms, double orders = 1) const;

  /// The absolute error that underflows can add to such a sum.
  [[nodiscard]] double underflow_of_sum(int64_t terms) const {
    return static_cast<double>(terms + 2) * rounding_.of_underflow;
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
