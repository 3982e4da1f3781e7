#pragma once

#include "liestack/nn/rbm.h"

/// What depends on the kind of an RBM's units.
namespace liestack::detail {

/// One side of an RBM at one time: its means, and what it hands on (the means, or a sample).
struct Activity {
  at::Tensor mean, state;
};

Activation activation_of(Units units);

/// Whether the units define a distribution, so that they can be sampled and have an energy.
inline bool is_stochastic(Units units) {
  return units == Units::Bernoulli || units == Units::Gaussian;
}

/// Throws, naming `purpose`, unless both sides are stochastic.
void check_stochastic(const RBMOptions& options, std::string_view purpose);

/// The activity for `input` + `bias`; sampled if there is `noise`. It overwrites `input`.
Activity fire(Units units, const at::Tensor& input, const at::Tensor& bias,
              const std::optional<Noise>& noise);

/// The hidden activity given visible states, and the reverse.
Activity upward(const RBMImpl& rbm, const at::Tensor& visible, const std::optional<Noise>& noise);
Activity downward(const RBMImpl& rbm, const at::Tensor& hidden, const std::optional<Noise>& noise);

/// (mean − previous) ⊙ F′, with the slope F′ taken from the mean.
at::Tensor slope_times_change(Units units, const at::Tensor& mean, const at::Tensor& previous);

/// What a unit with this total `input` adds to the log of the marginal once it is summed out.
at::Tensor log_normalizer(Units units, const at::Tensor& input);

/// The energy of rows of `states` without their partners: ½‖state‖² if Gaussian, less bias · state.
at::Tensor own_energy(Units units, const at::Tensor& states, const at::Tensor& bias);

} // namespace liestack::detail
