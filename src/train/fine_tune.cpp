#include "liestack/train/fine_tune.h"

#include "liestack/stiefel/tag.h"
#include "nn/checks.h"
#include "nn/scalings.h"
#include "train/columns.h"
#include "train/conditioning.h"
#include "train/fit.h"
#include "train/jitter.h"
#include "train/new_stack.h"
#include "train/pilot.h"
#include "train/radius.h"
#include "train/schedule.h"
#include "train/stack_loss.h"

#include <span>

namespace liestack {
namespace {

using detail::Rows;
using detail::Selection;

constexpr Schedule kFineTuning{.optimizer = OptimizerKind::AdamW,
                               .lr = 2e-3,
                               .batch_size = 256,
                               .epochs = 15,
                               .least_steps = 3000};
constexpr Schedule kHeadTraining{.optimizer = OptimizerKind::AdamW,
                                 .lr = 1e-2,
                                 .batch_size = 256,
                                 .epochs = 5,
                                 .least_steps = 1000};

void check_options(const Stack& stack, const FineTuneOptions& options) {
  for (const auto& [name, share] : {std::pair("dropout", options.dropout()),
                                    std::pair("input_dropout", options.input_dropout()),
                                    std::pair("label_smoothing", options.label_smoothing()),
                                    std::pair("validation_split", options.validation_split())}) {
    TORCH_CHECK(share >= 0 && share < 1, name, " must lie in [0, 1), got ", share);
  }
  for (const auto& [name, size] :
       {std::pair("margin", options.margin()), std::pair("head_decay", options.head_decay())}) {
    TORCH_CHECK(size >= 0 && std::isfinite(size), name, " must be finite and not negative, got ",
                size);
  }
  TORCH_CHECK(options.train().optimizer() != OptimizerKind::LBFGS ||
                  options.dropout() + options.input_dropout() + options.margin() == 0,
              "L-BFGS needs one fixed objective, so dropout, input_dropout and margin must be 0");
  TORCH_CHECK(options.train().optimizer() != OptimizerKind::LBFGS || !options.augment(),
              "L-BFGS needs one fixed objective, so augment must be unset");
  TORCH_CHECK(stack->kind() != StackKind::Regressor ||
                  options.label_smoothing() + options.margin() == 0,
              "label_smoothing and margin are for classifiers: leave them at 0 for a regressor");
  if (options.radius() != 0) {
    detail::check_is_certifiable(stack, "radius");
    TORCH_CHECK(options.radius() > 0 && options.radius_softness() > 0 &&
                    std::isfinite(options.radius() * options.radius_softness()),
                "radius and radius_softness must be positive and finite, got ", options.radius(),
                " and ", options.radius_softness());
    TORCH_CHECK(options.keep_orthonormal(),
                "radius needs the weights to stay orthonormal: remove keep_orthonormal(false)");
    TORCH_CHECK(options.margin() == 0, "radius takes the place of margin: set only one of them");
  }
  TORCH_CHECK(options.margin() == 0 || stack->layers().front()->categories == 0,
              "states have no distances, so margin must be 0 for categorical inputs");
}

// A row of weight 0 may have any label, such as −1 for none.
torch::Tensor without_idle_labels(const Stack& stack, const torch::Tensor& targets,
                                  const FineTuneOptions& options) {
  const torch::Tensor& weights = options.train().row_weights();
  const bool may_be_idle = stack->kind() == StackKind::Classifier && targets.defined() &&
                           weights.defined() && weights.sizes() == targets.sizes();
  return may_be_idle ? targets.masked_fill(weights.eq(0).to(targets.device()), 0) : targets;
}

// `stack` as it will print once the layers that train freely have lost their tags.
std::string printed_in_training(const Stack& stack, size_t freed_layers) {
  const Stack copy(StackOptions(stack->layers(), stack->kind()));
  for (const Dense& layer : std::span(copy->layers()).last(freed_layers)) {
    untag_orthonormal(layer->weight);
  }
  return c10::str(*copy);
}

/// One call that trains a whole stack by backpropagation, or only its head.
class Backpropagation {
 public:
  Backpropagation(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& targets,
                  const FineTuneOptions& options, bool only_head)
      : stack_(stack), options_(options), only_head_(only_head),
        layers_(std::span(stack->layers()).last(only_head ? 1 : stack->layers().size())),
        margin_(only_head || stack->kind() != StackKind::Classifier ? 0 : options.margin()),
        augment_(only_head ? nullptr : options.augment()), source_(inputs),
        inputs_(Rows::for_layer(inputs, stack->layers().front())),
        budget_(detail::memory_budget(options.train(), inputs_.options().device(), inputs_.size())),
        rows_(inputs_ = inputs_.on_device(budget_)),
        supervision_(stack, inputs_, without_idle_labels(stack, targets, options)) {
    check_options(stack, options);
    detail::resolve(kFineTuning, options.train(), inputs_.size()); // It checks the schedule.
  }

  History run() {
    const TrainOptions& train = options_.train();
    const Selection all(inputs_.size(), train.row_weights());
    const auto split = all.split(options_.validation_split(), Noise(train.seed()));
    detail::NamedTensors model = detail::tensors_of(*stack_);
    if (has_default_rate()) {
      model.merge(centring_.tensors());
    }
    const bool new_head = detail::has_new_head(stack_);
    const torch::Tensor& given = supervision_.source();
    const auto data = given.defined() ? std::vector{source_, given} : std::vector{source_};
    detail::Fit fit(train, model,
                    {describe(), data,
                     new_head ? std::vector{layers_.back()->weight} : std::vector<torch::Tensor>()},
                    [&](detail::RunState& state) { prepare(all, split.first, state); });
    if (only_head_) {
      const auto encode = [&](const torch::Tensor& rows) { return stack_->encode(rows); };
      rows_ = inputs_.mapped(encode, layers_.back()->inputs()).kept(budget_, all);
    }

    detail::StackLoss objective{stack_, options_, layers_, rows_, supervision_, margin_, augment_};
    const detail::PieceLoss loss = objective.in_pieces();
    const bool is_conditioned = has_default_rate() && !fit.began_in_version1();
    const auto by_width = is_conditioned ? std::optional(detail::narrowness(stack_)) : std::nullopt;
    const auto scale = is_conditioned && detail::inherits_scale(stack_)
                           ? std::optional(detail::inherited_scale(stack_, sample_of(split.first)))
                           : std::nullopt;
    Schedule schedule = only_head_ ? kHeadTraining : kFineTuning;
    schedule.lr *= by_width.value_or(1);
    detail::Task task{
        .stage = only_head_ ? "head" : "fine-tuning",
        .sets = detail::parameter_sets(layers_, by_width, scale),
        .schedule = schedule,
        .rows = rows_,
        .selection = split.first,
        .loss = [&](const auto& indices,
                    const Noise& noise) { return objective.of_batch(indices, noise); },
        .whole_loss = [&]() -> const detail::PieceLoss& { return loss; },
        .better = stack_->kind() == StackKind::Classifier ? 1. : -1.,
        .training_loss = [&] { return sum_over_pieces(rows_, split.first, loss).item<double>(); }};
    if (is_conditioned) {
      task.around_step = [&](const auto& step) { centring_.around(step); };
      if (wants_jitter(split.first.size())) {
        const torch::Tensor indices = split.first.sample(sample_rows()).to(inputs_.home());
        const torch::Tensor x = inputs_.batch(indices);
        objective.jitter = detail::jitter_for(layers_.front(), x, supervision_.targets(indices, x),
                                              split.first.size());
        if (stack_->kind() == StackKind::Classifier && options_.dropout() == 0) {
          objective.least_dropout = detail::dropout_for(split.first.size());
        }
      }
    }
    if (split.second.size() > 0) {
      task.validate = [&] { return objective.score(split.second); };
    } else {
      task.choose_epochs = [&](const Schedule& resolved) {
        return epochs_by_pilot_runs(task, resolved, train.seed(), model,
                                    objective.errors_in_pieces());
      };
    }
    fit.run(task);
    return fit.history();
  }

 private:
  // Then all that rests on the rate is ours to choose.
  [[nodiscard]] bool has_default_rate() const {
    const TrainOptions& train = options_.train();
    return !only_head_ && !train.lr() && train.optimizer() != OptimizerKind::LBFGS;
  }

  // Whether the defaults pass over the rows more often than usual.
  [[nodiscard]] bool has_few_rows(int64_t rows) const {
    return has_default_rate() && !options_.train().epochs() &&
           detail::resolve(kFineTuning, options_.train(), rows).epochs > kFineTuning.epochs;
  }

  [[nodiscard]] bool wants_jitter(int64_t rows) const {
    return has_few_rows(rows) && stack_->kind() != StackKind::Autoencoder &&
           layers_.front()->categories == 0 && !augment_ &&
           options_.input_dropout() + margin_ + options_.radius() == 0;
  }

  [[nodiscard]] int64_t sample_rows() const {
    return std::clamp<int64_t>((int64_t{1} << 20) / inputs_.width(), 64, 2000);
  }

  [[nodiscard]] torch::Tensor sample_of(const Selection& rows) const {
    return inputs_.sample(rows, sample_rows() * inputs_.width());
  }

  [[nodiscard]] RunDescription describe() const {
    const auto if_used = [](double value) {
      return value > 0 ? std::optional(value) : std::nullopt;
    };
    return RunDescription()
        .add("layers", options_.keep_orthonormal() ? c10::str(*stack_)
                                                   : printed_in_training(stack_, layers_.size()))
        .add("trained layers", std::ssize(layers_))
        .add("dropout", options_.dropout())
        .add("input_dropout", options_.input_dropout())
        .add("label_smoothing", options_.label_smoothing())
        .add("margin", margin_)
        .add("augment", augment_ ? std::optional(true) : std::nullopt)
        .add("head_decay", if_used(options_.head_decay()))
        .add("radius", if_used(options_.radius()))
        .add("radius_softness",
             options_.radius() > 0 ? std::optional(options_.radius_softness()) : std::nullopt)
        .add("validation_split", options_.validation_split());
  }

  // All checks of the data come before the first change.
  void prepare(const Selection& all, const Selection& training, detail::RunState& state) const {
    const Dense& last = layers_.back();
    const Columns inputs =
        survey_columns(inputs_, all, "inputs", stack_->layers().front()->categories);
    const Columns targets =
        stack_->kind() == StackKind::Regressor ? supervision_.survey(all) : Columns();
    if (!state.began_in_version1) {
      detail::fit_open_scalings(stack_, inputs, targets);
    }
    if (stack_->kind() == StackKind::Autoencoder && last->activation == Activation::Sigmoid &&
        detail::is_identity(last->output_scaling)) {
      detail::check_range("an autoencoder that ends in a sigmoid",
                          detail::ends_of(inputs, last->weight), 0, 1);
    }
    if (!options_.train().lr()) { // Who sets a rate answers for it.
      state.given = detail::copy_of(state.model);
    }
    const bool is_new = detail::has_new_head(stack_);
    if (has_default_rate()) {
      const torch::Tensor some = sample_of(training);
      if (is_new && options_.train().epochs() != 0 && options_.train().max_steps() != 0) {
        detail::amplify_faint_layers(stack_, some);
      }
      centring_.calibrate(some);
    }
    if (is_new) {
      // Few rows cannot undo a random start everywhere, so it should be quiet.
      constexpr double kQuiet = 0.2;
      detail::calibrate_head(stack_, inputs_, training, has_few_rows(training.size()) ? kQuiet : 1);
    }
    if (!options_.keep_orthonormal()) {
      for (const Dense& layer : layers_) {
        untag_orthonormal(layer->weight);
      }
    }
  }

  const Stack& stack_;
  const FineTuneOptions& options_;
  bool only_head_;
  std::span<const Dense> layers_;
  double margin_;
  Augment augment_;
  torch::Tensor source_;
  Rows inputs_;
  int64_t budget_;

  /// What the first of `layers_` takes.
  Rows rows_;
  detail::Supervision supervision_;
  detail::Centring centring_{stack_};
};

void check_has_head(const Stack& stack) {
  TORCH_CHECK(stack->kind() == StackKind::Classifier || stack->kind() == StackKind::Regressor,
              "training on labels or targets needs a stack from make_classifier or make_regressor");
}

} // namespace

History fine_tune(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& targets,
                  const FineTuneOptions& options) {
  check_has_head(stack);
  return Backpropagation(stack, inputs, targets, options, /*only_head=*/false).run();
}

History train_head(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& targets,
                   const FineTuneOptions& options) {
  check_has_head(stack);
  return Backpropagation(stack, inputs, targets, options, /*only_head=*/true).run();
}

History fine_tune(const Stack& stack, const torch::Tensor& inputs, const FineTuneOptions& options) {
  TORCH_CHECK(stack->kind() == StackKind::Autoencoder,
              "fine-tuning without labels needs a stack from make_autoencoder");
  return Backpropagation(stack, inputs, {}, options, /*only_head=*/false).run();
}

} // namespace liestack
