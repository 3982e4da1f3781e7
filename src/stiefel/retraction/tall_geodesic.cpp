// X' = X + X (M − I − BN) + D N, where M and N are the first block column of the exponential of the
// generator Ω = [A, −S; I, 0]. That column of Ωᵏ is Uₖ over Uₖ₋₁, with Uₖ = A Uₖ₋₁ − S Uₖ₋₂.
#include "stiefel/retraction/geodesic.h"
#include "stiefel/retraction/series.h"

#include <cmath>

namespace liestack::detail {
namespace {

// Above this, and above twice the speed, the normal part of D costs more digits than it takes to
// remove it.
constexpr double kLargestNormalPart = 3;

// Up to this order, the series loses nothing as a sum of powers, which takes fewer operations.
constexpr size_t kLongestPowerSum = 10;

Symmetry symmetry_of_order(size_t k) {
  return k % 2 == 0 ? Symmetry::Hermitian : Symmetry::Skew;
}

class TallGeodesic : public Motion {
 public:
  TallGeodesic(Backend& backend, Move move) : backend_(backend), move_(std::move(move)) {
    measure();
  }

  void list_measurements(std::vector<Measurement*>& list) override {
    list.insert(list.end(), {&normal_, &squared_speed_});
  }

  void finish() override {
    if (std::isfinite(normal_part()) &&
        normal_part() > std::max(kLargestNormalPart, 2 * std::sqrt(squared_speed_.value()))) {
      remove_normal_part();
    }
    const double rho = generator_norm();
    if (!(rho <= kLongestSeries && normal_part() <= kLongestSeries)) {
      follow_long_geodesic(backend_, move_);
      return;
    }
    const auto [change, n] = first_block_column(ExponentialSeries(rho, move_.x.scalar_type()));
    backend_.multiply(change, {1, change}, {{-1 / turn(), b_, n}});
    add_change(backend_, move_.x, {{1, move_.x, change}, {move_.scale, move_.direction, n}});
    if (normal_part() + (2 * rho) > kSelfCorrecting) {
      remove_drift(backend_, move_.x);
    }
  }

 private:
  // A = turn · (B − Bᴴ). The member `b_` holds turn · B.
  [[nodiscard]] double turn() const { return move_.velocity == Velocity::Gradient ? 1 : 0.5; }

  void measure() {
    const auto& [x, direction, scale, velocity, metric, momentum] = move_;
    b_ = backend_.product({{turn() * scale, x.mH(), direction}});
    const at::Tensor b_adjoint = backend_.adjoint(b_);
    b_sum_ = backend_.sum({{1, b_}, {1, b_adjoint}});
    a_ = metric.defined() ? weighted_skew_part(backend_, {1 / turn(), b_}, metric)
                          : backend_.sum({{1, b_}, {-1, b_adjoint}});

    // S comes from ZᴴZ, not DᴴD, so that it also holds the drift XᴴX − I, which U₂ cancels.
    s_ = backend_.gram_less_identity(backend_.sum({{1, x}, {scale, direction}}));
    backend_.assign(s_, {{1, s_}, {-1 / turn(), b_sum_}});
    backend_.multiply(s_, {1, s_}, {{-1 / (turn() * turn()), b_adjoint, b_}}, Symmetry::Hermitian);
    powers_ = {{}, a_, backend_.product({{1, a_, a_}}, Symmetry::Hermitian, {-1, s_})};

    normal_ = backend_.frobenius_norm(b_sum_);
    squared_speed_ = backend_.norm_bound(powers_[2]);
    measures_without_waiting_ = squared_speed_.is_known();
    // On a flat spectrum that norm is far too large, and its square gives a better one cheaply.
    if (measures_without_waiting_ && normal_part() > kSelfCorrecting / 3 &&
        2 * std::sqrt(squared_speed_.value()) < kSelfCorrecting) {
      const at::Tensor square = backend_.product({{1, b_sum_, b_sum_}}, Symmetry::Hermitian);
      normal_ = Measurement(std::sqrt(backend_.norm_bound(square).value()));
    }
  }

  // A bound on ‖B + Bᴴ‖.
  double normal_part() { return normal_.value() / turn(); }

  // The same geodesic, without the part of D that only costs digits.
  void remove_normal_part() {
    move_ = as_tangent(backend_, move_);
    measure();
    Measurement::read({&normal_, &squared_speed_});
  }

  void compute_powers(size_t last) {
    for (size_t k = powers_.size(); k <= last; ++k) {
      powers_.push_back(backend_.product({{1, a_, powers_[k - 1]}, {-1, s_, powers_[k - 2]}},
                                         symmetry_of_order(k)));
    }
  }

  // A bound ρ on ‖Ω‖, by ‖Ω‖ᵏ ≤ 2‖Uₖ‖ for even k. Higher powers are tighter, if they are due
  // anyway.
  double generator_norm() {
    double rho = std::sqrt(2 * squared_speed_.value());
    for (size_t k = 4; measures_without_waiting_ && rho < 4 * kLongestSeries; k += 2) {
      const size_t order = ExponentialSeries(rho, a_.scalar_type()).order();
      if (order <= k || (k > 4 && order > kLongestPowerSum)) {
        break;
      }
      compute_powers(k);
      rho = std::min(
          rho, std::pow(2 * backend_.norm_bound(powers_[k]).value(), 1 / static_cast<double>(k)));
    }
    return rho;
  }

  // Σ factors[k + shift] · Uₖ: a polynomial's top block, or with a shift of 1 the one below it.
  at::Tensor block_of(const std::vector<double>& factors, size_t shift) {
    c10::SmallVector<Term, kLongestPowerSum> terms;
    for (size_t k = 1; k + shift < factors.size(); ++k) {
      if (factors[k + shift] != 0 || k == 1) {
        terms.push_back({factors[k + shift], powers_[k]});
      }
    }
    return backend_.sum(terms, factors[shift]);
  }

  // M − I and N.
  std::pair<at::Tensor, at::Tensor> first_block_column(const ExponentialSeries& series) {
    const size_t head = series.order() <= kLongestPowerSum ? series.order() : 4;
    compute_powers(head);
    const std::vector<double> factors = series.change_in_powers(head);
    const at::Tensor change = block_of(factors, 0);
    const at::Tensor n = block_of(factors, 1);
    if (head == series.order()) {
      return {change, n};
    }
    // The blocks P and Q of the series' own terms. Each new one overwrites the one before the last.
    at::Tensor older_p = block_of(series.polynomial(head - 1), 0);
    at::Tensor older_q = block_of(series.polynomial(head - 1), 1);
    at::Tensor p = block_of(series.polynomial(head), 0);
    at::Tensor q = block_of(series.polynomial(head), 1);
    const double rise = 2 / series.rho();
    for (size_t k = head + 1; k <= series.order(); ++k) {
      backend_.multiply(older_p, {1, older_p}, {{rise, a_, p}, {-rise, s_, q}},
                        symmetry_of_order(k));
      backend_.assign(older_q, {{1, older_q}, {rise, p}});
      std::swap(p, older_p);
      std::swap(q, older_q);
      backend_.assign(change, {{1, change}, {series.coefficient(k), p}});
      backend_.assign(n, {{1, n}, {series.coefficient(k), q}});
    }
    return {change, n};
  }

  Backend& backend_;
  Move move_;
  at::Tensor a_, b_, b_sum_, s_;

  /// U₀ is left undefined.
  std::vector<at::Tensor> powers_;
  Measurement normal_, squared_speed_;
  bool measures_without_waiting_ = false;
};

} // namespace

std::unique_ptr<Motion> begin_tall_geodesic(Backend& backend, const Move& move) {
  return std::make_unique<TallGeodesic>(backend, move);
}

} // namespace liestack::detail
