#include "stiefel/matrix_sign.h"

#include "backend/tensor/tensor_backend.h"

namespace liestack::detail {
namespace {

// Five rounds of V ← V Z, with Z = aI + bR + cR² and R = VᴴV: Keller Jordan's, as in torch's Muon.
constexpr int kSignRounds = 5;
constexpr double kSignA = 3.4445, kSignB = -4.7750, kSignC = 2.0315;

// Rounds on R alone, which need only two products of the size of V in all.
at::Tensor after_rounds(Backend& backend, const at::Tensor& v, int rounds) {
  const auto factor_for = [&](const at::Tensor& r) {
    at::Tensor z = backend.sum({{kSignB, r}}, kSignA);
    backend.multiply(z, {1, z}, {{kSignC, r, r}}, Symmetry::Hermitian);
    return z;
  };
  const auto times = [&](const at::Tensor& left, const at::Tensor& right) {
    return backend.product({{1, left, right}}, Symmetry::Hermitian);
  };
  at::Tensor r = times(v.mH(), v);
  at::Tensor z = factor_for(r);
  at::Tensor all = z;
  for (int round = 1; round < rounds; ++round) {
    r = times(z, times(r, z));
    z = factor_for(r);
    all = times(all, z);
  }
  at::Tensor result = backend.empty_like(v);
  backend.multiply(result, {}, {{1, v, all}});
  return result;
}

at::Tensor after_all_rounds(Backend& backend, at::Tensor v) {
  // Near a square, R is no smaller than V. In bfloat16, more than two rounds on R can diverge.
  const bool nearly_square = 5 * v.size(2) > 4 * v.size(1);
  const int at_once = nearly_square ? 1 : v.scalar_type() == at::kBFloat16 ? 2 : kSignRounds;
  for (int left = kSignRounds; left > 0; left -= at_once) {
    v = after_rounds(backend, v, std::min(left, at_once));
  }
  return v;
}

} // namespace

void orthogonalise(Backend& backend, const at::Tensor& v, double eps) {
  // Below this, the squares that make up a float32 norm underflow.
  constexpr double kLeastOffset = 1e-15;
  const at::Tensor factors = backend.column_products({{v, v}})[0];
  factors.copy_(factors.sum(2, true).sqrt_().add_(std::max(eps, kLeastOffset)).reciprocal_());
  backend.scale_columns(v, v, factors);
  if (const at::ScalarType type = direction_type(v); type != v.scalar_type()) {
    TensorBackend for_any_type;
    v.copy_(after_all_rounds(for_any_type, v.to(type)));
  } else {
    backend.assign(v, {{1, after_all_rounds(backend, v)}});
  }
}

} // namespace liestack::detail
