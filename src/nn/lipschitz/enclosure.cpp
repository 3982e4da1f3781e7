#include "nn/lipschitz/enclosure.h"

#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/full_like.h>

#include <cmath>

namespace liestack::detail {
namespace {

// The outputs of one product are summed in at most this many different orders. A BLAS has one for
// each kernel, and for each alignment of a row in memory.
constexpr int64_t kMostOrders = 49;

// Of a sigmoid or tanh, in roundings of 1.
constexpr double kFunctionRoundings = 16;

at::Tensor lengths_of_rows(const at::Tensor& rows) {
  return rows.flatten(1).norm(2, -1, true);
}

double underflow_of(at::ScalarType type) {
  switch (type) {
  case at::kHalf:
    return 0x1p-24;
  case at::kDouble: // The certificate's own lengths square their entries.
    return std::sqrt(std::numeric_limits<double>::min());
  default: // A processor may flush smaller numbers to 0.
    return std::numeric_limits<float>::min();
  }
}

} // namespace

// A whole ε of float64 also covers a first conversion to it, from a long integer or a long double.
Arithmetic::Arithmetic(at::ScalarType type)
    : of_value((epsilon(type) / 2) + epsilon(at::kDouble)),
      of_sum((epsilon(at::toOpMathType(type)) / 2) + epsilon(at::kDouble)),
      of_underflow(underflow_of(type)), largest(largest_number(type) / 2) {}

Enclosure::Enclosure(const at::Tensor& rows, const at::Tensor& scaling, Arithmetic rounding)
    : values(rows), error{rows.new_zeros({rows.size(0), 1})},
      limit(at::full_like(error.at_row, HUGE_VAL)), rounding_(rounding) {
  round(1);
  if (scaling.defined()) {
    // Column by column, since a large entry need not be in the column of the smallest unit.
    error.at_row =
        lengths_of_rows((rounding.of_value * rows.abs() + rounding.of_underflow) / scaling[1]) *
        scaling[1].abs().min();
    scale(scaling);
  }
}

double Enclosure::ones() const {
  return std::sqrt(values[0].numel());
}

Bound Enclosure::size() const {
  return Bound{lengths_of_rows(values), stretch} + error;
}

void Enclosure::keep_finite(const Bound& size) {
  limit = limit.minimum((rounding_.largest - size.at_row) / size.per_move);
}

void Enclosure::round(int times) {
  for (; times > 0; --times) {
    const Bound before = size();
    keep_finite(before);
    error = error + before * rounding_.of_value;
    error.at_row += rounding_.of_underflow * ones();
  }
}

void Enclosure::stretch_by(double factor) {
  stretch *= factor;
  error = error * factor;
}

void Enclosure::scale(const at::Tensor& scaling) {
  const double factor = 1 / scaling[1].abs().min().item<double>();
  values = values - scaling[0];
  keep_finite(size());
  error.at_row += rounding_.of_underflow * ones();
  values = values / scaling[1];
  stretch_by(factor);
  round(2); // The difference's relative error is still one after the division.
}

void Enclosure::subtract(const at::Tensor& centre) {
  values = values - centre;
  round(1);
}

double Enclosure::error_of_sum(int64_t terms, double orders) const {
  // For sparse rows, each term has taken a few operations before it is added.
  constexpr double kRoundingsOfATerm = 4;
  const double share =
      ((std::sqrt(orders) * static_cast<double>(terms + 2)) + std::sqrt(terms)) * rounding_.of_sum +
      (kRoundingsOfATerm * rounding_.of_value);
  return share < 1 ? share / (1 - share) : HUGE_VAL;
}

void Enclosure::multiply(const at::Tensor& result, const ProductBounds& bounds) {
  const auto& [norm, terms, partial_norm, bias, at_zero] = bounds;
  Bound sums = size() * partial_norm;
  sums.at_row += bias;
  const double share =
      error_of_sum(terms, static_cast<double>(std::min(result[0].numel(), kMostOrders)));
  keep_finite((sums + limit.new_full({}, norm * at_zero)) * (1 + share));
  values = result;
  stretch_by(norm);
  error = error + sums * share;
  error.at_row += (norm * at_zero * error_of_sum(terms)) + (underflow_of_sum(terms) * ones());
}

void Enclosure::transform(const at::Tensor& result, double slope, double constants,
                          double roundings) {
  Bound operands = size() * slope;
  operands.at_row += constants;
  keep_finite(operands);
  const double share = roundings * rounding_.of_sum;
  values = result;
  stretch_by(slope);
  error = error + operands * (share < 1 ? share / (1 - share) : HUGE_VAL);
  error.at_row += roundings * rounding_.of_underflow * ones();
  round(1);
}

void Enclosure::activate(const at::Tensor& result, double slope, bool is_exact) {
  values = result;
  stretch_by(slope);
  if (!is_exact) {
    error.at_row += kFunctionRoundings * rounding_.of_sum * ones();
    round(1);
  }
}

} // namespace liestack::detail
