#include "stiefel/geodesic.h"

#include "stiefel/matrices.h"

#include <ATen/Parallel.h>

#include <cmath>
#include <vector>

namespace liestack::detail {
namespace {

// Past this norm the series needs many terms and loses digits to cancellation.
constexpr double kLongestSeries = 3;

// Double precision has digits to spare for a float32 result up to this norm.
constexpr double kLongestWidenedSeries = 16;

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
    list.insert(list.end(), {&normal_, &half_squared_speed_});
  }

  void finish() {
    if (normal_.value() > kLongestSeries) {
      remove_normal_part();
    }
    const at::ScalarType type = move_.x.scalar_type();
    if (is_within(kLongestSeries)) {
      follow_series(type);
    } else if (is_within(kLongestWidenedSeries) && type != double_type(move_.x)) {
      follow_widened_series();
    } else {
      follow_long_geodesic(move_);
    }
  }

 private:
  // For a tall X, T₂ gives the norm of the velocity, and the generator's is at most √2 times it.
  [[nodiscard]] double norm() const {
    return std::sqrt(half_squared_speed_.value() * (nearly_square() ? 2 : 4));
  }

  [[nodiscard]] bool is_within(double limit) const {
    return norm() <= limit && normal_.value() <= limit;
  }

  void follow_series(at::ScalarType accuracy) {
    const int order = series_order(norm(), accuracy);
    add_to_x(nearly_square() ? square_change(order) : tall_change(order));
    if (normal_.value() + (2 * norm()) > kSelfCorrecting) {
      remove_drift();
    }
  }

  void follow_widened_series() {
    const at::ScalarType wide = double_type(move_.x);
    Geodesic widened(algebra_,
                     {move_.x.to(wide), move_.direction.to(wide), move_.scale, move_.velocity});
    Measurement::read({&widened.normal_, &widened.half_squared_speed_});
    widened.follow_series(move_.x.scalar_type());
    move_.x.copy_(widened.move_.x);
  }

  // Up to here the m×m generator takes fewer products than the n×n series.
  [[nodiscard]] bool nearly_square() const { return 3 * move_.x.size(-2) <= 4 * move_.x.size(-1); }

  void measure() {
    if (nearly_square()) {
      measure_square();
    } else {
      measure_tall();
    }
    half_squared_speed_ = algebra_.norm_bound(t2_);
  }

  // A = DXᴴ − XDᴴ. For a projection, D is first replaced by (I − XXᴴ/2) D.
  void measure_square() {
    auto [x, direction, scale, velocity] = move_;
    if (velocity == Velocity::Projection && x.size(-2) == x.size(-1)) {
      scale /= 2;
    } else if (velocity == Velocity::Projection) {
      direction = algebra_.sum({{1, move_.direction}});
      algebra_.add_product(direction, {-0.5, x, algebra_.product({1, x.mH(), move_.direction})});
    }
    const at::Tensor half = algebra_.product({scale, direction, x.mH()});
    a_ = algebra_.sum({{1, half}, {-1, algebra_.adjoint(half)}});
    t2_ = algebra_.mirrored(Symmetry::Hermitian, {{0.5, a_, a_}});
  }

  // X' − X = (exp(A) − I) X, by Horner's rule in A² = 2 T₂, and (I − XXᴴ) X / 2 against drift.
  at::Tensor square_change(int order) {
    const auto coefficient = [](int k) { return 1 / std::tgamma(k + 1); };
    int k = order + (order % 2) - 2;
    at::Tensor series = algebra_.sum({{coefficient(k + 1), a_}, {2 * coefficient(k + 2), t2_}});
    for (; k > 0; k -= 2) {
      at::Tensor lower = algebra_.sum({{coefficient(k - 1), a_}, {2 * coefficient(k), t2_}});
      algebra_.add_product(lower, {2, t2_, series});
      series = std::move(lower);
    }
    const at::Tensor& x = move_.x;
    algebra_.assign(series, {{1, series}, {-0.5, algebra_.gram_less_identity(x.mH())}});
    return shaped_like_x({1, series, x});
  }

  void measure_tall() {
    const auto& [x, direction, scale, velocity] = move_;
    const double turn = velocity == Velocity::Gradient ? 1 : 0.5;
    b_ = algebra_.product({scale, x.mH(), direction});
    const at::Tensor b_adjoint = algebra_.adjoint(b_);
    const at::Tensor b_sum = algebra_.sum({{1, b_}, {1, b_adjoint}});
    normal_ = algebra_.norm_bound(b_sum);
    a_ = algebra_.sum({{turn, b_}, {-turn, b_adjoint}});

    // S comes from ZᴴZ, not DᴴD, so that it also holds the drift XᴴX − I, which T₂ cancels.
    const at::Tensor z = algebra_.sum({{1, x}, {scale, direction}});
    s_ = algebra_.gram_less_identity(z);
    algebra_.assign(
        s_,
        {{1, s_}, {-1, b_sum}, {-1, algebra_.mirrored(Symmetry::Hermitian, {{1, b_adjoint, b_}})}});
    t2_ = algebra_.mirrored(Symmetry::Hermitian, {{0.5, a_, a_}});
    algebra_.assign(t2_, {{1, t2_}, {-0.5, s_}});
  }

  // X' − X = X (M − I − BN) + D N. Tₖ is Hermitian for even k and skew for odd k.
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
      if (k < order) {
        algebra_.assign(n, {{1, n}, {1.0 / (k + 1), term}});
      }
    }
    algebra_.add_product(m, {-1, b_, n});
    at::Tensor change = shaped_like_x({1, move_.x, m});
    algebra_.add_product(change, {move_.scale, move_.direction, n});
    return change;
  }

  // The same geodesic, without the part of D that only costs digits.
  void remove_normal_part() {
    const at::Tensor tangent = algebra_.scratch_like(move_.direction);
    add_velocity(algebra_, tangent, 0, move_);
    move_ = {move_.x, tangent, 1, Velocity::Projection};
    measure();
    Measurement::read({&normal_, &half_squared_speed_});
  }

  // A Newton–Schulz step towards the nearest orthonormal matrix.
  void remove_drift() {
    const at::Tensor& x = move_.x;
    add_to_x(shaped_like_x({-0.5, x, algebra_.gram_less_identity(x)}));
  }

  at::Tensor shaped_like_x(const Product& product) {
    at::Tensor out = algebra_.scratch_like(move_.x);
    algebra_.add_product(out, product, 0);
    return out;
  }

  void add_to_x(const at::Tensor& change) { algebra_.assign(move_.x, {{1, move_.x}, {1, change}}); }

  Algebra& algebra_;
  Move move_;
  at::Tensor a_, b_, s_, t2_;
  Measurement normal_, half_squared_speed_;
};

// Takes a batch in pieces whose intermediate results stay in the cache.
void follow_on_cpu(Algebra& algebra, const Move& move) {
  if (move.x.dim() == 2) {
    Geodesic(algebra, move).finish();
    return;
  }
  constexpr int64_t kElementsPerThread = 24576;
  const int64_t piece =
      at::get_num_threads() *
      std::max<int64_t>(1, kElementsPerThread / (move.x.size(1) * move.x.size(2)));
  for (int64_t i = 0; i < move.x.size(0); i += piece) {
    Geodesic(algebra, {move.x.slice(0, i, i + piece), move.direction.slice(0, i, i + piece),
                       move.scale, move.velocity})
        .finish();
  }
}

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
  algebra.add_product(out, {-1, x, along_x});
}

void follow_geodesics(Algebra& algebra, std::span<const Move> moves) {
  std::vector<Geodesic> waiting;
  for (const Move& move : moves) {
    if (algebra.fuses(move.x)) {
      follow_on_cpu(algebra, move);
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
