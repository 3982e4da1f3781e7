#include "train/plan/fine_tuning.h"

#include "backend/exact_scope.h"
#include "nn/dense_math.h"
#include "nn/linear_stack.h"
#include "nn/new_stack.h"
#include "train/plan/pilot.h"
#include "train/plan/rates.h"
#include "train/plan/schedule.h"

namespace liestack::detail {
namespace {

constexpr Schedule kFineTuning{
    .optimizer = OptimizerKind::AdamW, .lr = 2e-3, .batch_size = 256, .epochs = 15};
constexpr Schedule kHeadTraining{.optimizer = OptimizerKind::AdamW,
                                 .lr = 1e-2,
                                 .batch_size = 256,
                                 .epochs = 5,
                                 .least_steps = 1000};

// The longest run worth trying on that many rows: 150 epochs, if the stack is small enough to
// afford them.
Schedule schedule_for(const Stack& stack, double rows) {
  constexpr double kMostWork = 8e8; // In steps times parameters.
  double size = 40'000;             // What any step costs, in parameters.
  for (const at::Tensor& parameter : stack->parameters()) {
    size += static_cast<double>(parameter.numel());
  }
  Schedule schedule = kFineTuning;
  schedule.lr *= narrowness(stack);
  const double fewest = has_gains(stack) ? 1000 : 3000;
  schedule.least_steps =
      std::llround(std::clamp(0.6 * rows, fewest, std::max(3000.0, kMostWork / size)));
  return schedule;
}

int64_t sample_rows(const Problem& problem) {
  return std::clamp<int64_t>((int64_t{1} << 20) / problem.first()->inputs(), 64, 2000);
}

Examples examples_of(const Problem& problem, const Selection& rows, int64_t most) {
  const Selection some = rows.thinned(most);
  const at::Tensor x = problem.of_inputs.mended.batch(some.indices());
  const at::Tensor y = problem.supervision.targets(some.indices(), x);
  return {features_of(*problem.first(), x),
          y.is_floating_point() ? to_scaled(y, problem.layers.back()->output_scaling) : y,
          some.shares()};
}

// For a linear model, noise of variance d / n on inputs of variance 1 is the ridge penalty that
// suits a signal as strong as the noise in the labels. Real targets say more, and need half of it.
// Still less is clearly better where the signal is faint, as in the difference of two like columns.
double input_noise_for(const Examples& some, const at::Tensor& spreads, double rows) {
  constexpr double kClearlyWorse = 1.25;
  const Ridge ridge(some, spreads.where(spreads > 0, some.features.std(0, /*unbiased=*/false)));
  const double variance =
      static_cast<double>(spreads.size(0)) / (some.targets.is_floating_point() ? 2 * rows : rows);
  const double usual = std::min(0.4, std::sqrt(variance));
  double noise = usual;
  for (const double less : {0.3, 0.1, 0.03, 0.01, 0.001}) {
    if (ridge.log_error(std::pow(less * usual, 2)) <
        ridge.log_error(noise * noise) - std::log(kClearlyWorse)) {
      noise = less * usual;
    }
  }
  return noise;
}

// `rows` are distinct. Unless the stack `needs_some`, it gets only what the options ask for.
void add_regularisers(Plan& plan, const Problem& problem, const Selection& rows, bool needs_some) {
  const FineTuneOptions& options = problem.options;
  const double count = rows.effective_size();
  const bool drops = needs_some && problem.is(StackKind::Classifier);
  const bool has_spare_units = std::ranges::all_of(
      problem.layers.subspan(1), [](const Dense& layer) { return layer->inputs() >= 32; });
  plan.dropout = options.dropout().value_or(
      drops && has_spare_units ? std::min(0.15, 3 / std::sqrt(count)) : 0);
  plan.input_dropout = problem.only_head ? 0 : options.input_dropout().value_or(0);
  plan.input_noise = options.input_noise().value_or(0);
  if (problem.first()->categories > 0 || (!needs_some && plan.input_noise == 0)) {
    return;
  }
  const ExactScope scope;
  constexpr double kDeviationsPerMedian = 1.48; // No long tail raises the median deviation.
  const Examples some = examples_of(problem, rows, sample_rows(problem));
  const at::Tensor deviations = some.features.sub(std::get<0>(some.features.median(0))).abs_();
  problem.spreads.copy_(std::get<0>(deviations.median(0)).mul(kDeviationsPerMedian));
  // Sparse columns, such as words, have no such spread, and are dropped instead.
  const auto sparse = problem.spreads.eq(0).sum().item<double>();
  const auto all = static_cast<double>(problem.spreads.size(0));
  if (drops && !options.input_dropout() && sparse > std::max(200.0, 0.9 * all)) {
    plan.input_dropout = std::min(0.3, sparse / count);
  }
  if (needs_some && !options.input_noise() && sparse < all) {
    plan.input_noise = input_noise_for(some, problem.spreads, count);
  }
}

} // namespace

void check_schedule(const TrainOptions& options) {
  plan_schedule("", kFineTuning, options, 1);
}

Plan plan_fine_tuning(const Problem& problem, const TrainOptions& options) {
  const Stack& stack = problem.stack;
  const Selection& training = problem.parts.training;
  const Selection different =
      options.automatic() ? distinct(training, problem.pair_keys) : training;
  const double rows = different.effective_size();
  const bool adapts =
      options.automatic() && !problem.only_head && options.optimizer() != OptimizerKind::LBFGS;
  const Schedule schedule = problem.only_head ? kHeadTraining
                            : adapts          ? schedule_for(stack, rows)
                                              : kFineTuning;
  Plan plan =
      plan_schedule(problem.only_head ? "head" : "fine-tuning", schedule, options, training.size());
  plan.mended_columns = problem.of_inputs.mended_columns + problem.of_targets.mended_columns;
  plan.layer_rates = plan.centring = adapts;
  plan.keeps_better = options.automatic() && plan.steps > 0;

  const Rows& inputs = problem.of_inputs.mended;
  bool is_new = has_new_head(stack);
  if (adapts) {
    const at::Tensor sample = inputs.sample(training, sample_rows(problem) * inputs.width());
    plan.unit_size = unit_size(stack, sample);
    if (is_new && plan.steps > 0) {
      amplify_faint_layers(stack, sample);
    } else if (plan.steps > 0 && can_be_made_linear(stack)) {
      const Dense& head = problem.layers.back();
      is_new = head->centre.defined() && head->gain.defined() && leave_linear_range(stack, sample);
    }
    problem.centring.calibrate(sample);
  }
  if (is_new) {
    // Few rows cannot undo a random start everywhere, so it should be quiet if there is time to
    // grow.
    const double share =
        std::max({0.3, std::sqrt(rows) / 100, 300 / (static_cast<double>(plan.steps) + 1)});
    const int64_t entries = 10'000 * std::max(inputs.width(), problem.layers.back()->inputs());
    calibrate_head(stack, problem.encoded(inputs).sample(training, entries),
                   adapts ? std::min(1.0, share) : 1);
  }

  // The rows are few if the usual epochs make too few steps. Of a mere handful, none can be spared.
  const bool may_overfit =
      options.automatic() && plan.optimizer != OptimizerKind::LBFGS &&
      std::llround(rows) * schedule.epochs < schedule.least_steps * schedule.batch_size &&
      distinct(training, problem.keys).size() >= 20;
  const bool learns_targets = !problem.is(StackKind::Autoencoder) && problem.options.radius() == 0;
  add_regularisers(plan, problem, different, may_overfit && adapts && learns_targets);
  if (may_overfit && !options.epochs() && problem.parts.held.size() == 0 && plan.steps >= 100) {
    const auto make_linear = [&](const Selection& some) {
      set_to_ridge(stack, examples_of(problem, some, 4 * sample_rows(problem)));
    };
    choose_by_pilots(plan, problem, is_new && learns_targets && problem.is(StackKind::Classifier),
                     adapts && can_be_made_linear(stack) ? std::function(make_linear) : nullptr);
  }
  return plan;
}

} // namespace liestack::detail
