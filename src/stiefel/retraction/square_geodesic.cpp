// X' = X + (exp(A) − I) X with the m×m generator A = DXᴴ − XDᴴ.
#include "stiefel/retraction/geodesic.h"
#include "stiefel/retraction/series.h"

#include <cmath>

namespace liestack::detail {
namespace {

// Above this norm, halving A and squaring the result takes fewer products than a longer series.
constexpr double kLongestUnhalved = 1.6;

class SquareGeodesic : public Motion {
 public:
  SquareGeodesic(Backend& backend, Move move) : backend_(backend), move_(std::move(move)) {
    a_ = move_.metric.defined() ? generator_of_adjoint() : generator();
    even_powers_ = {{}, backend_.product({{1, a_, a_}}, Symmetry::Hermitian)};
    squared_norm_ = backend_.norm_bound(even_powers_[1]);
    measures_without_waiting_ = squared_norm_.is_known();
  }

  void list_measurements(std::vector<Measurement*>& list) override {
    list.push_back(&squared_norm_);
  }

  void finish() override {
    const double rho = generator_norm();
    if (!(rho <= kLongestSeries)) {
      follow_long_geodesic(backend_, move_);
      return;
    }
    const int halvings = rho > kLongestUnhalved ? std::ilogb(rho / kLongestUnhalved) + 1 : 0;
    at::Tensor change = exponential_less_identity(rho, std::ldexp(1, -halvings));
    for (int i = 0; i < halvings; ++i) {
      change = backend_.product({{1, change, change}}, Symmetry::None, {2, change});
    }
    const at::Tensor x = move_.metric.defined() ? move_.x.mH() : move_.x;
    if (2 * rho > kSelfCorrecting) {
      add_change(backend_, x, {{1, change, x}});
      remove_drift(backend_, x);
    } else { // Then (I − XXᴴ) X / 2 is enough against drift, and shares the last product.
      backend_.assign(change, {{1, change}, {-0.5, backend_.gram_less_identity(x.mH())}});
      add_change(backend_, x, {{1, change, x}});
    }
  }

 private:
  at::Tensor generator() {
    auto [x, direction, scale, velocity, metric, momentum] = move_;
    // For a projection, D is first replaced by (I − XXᴴ/2) D.
    if (velocity == Velocity::Projection && x.size(1) == x.size(2)) {
      scale /= 2;
    } else if (velocity == Velocity::Projection) {
      direction = backend_.product({{-0.5, x, backend_.product({{1, x.mH(), direction}})}},
                                   Symmetry::None, {1, direction});
    }
    const at::Tensor half = backend_.product({{scale, direction, x.mH()}});
    return backend_.sum({{1, half}, {-1, backend_.adjoint(half)}});
  }

  // A metric acts on XᴴD, so there the square X is turned from its other side.
  at::Tensor generator_of_adjoint() {
    const at::Tensor b = backend_.product({{move_.scale, move_.x.mH(), move_.direction}});
    return weighted_skew_part(backend_, {-1, b}, move_.metric);
  }

  // Up to A²ᵏ for k = `last`.
  void compute_even_powers(size_t last) {
    while (even_powers_.size() <= last) {
      even_powers_.push_back(
          backend_.product({{1, even_powers_[1], even_powers_.back()}}, Symmetry::Hermitian));
    }
  }

  // A bound on ‖A‖. A⁴, where it is due anyway, gives a tighter one than A².
  double generator_norm() {
    const double rho = std::sqrt(squared_norm_.value());
    if (!measures_without_waiting_ || !(rho < 4 * kLongestSeries) ||
        ExponentialSeries(rho, a_.scalar_type()).order() < 4) {
      return rho;
    }
    compute_even_powers(2);
    return std::min(rho, std::pow(backend_.norm_bound(even_powers_[2]).value(), 0.25));
  }

  // Σ factors[2k + parity] · A²ᵏ for k ≥ 1.
  c10::SmallVector<Term, 8> even_terms(const std::vector<double>& factors, size_t parity) const {
    c10::SmallVector<Term, 8> terms;
    for (size_t k = 1; (2 * k) + parity < factors.size(); ++k) {
      terms.push_back({factors[(2 * k) + parity], even_powers_[k]});
    }
    return terms;
  }

  // exp(share · A) − I. Its even part is Hermitian and its odd part skew, so all products are half
  // ones.
  at::Tensor exponential_less_identity(double rho, double share) {
    const ExponentialSeries series(share * rho, a_.scalar_type());
    std::vector<double> factors = series.change_in_powers(series.order());
    for (size_t k = 0; k < factors.size(); ++k) {
      factors[k] *= std::pow(share, k);
    }
    compute_even_powers(series.order() / 2);
    auto terms = even_terms(factors, 0);
    terms.push_back({factors[1], a_});
    if (series.order() > 2) {
      const auto of_odd = even_terms(factors, 1);
      const Term factor = of_odd.size() == 1 ? of_odd.front() : Term{1, backend_.sum(of_odd)};
      const at::Tensor odd = backend_.product({{factor.weight, a_, factor.matrix}}, Symmetry::Skew);
      terms.insert(terms.begin(), {1, odd});
    }
    return backend_.sum(terms);
  }

  Backend& backend_;
  Move move_;
  at::Tensor a_;

  /// A⁰ is left undefined.
  std::vector<at::Tensor> even_powers_;
  Measurement squared_norm_;
  bool measures_without_waiting_ = false;
};

} // namespace

std::unique_ptr<Motion> begin_square_geodesic(Backend& backend, const Move& move) {
  return std::make_unique<SquareGeodesic>(backend, move);
}

} // namespace liestack::detail
