#include "stiefel/geodesic.h"

#include "stiefel/matrices.h"

#include <cmath>
#include <numbers>
#include <vector>

namespace liestack::detail {
namespace {

// Past this norm the series needs many terms and loses digits to cancellation.
constexpr double kLongestSeries = 3;

// A step multiplies the drift that it inherits by at most ‖B + Bᴴ‖ + 2‖step‖. Up to this factor,
// drift dies out by itself.
constexpr double kSelfCorrecting = 0.7;

// The order past which the terms of exp, at `norm`, are below the rounding of `type`.
int series_order(double norm, at::ScalarType type) {
  const double tolerance = epsilon(type) / 2;
  int order = 2;
  double next_term = norm * norm * norm / 6;
  while (next_term > tolerance) {
    ++order;
    next_term *= norm / (order + 1);
  }
  return order;
}

/// One move in two halves, so that the norms of many moves can be read in between.
class Geodesic {
 public:
  Geodesic(Algebra& algebra, Move move) : algebra_(algebra), move_(std::move(move)) { measure(); }

  void list_measurements(std::vector<Measurement*>& list) {
    list.insert(list.end(), {&normal_, &squared_speed_});
  }

  void finish() {
    if (normal_.value() > kLongestSeries) {
      remove_normal_part();
    }
    // The generator's norm exceeds the speed by at most √2, and not at all for a square x.
    const double norm = std::sqrt(squared_speed_.value()) * (square() ? 1 : std::numbers::sqrt2);
    if (!(norm <= kLongestSeries && normal_.value() <= kLongestSeries)) {
      follow_long_geodesic(move_);
      return;
    }
    const int order = series_order(norm, move_.x.scalar_type());
    const at::Tensor change = square() ? square_change(order) : tall_change(order);
    algebra_.assign(move_.x, {{1, move_.x}, {1, change}});
    if (normal_.value() + (2 * norm) > kSelfCorrecting) {
      remove_drift();
    }
  }

 private:
  [[nodiscard]] bool square() const { return move_.x.size(-2) == move_.x.size(-1); }

  at::Tensor gram(const at::Tensor& x) {
    return algebra_.mirrored(Symmetry::Hermitian, {{1, x.mH(), x}});
  }

  void measure() {
    const auto& [x, direction, scale, velocity] = move_;
    const double turn = velocity == Velocity::Gradient ? 1 : 0.5;
    b_ = algebra_.product({scale, x.mH(), direction});
    const at::Tensor b_adjoint = algebra_.adjoint(b_);
    a_ = algebra_.sum({{turn, b_}, {-turn, b_adjoint}});
    t2_ = algebra_.mirrored(Symmetry::Hermitian, {{0.5, a_, a_}});
    if (!square()) {
      // S comes from ZᴴZ, not DᴴD, so that it also holds the drift XᴴX − I, which T₂ cancels.
      const at::Tensor z = algebra_.sum({{1, x}, {scale, direction}});
      const at::Tensor b_sum = algebra_.sum({{1, b_}, {1, b_adjoint}});
      s_ = algebra_.mirrored(Symmetry::Hermitian, {{1, z.mH(), z}, {-1, b_adjoint, b_}});
      algebra_.assign(s_, {{1, s_}, {-1, b_sum}}, -1);
      algebra_.assign(t2_, {{1, t2_}, {-0.5, s_}});
      normal_ = algebra_.norm_bound(b_sum);
    }
    squared_speed_ = algebra_.norm_bound(algebra_.sum({{-2, t2_}})); // VᴴV = S − A²
  }

  // The same geodesic, without the part of D that only costs digits.
  void remove_normal_part() {
    const at::Tensor tangent = algebra_.scratch_like(move_.direction);
    add_velocity(algebra_, tangent, 0, move_);
    move_ = {move_.x, tangent, 1, Velocity::Projection};
    measure();
    Measurement::read({&normal_, &squared_speed_});
  }

  // X' − X = X (M − BN − I) + D N. Tₖ is Hermitian for even k and skew for odd k.
  at::Tensor tall_change(int order) {
    const at::Tensor m = algebra_.sum({{1, a_}, {1, t2_}});
    const at::Tensor n = algebra_.sum({{1.0 / 2, a_}, {1.0 / 3, t2_}}, 1);
    at::Tensor older = a_;
    at::Tensor term = t2_;
    for (int k = 3; k <= order; ++k) {
      const Symmetry symmetry = k % 2 == 0 ? Symmetry::Hermitian : Symmetry::Skew;
      older = std::exchange(term, algebra_.mirrored(symmetry, {{1.0 / k, a_, term},
                                                               {-1.0 / (k * (k - 1)), s_, older}}));
      algebra_.assign(m, {{1, m}, {1, term}});
      algebra_.assign(n, {{1, n}, {1.0 / (k + 1), term}});
    }
    Algebra::add_product(m, {-1, b_, n});
    at::Tensor change = times_x(m);
    Algebra::add_product(change, {move_.scale, move_.direction, n});
    return change;
  }

  // X' − X = X (exp(A) − I − drift / 2), by Horner's rule in A² = 2 T₂.
  at::Tensor square_change(int order) {
    const auto coefficient = [](int k) { return 1 / std::tgamma(k + 1); };
    int k = order + (order % 2) - 2;
    at::Tensor series = algebra_.sum({{coefficient(k + 1), a_}, {2 * coefficient(k + 2), t2_}});
    for (; k > 0; k -= 2) {
      at::Tensor lower = algebra_.sum({{coefficient(k - 1), a_}, {2 * coefficient(k), t2_}});
      Algebra::add_product(lower, {2, t2_, series});
      series = std::move(lower);
    }
    algebra_.assign(series, {{1, series}, {1, drift_correction()}});
    return times_x(series);
  }

  // (I − XᴴX) / 2, the Newton–Schulz step towards the nearest orthonormal matrix.
  at::Tensor drift_correction() { return algebra_.sum({{-0.5, gram(move_.x)}}, 0.5); }

  void remove_drift() {
    algebra_.assign(move_.x, {{1, move_.x}, {1, times_x(drift_correction())}});
  }

  at::Tensor times_x(const at::Tensor& factor) {
    at::Tensor out = algebra_.scratch_like(move_.x);
    Algebra::add_product(out, {1, move_.x, factor}, 0);
    return out;
  }

  Algebra& algebra_;
  Move move_;
  at::Tensor a_, b_, s_, t2_;
  Measurement normal_, squared_speed_;
};

} // namespace

void add_velocity(Algebra& algebra, const at::Tensor& out, double keep, const Move& move) {
  const auto& [x, direction, scale, velocity] = move;
  at::Tensor along_x = algebra.product({scale, direction.mH(), x});
  if (velocity == Velocity::Projection) {
    along_x = algebra.sum({{0.5, along_x}, {0.5, algebra.adjoint(along_x)}});
  }
  if (keep == 0) {
    algebra.assign(out, {{scale, direction}});
  } else {
    algebra.assign(out, {{keep, out}, {scale, direction}});
  }
  Algebra::add_product(out, {-1, x, along_x});
}

void follow_geodesics(Algebra& algebra, std::span<const Move> moves) {
  std::vector<Geodesic> waiting;
  for (const Move& move : moves) {
    if (algebra.fuses(move.x)) {
      Geodesic(algebra, move).finish(); // Nothing to wait for, and the cache is warm.
    } else {
      waiting.emplace_back(algebra, move);
    }
  }
  std::vector<Measurement*> norms;
  for (Geodesic& geodesic : waiting) {
    geodesic.list_measurements(norms);
  }
  Measurement::read(norms);
  for (Geodesic& geodesic : waiting) {
    geodesic.finish();
  }
}

} // namespace liestack::detail
