#include "support/fixtures.h"

namespace {

using Shape = std::pair<int64_t, int64_t>;

class Geometry : public testing::TestWithParam<std::tuple<Shape, at::ScalarType>> {
 protected:
  void SetUp() override {
    const auto [shape, type] = GetParam();
    x = random_point(shape.first, shape.second, type);
    v = at::randn_like(x);
    rounding = c10::toRealValueType(type) == at::kFloat ? 3e-6 : 1e-13;
  }

  // `v`, scaled so that its tangent part has this spectral norm.
  [[nodiscard]] at::Tensor with_speed(double speed) const {
    const at::Tensor tangent = dense_projection(tall(x), tall(v));
    return v * (speed / std::max(1e-3, at::linalg_matrix_norm(tangent, 2).item<double>()));
  }

  at::Tensor x, v;
  double rounding = 0;
};

TEST_P(Geometry, ProjectionIsTangentIdempotentAndOrthogonal) {
  const at::Tensor tangent = project_tangent(x, v);
  EXPECT_THAT(tangent, IsTangentAt(x, 10 * rounding));
  EXPECT_THAT(project_tangent(x, tangent), IsNear(tangent, 10 * rounding));
  EXPECT_THAT(tall(tangent), IsNear(dense_projection(tall(x), tall(v)), 10 * rounding));
}

TEST_P(Geometry, GradientRepresentsTheDerivativeUnderTheCanonicalMetric) {
  const at::Tensor gradient = tall(riemannian_gradient(x, v));
  const at::Tensor point = tall(x);
  const at::Tensor direction = dense_projection(point, at::randn_like(point));
  const at::Tensor lowered = gradient - point.matmul(point.mH().matmul(gradient)) / 2;
  EXPECT_THAT(gradient, IsTangentAt(point, 20 * rounding));
  EXPECT_THAT(at::real((lowered.conj() * direction).sum()),
              IsNear(at::real((tall(v).conj() * direction).sum()), 300 * rounding));
}

TEST_P(Geometry, GeodesicEqualsTheDenseFormulaAtEverySpeed) {
  for (const double speed :
       {0.0, 1e-6, 1e-3, 0.03, 0.1, 0.3, 1.0, 2.0, 4.0, 7.0, 10.0, 15.0, 30.0}) {
    const at::Tensor direction = with_speed(speed);
    const at::Tensor end = geodesic(x, direction);
    const at::Tensor expected = dense_geodesic(tall(x), dense_projection(tall(x), tall(direction)));
    EXPECT_THAT(tall(end), IsNear(expected, rounding * std::max(1.0, speed))) << speed;
    EXPECT_THAT(end, IsOrthonormal(rounding)) << speed;
  }
}

TEST_P(Geometry, HugeAndRankOneStepsStayOrthonormal) {
  const at::Tensor rank_one = v.slice(1, 0, 1).mm(v.slice(0, 0, 1));
  for (const double size : {0.01, 1.0, 1e3, 1e8, 1e25}) {
    EXPECT_THAT(geodesic(x, with_speed(size)), IsOrthonormal(rounding)) << size;
    EXPECT_THAT(geodesic(x, size * rank_one), IsOrthonormal(rounding)) << size;
  }
}

TEST_P(Geometry, NormalPartOfTheDirectionChangesNothing) {
  const at::Tensor point = tall(x).to(x.dtype());
  const at::Tensor direction = tall(with_speed(0.05)).to(x.dtype());
  const at::Tensor square = at::randn({point.size(1), point.size(1)}, x.options());
  const at::Tensor normal = point.mm(square + square.mH()) / (4 * std::sqrt(point.size(1)));
  for (const double size : {0.2, 1.0, 30.0}) {
    const at::Tensor end = geodesic(point, direction + size * normal);
    EXPECT_THAT(end, IsNear(geodesic(point, direction), rounding * std::max(1.0, size))) << size;
    EXPECT_THAT(end, IsOrthonormal(rounding)) << size;
  }
}

TEST_P(Geometry, NearestOrthonormalIsThePolarFactor) {
  const at::Tensor nearest = nearest_orthonormal(v);
  const at::Tensor stretch = tall(nearest).mH().matmul(tall(v));
  EXPECT_THAT(nearest, IsOrthonormal(rounding));
  EXPECT_THAT(tall(nearest).matmul(stretch), IsNear(tall(v), 10 * rounding));
  EXPECT_THAT(stretch, IsNear(stretch.mH(), 20 * rounding));
  EXPECT_GT(at::linalg_eigvalsh(stretch).min().item<double>(), 0);
}

INSTANTIATE_TEST_SUITE_P(Shapes, Geometry,
                         testing::Combine(testing::Values(Shape(30, 7), Shape(7, 30), Shape(12, 12),
                                                          Shape(13, 12), Shape(17, 11), Shape(9, 1),
                                                          Shape(1, 9), Shape(1, 1),
                                                          Shape(131, 190)),
                                          testing::Values(at::kFloat, at::kDouble,
                                                          at::kComplexFloat, at::kComplexDouble)),
                         [](const auto& info) {
                           const Shape shape = std::get<0>(info.param);
                           return c10::str(std::get<1>(info.param), shape.first, "x", shape.second);
                         });

TEST(TallMatrices, TheirPolarFactorIsAsAccurateAsTheirConditionAllows) {
  const at::Tensor left = std::get<0>(at::linalg_qr(at::randn({300, 70}, at::kDouble)));
  const at::Tensor right = std::get<0>(at::linalg_qr(at::randn({70, 70}, at::kDouble)));
  for (const int digits : {0, 1, 2, 4}) {
    const at::Tensor matrix = (left * at::logspace(0, -digits, 70)).mm(right).to(at::kFloat);
    for (const at::Tensor& laid_out : {matrix, matrix.t().contiguous().t()}) {
      const at::Tensor nearest = nearest_orthonormal(laid_out);
      EXPECT_THAT(nearest, IsOrthonormal(5e-7));
      EXPECT_THAT(nearest.to(at::kDouble), IsNear(left.mm(right), 2e-7 * std::pow(10, digits)));
    }
  }
}

TEST(GeometryInput, BadInputIsRefused) {
  const at::Tensor x = random_point(6, 2);
  EXPECT_ERROR(geodesic(x, x.t()), "direction must be too");
  EXPECT_ERROR(geodesic(2 * x, x), "not orthonormal");
  EXPECT_ERROR(geodesic(x, x * NAN), "NaN");
  EXPECT_ERROR(nearest_orthonormal(at::ones({3})), "expected a matrix");
}

} // namespace
