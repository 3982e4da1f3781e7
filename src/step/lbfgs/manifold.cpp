#include "step/lbfgs/manifold.h"

#include "backend/exact_scope.h"
#include "liestack/support/errors.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linalg_vector_norm.h>

namespace liestack::detail {
namespace {

// The Schatten norm of order 16, which is at most n^(1/16) times the spectral one.
double spectral_bound(const at::Tensor& matrices, double frobenius) {
  at::Tensor power =
      matrices.mH().bmm(matrices).div_(frobenius * frobenius).to(double_type(matrices));
  power = power.bmm(power);
  const at::Tensor norms = at::linalg_vector_norm(power.bmm(power), 2, at::IntArrayRef{1, 2});
  return frobenius * std::pow(norms.max().item<double>(), 1.0 / 8);
}

double length_of(const at::Tensor& vector) {
  return at::linalg_vector_norm(as_real(vector), 2, std::nullopt, false, at::kDouble)
      .item<double>();
}

} // namespace

Manifold::Manifold(const std::vector<Weight>& variables, Backends& backends)
    : options_(at::device(variables.front().value.device()).dtype(at::kFloat)) {
  for (const Weight& variable : variables) {
    const at::Tensor& value = variable.value;
    for (const Weight& part : split(variable)) {
      factors_.emplace_back(part, backends);
      offsets_.push_back(offsets_.back() + (part.value.numel() * (value.is_complex() ? 2 : 1)));
    }
    epsilon_ = std::max(epsilon_, epsilon(value.scalar_type()));
    if (value.scalar_type() == double_type(value)) {
      options_ = options_.dtype(at::kDouble);
    }
  }
}

at::Tensor Manifold::part(const at::Tensor& vector, size_t i) const {
  at::Tensor entries = vector.slice(0, offsets_[i], offsets_[i + 1]);
  if (like_[i].is_complex()) { // Not a view, which needs an even offset.
    entries = at::complex(entries.view({-1, 2}).select(1, 0), entries.view({-1, 2}).select(1, 1));
  }
  return entries.view(like_[i].sizes()).to(like_[i].options());
}

template <typename Of> at::Tensor Manifold::joined(const Of& of) const {
  at::Tensor vector = at::empty({offsets_.back()}, options_);
  for (size_t i = 0; i < factors_.size(); ++i) {
    const at::Tensor entries = as_real(of(i));
    vector.slice(0, offsets_[i], offsets_[i + 1]).view(entries.sizes()).copy_(entries);
  }
  return vector;
}

Iterate Manifold::start() {
  const ExactScope scope;
  Iterate point;
  for (const Factor& factor : factors_) {
    point.places.push_back({like_.emplace_back(factor.read())});
  }
  return point;
}

void Manifold::measure(Iterate& point, const at::Tensor& loss, bool negated) const {
  const ExactScope scope;
  point.gradient = joined([&](size_t i) { return factors_[i].measure(point.places[i], negated); });
  point.gradient_norm = length_of(point.gradient);
  point.loss = (negated ? -1 : 1) * loss.item<double>();
  point.loss_type = loss.scalar_type();
  // A loss that is a small difference of large terms has their rounding, which its gradient shows.
  double terms = std::abs(point.loss);
  bool has_gradient = false;
  for (const auto& [value, gradient, normal] : point.places) {
    if (gradient.defined()) {
      has_gradient = true;
      terms += length_of(gradient.mul(value));
    }
  }
  TORCH_CHECK(has_gradient, "no parameter has a gradient: call backward() in the closure");
  point.size = terms;
  point.rounding = terms * std::pow(std::max(epsilon_, epsilon(loss.scalar_type())), 0.85);
}

std::optional<Iterate> Manifold::move(const Iterate& from, const at::Tensor& tangent,
                                      double time) const {
  const ExactScope scope;
  Iterate point;
  for (size_t i = 0; i < factors_.size(); ++i) {
    const Place& place = from.places[i];
    at::Tensor& value = point.places.emplace_back(Place{place.value}).value;
    if (!place.gradient.defined()) {
      continue;
    }
    try {
      value = factors_[i].move(place, part(tangent, i), time);
    } catch (const DivergenceError&) {
      return std::nullopt;
    }
    factors_[i].write(value);
    // The closure's backward pass would refuse such a weight.
    const Weight& variable = factors_[i].variable();
    if (variable.constraint.has_lengths &&
        !std::isfinite(Measurement::norm_of(variable.value.to(value.dtype())).value())) {
      return std::nullopt;
    }
  }
  return point;
}

bool Manifold::is_vast(const Iterate& point) const {
  const ExactScope scope;
  const auto limit = [](at::ScalarType type, double exponent) {
    return std::min(largest_number(type) / 16,
                    std::pow(largest_number(at::toOpMathType(type)), exponent));
  };
  // The gradient's norm and a step square them, and a search must not stride from here past that.
  bool is_vast = -point.loss > limit(point.loss_type, 0.4);
  for (size_t i = 0; i < factors_.size() && !is_vast; ++i) {
    is_vast = !factors_[i].turns() && length_of(point.places[i].value) >
                                          limit(factors_[i].variable().value.scalar_type(), 0.25);
  }
  return is_vast;
}

void Manifold::write(const Iterate& point) const {
  const ExactScope scope;
  for (size_t i = 0; i < factors_.size(); ++i) {
    if (point.places[i].gradient.defined()) {
      factors_[i].write(point.places[i].value);
    }
  }
}

bool Manifold::gradient_is_within(const Iterate& point, double tolerance) const {
  if (point.gradient_norm > tolerance * std::sqrt(offsets_.back())) {
    return false;
  }
  const ExactScope scope;
  const at::Tensor gradient = joined([&](size_t i) {
    const Place& place = point.places[i];
    return place.gradient.defined() ? factors_[i].riemannian_gradient(place)
                                    : part(point.gradient, i);
  });
  return point.gradient_norm == 0 || gradient.abs().max().item<double>() <= tolerance;
}

at::Tensor Manifold::project(const Iterate& point, const at::Tensor& vector) const {
  return joined([&](size_t i) { return factors_[i].project(point.places[i], part(vector, i)); });
}

Preconditioner Manifold::preconditioner(const Iterate& point, const CurvaturePair& newest) const {
  std::vector<at::Tensor> matrices;
  matrices.reserve(factors_.size());
  for (size_t i = 0; i < factors_.size(); ++i) {
    matrices.push_back(
        Factor::preconditioner(point.places[i], {part(newest.step, i), part(newest.change, i)}));
  }
  return [this, matrices](const at::Tensor& vector) {
    return joined([&](size_t i) {
      return matrices[i].defined() ? part(vector, i).bmm(matrices[i]) : part(vector, i);
    });
  };
}

double Manifold::turn_of(const at::Tensor& tangent, double of_interest) const {
  double turn = 0;
  for (size_t i = 0; i < factors_.size(); ++i) {
    if (factors_[i].turns()) {
      const at::Tensor matrices = part(tangent, i);
      const double length = length_of(matrices);
      turn = std::max(turn, length > of_interest ? spectral_bound(matrices, length) : length);
    }
  }
  return turn;
}

double Manifold::reach_of(const at::Tensor& tangent) const {
  double reach = turn_of(tangent, 0);
  for (size_t i = 0; i < factors_.size(); ++i) {
    // A move of 1 would be lost in the rounding of a very large variable.
    const double unit =
        std::max(1.0, std::sqrt(epsilon(like_[i].scalar_type())) * length_of(like_[i]));
    reach = std::max(reach, factors_[i].turns() ? 0 : length_of(part(tangent, i)) / unit);
  }
  return reach;
}

} // namespace liestack::detail
