#include "train/plan/likelihood.h"

#include "nn/rbm/likelihood.h"
#include "nn/rbm/second_moment.h"
#include "nn/rbm/units.h"
#include "train/data/copies.h"
#include "train/loop/loop.h"
#include "train/plan/schedule.h"
#include "train/plan/undoing.h"

namespace liestack::detail {
namespace {

constexpr int64_t kStepsOfPilot = 500;

// Chains that lag behind the model do worse under momentum. Tempered ones lag less.
Schedule schedule_for_likelihood(const RBMImpl& rbm, double largest_variance) {
  const double limit = 1 / largest_variance;
  if (rbm.options.rule() == RBMRule::PCD) {
    return {.lr = std::min(0.1, limit), .momentum = 0, .least_steps = 6000};
  }
  const double reach = rbm.options.visible_units() == Units::Gaussian ? 1 : 2;
  return {.lr = std::min(0.3, reach * limit), .momentum = 0, .least_steps = 20'000};
}

double mean_free_energy(const RBMImpl& rbm, const Rows& rows, const Selection& selection) {
  const auto of_piece = [&](const at::Tensor& indices, const at::Tensor& shares) {
    const at::Tensor exact = shares.to(at::kDouble);
    return free_energy_of(rbm, rows.batch(indices)).to(at::kDouble).dot(exact) / exact.sum();
  };
  return sum_over_pieces(rows, selection, of_piece).item<double>();
}

// As the decay sees it: only the gradient is multiplied by any variance.
double squared_length_of_weight(const RBMImpl& rbm) {
  const c10::NoGradGuard no_grad;
  const at::Tensor squares = rbm.weight.to(at::kDouble).square().sum(0);
  return (rbm.log_variance.defined() ? squares / rbm.log_variance.exp() : squares)
      .sum()
      .item<double>();
}

// MacKay's estimate of the precision of a normal prior on the weights: how many of them the data
// determines, over their squared length. That count is the rows times the nats by which a model
// prefers its own rows to others. One model for each half cancels the chance that one half is the
// likelier.
double prior_precision(const RBMImpl& rbm, Plan pilot, const Rows& rows, const Split& halves,
                       const StageMaker& make_stage, uint64_t seed) {
  double determined = 0;
  double squared_length = 0;
  for (const auto& [own, others] : {halves, Split{halves.held, halves.training}}) {
    RunState state;
    state.model = tensors_of(rbm);
    const auto undo = undoing(state.model);
    pilot.rows = own.size();
    set_steps(pilot, kStepsOfPilot);
    run_loop(make_stage(pilot, own), TrainOptions().seed(seed), Replicas(nullptr, at::kCPU), state);
    determined += own.effective_size() *
                  (mean_free_energy(rbm, rows, others) - mean_free_energy(rbm, rows, own));
    squared_length += squared_length_of_weight(rbm);
  }
  return std::max(0.0, determined / squared_length);
}

void choose_weight_decay(Plan& plan, const RBMImpl& rbm, const LayerData& data,
                         const StageMaker& make_stage, uint64_t seed, double most) {
  constexpr int64_t kMostPilots = 6;
  constexpr int64_t kMostRowsOfPilots = 20'000;
  const Split halves = split(data.selection.thinned(kMostRowsOfPilots), {}, {}, 0.5, Noise(seed));
  Plan pilot = plan;
  double precision = 0;
  // A decay that would have changed the pilots themselves is estimated again.
  do {
    precision = prior_precision(rbm, pilot, data.rows, halves, make_stage, seed);
    pilot.weight_decay = std::min(most, precision / halves.training.effective_size());
    plan.pilots += 2;
  } while (pilot.weight_decay * pilot.lr * kStepsOfPilot > 1 && plan.pilots < kMostPilots);
  plan.weight_decay = std::min(most, precision / data.selection.effective_size());
}

} // namespace

bool has_plan_for_likelihood(const RBMImpl& rbm) {
  return is_persistent(rbm.options.rule()) && rbm.visible_offset.defined() &&
         rbm.options.hidden_units() == Units::Bernoulli;
}

Plan plan_for_likelihood(std::string stage, const RBMImpl& rbm, bool is_untrained,
                         const TrainOptions& options, const LayerData& data,
                         const StageMaker& make_stage) {
  constexpr int64_t kFewestRowsForPilots = 8;
  const at::Tensor states = visible_rows(rbm, data.sample).detach();
  const double variance = options.lr() ? 0 : largest_second_moment(states - states.mean(0));
  const Schedule schedule =
      options.lr() ? rbm.schedule(data.sample) : schedule_for_likelihood(rbm, variance);
  Plan plan = plan_schedule(std::move(stage), schedule, options, data.selection.size());
  plan.centring = plan.optimizer == OptimizerKind::SGD && !rbm.options.centred();
  const bool is_open = !options.weight_decay() && !options.lr() && !options.epochs() &&
                       plan.steps > 2 * kStepsOfPilot;
  if (is_open && is_untrained && plan.rows >= kFewestRowsForPilots) {
    // At ten times this decay, not even the data's strongest direction would be learnt.
    choose_weight_decay(plan, rbm, data, make_stage, options.seed(), variance / 40);
  }
  return plan;
}

} // namespace liestack::detail
