// X' = Y + Y K, with Y = X + D, the excess E = YᴴY − I, and K = (I + E)^(−½) − I. E holds the drift
// of X too, so each move removes the rounding of the last.
#include "stiefel/retraction/polar_motion.h"

#include "stiefel/polar.h"
#include "stiefel/retraction/polynomial.h"
#include "support/fail.h"
#include "support/float_types.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_svd.h>
#include <ATen/ops/linalg_vector_norm.h>

#include <cmath>

namespace liestack::detail {
namespace {

// The normal part of D rescales the step, by a factor between 0.8 and 1.4 up to this ‖E‖. From 1
// on it could turn the step round.
constexpr double kLargestRawExcess = 0.5;

// Past the first condition of I + E, the rounding of E shows in the result. Past the second, the
// series loses digits too.
constexpr double kLargestExactCondition = 3;
constexpr double kLargestSeriesCondition = 5;

// Past this ‖E‖, too little of X is left in Y.
constexpr double kLargestExcess = 4096;

class PolarMotion : public Motion {
 public:
  // The polar factor knows no metric, so a move with one is projected at once.
  PolarMotion(Backend& backend, const Move& move)
      : backend_(backend), is_tangent_(move.metric.defined()),
        move_(is_tangent_ ? as_tangent(backend, move) : move), y_(end_of(move_)),
        excess_(excess_of(y_)), squared_norm_(backend.frobenius_norm(excess_[2])) {}

  void list_measurements(std::vector<Measurement*>& list) override {
    list.push_back(&squared_norm_);
  }

  void finish() override {
    const at::Tensor raw_end = y_;
    const double raw_norm = std::sqrt(squared_norm_.value());
    if (is_tangent_ && raw_norm <= kLargestExcess) {
      retract(least_of_tangent(raw_norm), raw_norm);
    } else if (const double norm = tightened(raw_norm); norm <= largest_raw_excess()) {
      retract(-norm, norm);
    } else if (raw_norm <= kLargestExcess) {
      project_and_retract();
    } else {
      project_and_retract_exactly();
    }
    // The buffer becomes the step that was taken, unless the difference is mere rounding.
    const auto& [buffer, factor, share] = move_.momentum;
    if (buffer.defined() && !(raw_norm <= std::sqrt(epsilon(y_.scalar_type())))) {
      const double weight = share / move_.scale;
      backend_.assign(buffer, {{1, buffer}, {weight, move_.x}, {-weight, raw_end}});
    }
  }

 private:
  at::Tensor end_of(const Move& move) {
    return backend_.sum({{1, move.x}, {move.scale, move.direction}});
  }

  HermitianPowers excess_of(const at::Tensor& y) {
    return {backend_, backend_.gram_less_identity(y)};
  }

  void start_from(const at::Tensor& y) {
    y_ = y;
    excess_ = excess_of(y);
  }

  // The normal part rescales the momentum too, whose factor must stay below 1.
  [[nodiscard]] double largest_raw_excess() const {
    return std::min(kLargestRawExcess, 1 - std::abs(move_.momentum.factor));
  }

  // On a flat spectrum, E⁴ gives a smaller bound than E², by a factor of up to ⁸√n.
  double tightened(double norm) {
    const double limit = largest_raw_excess();
    const bool may_help = norm > limit && norm <= limit * std::pow(y_.size(2), 0.125);
    return may_help ? std::pow(backend_.frobenius_norm(excess_[4]).value(), 0.25) : norm;
  }

  // For a tangent D, E = DᴴD has no negative eigenvalue but by rounding.
  [[nodiscard]] double least_of_tangent(double norm) const {
    return -std::min(norm, 1e4 * epsilon(y_.scalar_type()));
  }

  // Which matrices need no projection, so that none's step depends on the others in its batch.
  at::Tensor stays_raw() {
    return at::linalg_vector_norm(excess_[4], 2, at::IntArrayRef{1, 2}, /*keepdim=*/true)
        .pow_(0.25)
        .le(largest_raw_excess());
  }

  // A Newton–Schulz step, which keeps the polar factor. It sends both ends of the range of singular
  // values to one place, and none above 1. It returns the new range of E.
  std::pair<double, double> narrow(double least, double most) {
    const double low = std::sqrt(1 + least);
    const double high = std::sqrt(1 + most);
    const double sum = (low * low) + (low * high) + (high * high);
    const double factor = 1.5 * std::sqrt(3 / sum) / sum;
    const at::Tensor narrowed = backend_.empty_like(y_);
    backend_.multiply(narrowed, {},
                      {{1, y_, backend_.sum({{-factor, excess_[1]}}, factor * (sum - 1))}});
    start_from(narrowed);
    constexpr double kRoom = 1e-3; // For rounding.
    const double end = factor * low * (sum - (low * low));
    return {(end * end * (1 - kRoom)) - 1, kRoom};
  }

  // The eigenvalues of E lie between `least` and `most`.
  void retract(double least, double most) {
    const bool magnifies_rounding = 1 + most > kLargestExactCondition * (1 + least);
    while (1 + most > kLargestSeriesCondition * (1 + least)) {
      std::tie(least, most) = narrow(least, most);
    }
    excess_.shift((least + most) / 2);
    const at::Tensor k = excess_.polynomial(inverse_root_series(least, most, y_.scalar_type()));
    backend_.multiply(move_.x, {}, {{1, y_, k}});
    backend_.assign(move_.x, {{1, move_.x}, {1, y_}});
    if (magnifies_rounding) {
      remove_drift(backend_, move_.x);
    }
  }

  void project_and_retract() {
    const at::Tensor projected =
        end_of(as_tangent(backend_, {move_.x, move_.direction, move_.scale}));
    const at::Tensor raw = y_.size(0) > 1 ? stays_raw() : at::Tensor();
    const bool is_mixed = raw.defined() && raw.any().item<bool>();
    if (is_mixed) {
      projected.copy_(at::where(raw, y_, projected));
    }
    start_from(projected);
    const double norm = std::sqrt(backend_.frobenius_norm(excess_[2]).value());
    retract(is_mixed ? -std::min(norm, largest_raw_excess()) : least_of_tangent(norm), norm);
  }

  void project_and_retract_exactly() {
    const at::Tensor x = polar_factor_by_svd(move_.x.to(double_type(y_)));
    const at::Tensor d = move_.scale * move_.direction.to(x.dtype());
    const at::Tensor b = x.mH().matmul(d);
    const at::Tensor y = x + d - x.matmul(b + b.mH()).masked_fill_(stays_raw(), 0) / 2;
    if (is_finite(y)) {
      const auto [u, singular_values, vh] = at::linalg_svd(y, /*full_matrices=*/false);
      const at::Tensor lengths = at::linalg_vector_norm(d, 2, at::IntArrayRef{1, 2});
      if (lengths.le(kLongestPolarMove * singular_values.select(1, -1)).all().item<bool>()) {
        move_.x.copy_(u.matmul(vh));
        return;
      }
    }
    fail<DivergenceError>("a move is so long that rounding decides its polar factor: shorten it");
  }

  Backend& backend_;
  bool is_tangent_;
  Move move_;
  at::Tensor y_;
  HermitianPowers excess_;

  /// A bound on ‖E‖².
  Measurement squared_norm_;
};

} // namespace

std::unique_ptr<Motion> begin_polar_motion(Backend& backend, const Move& move) {
  return std::make_unique<PolarMotion>(backend, move);
}

} // namespace liestack::detail
