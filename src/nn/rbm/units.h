#pragma once

#include "liestack/nn/rbm.h"
#include "nn/rbm/state_product.h"

/// What depends on the kind of an RBM's units. Visible states are one-hot here, or scaled, and then
/// in units of any learnt spread.
namespace liestack::detail {

/// The units of one side.
struct Side {
  Units units;

  /// Of each categorical unit.
  int64_t categories = 0;
};

inline Side visible_side(const RBMOptions& options) {
  return {options.visible_units(), options.categories()};
}

inline Side hidden_side(const RBMOptions& options) {
  return {options.hidden_units()};
}

/// One side of an RBM at one time: its means, and what it hands on (the means, or a sample).
struct Activity {
  at::Tensor mean, state;
};

Activation activation_of(Units units);

/// The function that gives the units' means: that of `activation_of`, or "softmax".
std::string_view name_of_mean(Units units);

/// Whether the units define a distribution, so that they can be sampled and have an energy.
inline bool is_stochastic(Units units) {
  return units != Units::Tanh && units != Units::ReLU;
}

/// Throws, naming `purpose`, unless both sides are stochastic.
void check_stochastic(const RBMOptions& options, std::string_view purpose);

/// The same, and also if Z is infinite.
void check_has_distribution(const RBMImpl& rbm, std::string_view purpose);

/// Whether the chains of this rule go on from step to step.
inline bool is_persistent(RBMRule rule) {
  return rule == RBMRule::PCD || rule == RBMRule::Tempered;
}

/// The visible states for a user's `raw` values, which it checks. If it `clamps`, scaled values end
/// where the units do.
at::Tensor visible_states(const RBMImpl& rbm, const at::Tensor& raw, bool clamps = true);

/// The same for a matrix of one or more rows.
at::Tensor visible_rows(const RBMImpl& rbm, const at::Tensor& raw);

/// The inverses of `visible_states`. For categorical units, the first gives each site's largest
/// entry's number, and the second its probabilities.
at::Tensor raw_of_states(const RBMImpl& rbm, const at::Tensor& states);
at::Tensor raw_of_means(const RBMImpl& rbm, const at::Tensor& means);

/// The scaling that takes raw values to visible states, outside autograd.
at::Tensor whole_scaling(const RBMImpl& rbm);

/// The means for a total `input`. Autograd can differentiate it.
at::Tensor mean_of(Side side, const at::Tensor& input);

/// The bias at which units without weights have the means of these `states`, short of saturation.
at::Tensor bias_for_mean(Side side, const at::Tensor& states);

/// The `base_bias` of an RBM whose data has this `bias_for_mean`.
at::Tensor base_bias_for(const RBMImpl& rbm, const at::Tensor& bias);

/// The activity for `input` + `bias`; sampled if there is `noise`. It overwrites `input`, each row
/// of which it first multiplies by any `factors`.
Activity fire(Side side, const at::Tensor& input, const at::Tensor& bias,
              const std::optional<Noise>& noise, const at::Tensor& factors = {});

/// The two halves of a Gibbs step, for this many `rows` in all, and until the weight changes.
struct Conditionals {
  Conditionals(const RBMImpl& rbm, int64_t rows) : rbm(rbm), couplings(rbm.weight, rows) {}

  /// The hidden activity given visible states, and the reverse.
  [[nodiscard]] Activity upward(const at::Tensor& visible, const std::optional<Noise>& noise) const;
  [[nodiscard]] Activity downward(const at::Tensor& hidden,
                                  const std::optional<Noise>& noise) const;

  const RBMImpl& rbm;
  Couplings couplings;
};

/// F′·(mean − previous), with the slope F′ taken from the mean.
at::Tensor slope_times_change(Side side, const at::Tensor& mean, const at::Tensor& previous);

/// What a side with this total `input` adds to the log of the marginal once it is summed out.
at::Tensor log_normalizer(Side side, const at::Tensor& input);

/// The energy of rows of `states` without their partners: ½‖state‖² if Gaussian, less bias · state.
at::Tensor own_energy(Units units, const at::Tensor& states, const at::Tensor& bias);

} // namespace liestack::detail
