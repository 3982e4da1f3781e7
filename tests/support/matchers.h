#pragma once

#include <gmock/gmock.h>
#include <torch/types.h>

namespace at {

/// A tensor's shape in failure messages, where its entries would bury the residual.
inline void PrintTo(const Tensor& tensor, std::ostream* stream) {
  *stream << tensor.scalar_type() << tensor.sizes();
}

} // namespace at

namespace test {

inline at::Tensor exact(const at::Tensor& tensor) {
  return tensor.detach().to(tensor.is_complex() ? at::kComplexDouble : at::kDouble);
}

inline double largest(const at::Tensor& tensor) {
  return tensor.abs().max().item<double>();
}

/// The tall one of `matrix` and its transpose, in double precision.
inline at::Tensor tall(const at::Tensor& matrix) {
  return exact(matrix.size(-2) < matrix.size(-1) ? matrix.mT() : matrix);
}

inline bool within(double residual, double tolerance, testing::MatchResultListener* listener) {
  *listener << "with a residual of " << residual;
  return residual <= tolerance;
}

MATCHER_P2(IsNear, expected, tolerance, "") {
  return arg.sizes() == expected.sizes() &&
         within(largest(exact(arg) - exact(expected)), tolerance, result_listener);
}

MATCHER_P(IsBitEqual, expected, "") {
  return testing::ExplainMatchResult(IsNear(expected, 0), arg, result_listener) &&
         arg.dtype() == expected.dtype();
}

MATCHER_P(IsOrthonormal, tolerance, "") {
  const at::Tensor x = tall(arg);
  return within(largest(x.mH().matmul(x) - at::eye(x.size(-1))), tolerance, result_listener);
}

MATCHER_P2(IsTangentAt, point, tolerance, "") {
  const at::Tensor along = tall(point).mH().matmul(tall(arg));
  return within(largest(along + along.mH()), tolerance, result_listener);
}

/// For a callable: it throws a `c10::Error` whose message holds `text`.
MATCHER_P(FailsWith, text, "") {
  try {
    arg();
  } catch (const c10::Error& error) {
    *result_listener << "which said: " << error.msg();
    return error.msg().find(text) != std::string::npos;
  }
  *result_listener << "which did not throw";
  return false;
}

} // namespace test

#define EXPECT_ERROR(statement, text)                                                              \
  EXPECT_THAT([&] { static_cast<void>(statement); }, ::test::FailsWith(text))
