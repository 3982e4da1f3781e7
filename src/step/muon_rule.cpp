#include "step/muon_rule.h"

#include "stiefel/matrix_sign.h"

#include <cmath>

namespace liestack::detail {
namespace {

// The usual size of the entries of AdamW's update, so that both take the same rates.
constexpr double kUpdateEntry = 0.2;

// The part of each column of `out` along that of `w` becomes the same part of `source`.
void set_radial_part(Backend& backend, const at::Tensor& out, const at::Tensor& w,
                     const Term& source) {
  const auto sums = backend.column_products({{w, w}, {w, out}, {w, source.matrix}});
  backend.assign(sums[1], {{-1, sums[1]}, {source.weight, sums[2]}});
  const at::Tensor change = backend.empty_like(w);
  backend.scale_columns(change, w, sums[1].div_(sums[0]));
  backend.assign(out, {{1, out}, {1, change}});
}

} // namespace

Move MuonRule::move(Backend& backend, const RuleInput& input) const {
  const at::Tensor& x = input.x;
  const at::Tensor& mean = input.state[0];
  const double beta = std::get<0>(betas);
  const double size = kUpdateEntry * std::sqrt(x.size(1));
  const at::Tensor direction = tangent_gradient(backend, input);
  update_moments(backend, input, direction);
  backend.assign(direction, {{1 - beta, direction}, {beta, mean}});
  if (input.has_lengths) {
    set_radial_part(backend, direction, x, {0, mean});
    backend.zero_if_below(direction, 2 * rounding_of_gradient(input), mean);
  }
  orthogonalise(backend, direction, eps);
  if (input.has_lengths) {
    const at::Tensor of_adam = backend.empty_like(x);
    set_radial_part(backend, direction, x, {write_update(backend, input, of_adam) / size, of_adam});
  }
  return {x, direction, -lr * size};
}

// With this pace, AdamW's best rate is about Muon's best too, by a transformer's validation loss.
Pace MuonRule::pace_with_lengths() const {
  return {2.5, AdamWRule::pace_with_lengths().of_lengths};
}

double MuonRule::longest_direction(const InputNorms& norms) const {
  return norms.ones + AdamRule::longest_direction(norms);
}

} // namespace liestack::detail
